"""The result of comparing two runs: `Diff`, its parts, and its JSON form."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import playhead_semconv as semconv
from playhead.envelope.difference import Difference, path_text
from playhead.envelope.node import Node
from playhead.envelope.recording import Recording
from playhead_exporter.errors import PlayheadError

Cause = Literal[
    "input", "environment", "entropy", "sampling", "infrastructure", "scheduling", "code"
]
Doubt = tuple[Cause, str]
"""An alternative to the diagnosed cause that cannot be ruled out, and the reason."""
PairStatus = Literal["same", "changed", "added", "dropped"]


class IncomparableError(PlayheadError):
    """Two runs cannot be compared: one lacks prompts and results, or only one is foreign."""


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
    """The token's position in the answer, counted from 1."""
    before: str
    a: TokenChoice
    b: TokenChoice


@dataclass(frozen=True)
class CauseInfo:
    """The cause of a difference, with its evidence and alternatives. The texts are not escaped."""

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
    followed: tuple[Pair, ...] = ()
    """The pairs that differ after `first`, in order of time."""
    harmless: tuple[str, ...] = ()
    """Descriptions of the differences that had no visible effect."""
    warnings: tuple[str, ...] = ()
    """Caveats about the comparison, such as that a run is incomplete."""
    # The fields of the `CauseInfo` for `first`.
    cause: Cause | None = None
    evidence: tuple[str, ...] = ()
    doubts: tuple[Doubt, ...] = ()
    parting: TokenSplit | None = None

    @property
    def selector(self) -> str | None:
        """The selector of the first difference: B's for an added call, else A's."""
        return self.first.node.selector if self.first else None

    def __repr__(self) -> str:
        return f"<Diff {self.cause} at {self.selector}>" if self.cause else "<Diff of equal runs>"


def build_id(recording: Recording) -> str | None:
    stated = recording.root.attributes.get(semconv.RUN_BUILD_ID)
    return str(stated) if stated else None


def as_json(diff: Diff) -> dict[str, Any]:
    """Return the JSON of `diff --json`, in which `first` and `followed` index into `pairs`."""
    places = {id(pair): index for index, pair in enumerate(diff.pairs)}
    return {
        "cause": diff.cause,
        "selector": diff.selector,
        "evidence": list(diff.evidence),
        "doubts": [{"cause": cause, "reason": reason} for cause, reason in diff.doubts],
        "parting": _parting(diff.parting) if diff.parting else None,
        "a": _run(diff.a),
        "b": _run(diff.b),
        "harmless": list(diff.harmless),
        "warnings": list(diff.warnings),
        "first": places[id(diff.first)] if diff.first else None,
        "followed": [places[id(pair)] for pair in diff.followed],
        "pairs": [_pair(pair) for pair in diff.pairs],
    }


def _run(recording: Recording) -> dict[str, Any]:
    return {
        "id": recording.id,
        "name": recording.name,
        "status": recording.status,
        "digest": recording.digest,
        "build_id": build_id(recording),
    }


def _pair(pair: Pair) -> dict[str, Any]:
    return {
        "a": pair.a.selector if pair.a else None,
        "b": pair.b.selector if pair.b else None,
        "status": pair.status,
        "differences": [_difference(each) for each in pair.differences],
    }


def _difference(difference: Difference) -> dict[str, str]:
    old, new = difference.lines()
    return {"path": path_text(difference.path), "a": old, "b": new}


def _parting(parting: TokenSplit) -> dict[str, Any]:
    return {**parting._asdict(), "a": parting.a._asdict(), "b": parting.b._asdict()}
