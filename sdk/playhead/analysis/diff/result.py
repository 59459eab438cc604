"""The result of comparing two runs: `Diff` and its parts."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import playhead_semconv as semconv
from playhead.envelope.difference import Difference
from playhead.envelope.node import Node
from playhead.envelope.recording import Recording
from playhead_exporter.errors import PlayheadError

Cause = Literal[
    "input", "environment", "entropy", "sampling", "infrastructure", "scheduling", "code"
]
Doubt = tuple[Cause, str]
"""Another cause that the recordings cannot rule out, and the reason."""
PairStatus = Literal["same", "changed", "added", "dropped"]


class IncomparableError(PlayheadError):
    """The recordings do not hold what a comparison needs."""


class Pair(NamedTuple):
    """A node of run A and its counterpart in run B. An added or dropped node has no counterpart."""

    a: Node | None
    b: Node | None
    status: PairStatus
    differences: tuple[Difference, ...] = ()
    """The first few differences. In each, `recorded` is A's value and `now` is B's.

    A path starts with `input`, `output`, `error`, `checks` or `notes`, or is `outcome` if either
    call returned no result.
    """

    @property
    def node(self) -> Node:
        """A's node, or B's if it was added."""
        node = self.a or self.b
        assert node is not None
        return node


class TokenChoice(NamedTuple):
    """The token that one run's model chose, with log-probabilities from that run's reply."""

    token: str
    logprob: float
    other_logprob: float | None
    """The log-probability of the other run's token, if it is among the listed alternatives."""


class TokenSplit(NamedTuple):
    """The first token at which two model answers differ, and the text `before` it."""

    position: int
    """Counted from 1."""
    before: str
    a: TokenChoice
    b: TokenChoice


@dataclass(frozen=True)
class CauseInfo:
    """A cause, with the reasons to believe it and to doubt it. The texts are not escaped."""

    cause: Cause
    evidence: tuple[str, ...]
    doubts: tuple[Doubt, ...] = ()
    parting: TokenSplit | None = None


@dataclass(frozen=True, repr=False)
class Diff:
    """The comparison of runs A and B: their aligned nodes, the first difference and its cause."""

    a: Recording
    b: Recording
    pairs: tuple[Pair, ...]
    """Every node of both runs that is compared, in tree order."""
    first: Pair | None = None
    """The first difference that matters."""
    finding: CauseInfo | None = None
    followed: tuple[Pair, ...] = ()
    """The other pairs that differ from then on, in order of time."""
    harmless: tuple[str, ...] = ()
    """Descriptions of the differences that had no visible effect."""
    warnings: tuple[str, ...] = ()
    """What limits the comparison, such as a run that is incomplete."""

    @property
    def cause(self) -> Cause | None:
        return self.finding.cause if self.finding else None

    @property
    def selector(self) -> str | None:
        """The selector of the first difference: B's for an added call, else A's."""
        return self.first.node.selector if self.first else None

    @property
    def evidence(self) -> tuple[str, ...]:
        return self.finding.evidence if self.finding else ()

    @property
    def doubts(self) -> tuple[Doubt, ...]:
        return self.finding.doubts if self.finding else ()

    @property
    def parting(self) -> TokenSplit | None:
        return self.finding.parting if self.finding else None

    def __repr__(self) -> str:
        return f"<Diff {self.cause} at {self.selector}>" if self.cause else "<Diff of equal runs>"


def build_id(recording: Recording) -> str | None:
    stated = recording.root.attributes.get(semconv.RUN_BUILD_ID)
    return str(stated) if stated else None
