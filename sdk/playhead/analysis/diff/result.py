"""What a comparison of two runs finds."""

from __future__ import annotations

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
Status = Literal["same", "changed", "added", "dropped"]


class IncomparableError(PlayheadError):
    """The recordings do not hold what a comparison needs."""


class Pair(NamedTuple):
    """A node of run A and its counterpart in run B. One that was added or dropped has none."""

    a: Node | None
    b: Node | None
    status: Status
    differences: tuple[Difference, ...] = ()
    """The first few. A path starts with `input`, `output`, `error`, `checks` or `notes`, or is
    `outcome` where either call gave no result.

    `recorded` is A's side, and `now` is B's.
    """

    @property
    def node(self) -> Node:
        """A's node, or B's if it was added."""
        node = self.a or self.b
        assert node is not None
        return node


class Choice(NamedTuple):
    """The token that one run got, with log-probabilities as that run's reply states them."""

    token: str
    logprob: float
    other_logprob: float | None
    """Of the token that the other run got, if it is among the alternatives listed."""


class Parting(NamedTuple):
    """The token at which two answers part."""

    position: int
    """Counted from 1."""
    before: str
    a: Choice
    b: Choice


@dataclass(frozen=True)
class Finding:
    """A cause, with the reasons to believe it and to doubt it. The texts are not escaped."""

    cause: Cause
    evidence: tuple[str, ...]
    doubts: tuple[tuple[Cause, str], ...] = ()
    """The causes that the recordings cannot rule out, and why."""
    parting: Parting | None = None


@dataclass(frozen=True, repr=False)
class Diff:
    a: Recording
    b: Recording
    pairs: tuple[Pair, ...]
    """Every node of both runs that is compared, in tree order."""
    first: Pair | None = None
    """The first difference that matters."""
    finding: Finding | None = None
    followed: tuple[Pair, ...] = ()
    """The other pairs that differ from then on, in order of time."""
    harmless: tuple[str, ...] = ()
    """What differs without any effect that shows."""
    warnings: tuple[str, ...] = ()
    """What limits the comparison, such as a run that is incomplete."""

    @property
    def cause(self) -> Cause | None:
        return self.finding.cause if self.finding else None

    @property
    def selector(self) -> str | None:
        """Of the first difference: B's for an added call, else A's."""
        return self.first.node.selector if self.first else None

    @property
    def evidence(self) -> tuple[str, ...]:
        return self.finding.evidence if self.finding else ()

    @property
    def doubts(self) -> tuple[tuple[Cause, str], ...]:
        return self.finding.doubts if self.finding else ()

    @property
    def parting(self) -> Parting | None:
        return self.finding.parting if self.finding else None

    def __repr__(self) -> str:
        return f"<Diff {self.cause} at {self.selector}>" if self.cause else "<Diff of equal runs>"


def build_id(recording: Recording) -> str | None:
    stated = recording.root.attributes.get(semconv.RUN_BUILD_ID)
    return str(stated) if stated else None
