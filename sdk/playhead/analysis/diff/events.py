"""Lists the differences between two aligned runs as events, in order of time."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Literal

import playhead_semconv as semconv
from playhead.analysis.diff import changes
from playhead.analysis.diff.alignment import Match
from playhead.analysis.diff.calls import NEVER, DiffCall
from playhead.dialects.fields import as_objects
from playhead.envelope import values
from playhead.envelope.difference import Difference
from playhead.envelope.values import Json

EventKind = Literal[
    "request", "result", "answer", "retry", "abandoned", "bookkeeping", "metadata", "broken off"
]
"""What differs in a pair of calls.

- `request`: the input, or only one run made the call. This is the program's doing.
- `result`: a result that the program computed, as in a step. This is its doing too.
- `answer`: a result from outside the program.
- `retry`: a failed attempt that was retried.
- `abandoned`: the program stopped waiting for the call, or reading its stream.
- `bookkeeping`, `metadata`: only ids and timings in a result, or a reply's headers and metadata.
- `broken off`: one recording ends before or during the call.
"""


@dataclass(frozen=True, eq=False)
class DiffEvent:
    """One difference between a call of A and its counterpart in B. Either may be missing."""

    kind: EventKind
    index: int
    """The position of the pair in the alignment."""
    a: DiffCall | None
    b: DiffCall | None

    @property
    def call(self) -> DiffCall:
        call = self.a or self.b
        assert call is not None
        return call

    @property
    def by_program(self) -> bool:
        return self.kind in ("request", "result")

    def time_in(self, call: DiffCall) -> float:
        """Return when the event happened in the run of `call`, which is `self.a` or `self.b`."""
        return call.started if self.kind == "request" or not (self.a and self.b) else call.ended

    def follows(self, a: DiffCall, b: DiffCall) -> bool:
        """Return whether the calls `a` (of A) and `b` (of B) had both ended before this event."""
        sides = ((self.a, a), (self.b, b))
        return all(other.ended < self.time_in(own) for own, other in sides if own)

    @cached_property
    def differences(self) -> list[Difference]:
        if self.a is None or self.b is None:
            return []
        if self.kind == "metadata":
            return changes.differences((), _metadata(self.a), _metadata(self.b))
        if self.kind != "request":
            return changes.differences((), self.a.outcome, self.b.outcome)
        found = changes.differences(("input",), self.a.inputs, self.b.inputs)
        names = ":".join(self.a.identity), ":".join(self.b.identity)
        return found or [Difference(("name",), *names)]

    @cached_property
    def edits(self) -> list[changes.WordEdit]:
        if self.a and self.b:
            return changes.edits(self.differences)
        words = (self.call.node.name, *changes.words(self.call.inputs))
        return [changes.WordEdit(words, ()) if self.a else changes.WordEdit((), words)]


def find_events(matches: Sequence[Match], incomplete: tuple[bool, bool]) -> list[DiffEvent]:
    """Return all differences, causes before effects. `incomplete` says which runs end early."""
    paired = [(a, b) for a, b in matches if a and b]
    horizons = (
        _horizon([a for a, _ in paired], incomplete[1]),
        _horizon([b for _, b in paired], incomplete[0]),
    )
    clock = _Timeline(matches)
    found = [
        DiffEvent(kind, index, a, b)
        for index, (a, b) in enumerate(matches)
        for kind in _event_kinds(a, b, horizons)
    ]
    found.sort(key=lambda event: (event.kind == "broken off", clock.time(event), -event.index))
    # A's order does not say where an added call belongs among parallel ones. B's does.
    in_b = min((e for e in found if e.b), key=lambda e: e.time_in(e.b or e.call), default=None)
    if in_b and in_b.a is None and in_b.kind != "broken off" and found[0].b:
        found.insert(0, found.pop(found.index(in_b)))
    return found


def _event_kinds(
    a: DiffCall | None, b: DiffCall | None, horizons: tuple[float, float]
) -> Iterator[EventKind]:
    if a is None or b is None:
        call = a or b
        assert call is not None
        if any(each.retried for each in call.lineage()):
            yield "retry"
        elif any(each.abandoned for each in call.lineage()):
            yield "abandoned"
        else:
            yield "broken off" if call.started > horizons[a is None] else "request"
        return
    if a.input_hash != b.input_hash:
        yield "request"
    if a.outcome_hash == b.outcome_hash:
        if a.outcome != b.outcome:
            yield "bookkeeping"
    elif "unfinished" in a.outcome or "unfinished" in b.outcome:
        yield "broken off"
    elif a.abandoned or b.abandoned or _closed_earlier(a, b):
        yield "abandoned"
    elif a.retried and b.retried:
        yield "retry"
    else:
        yield "result" if a.executes and b.executes else "answer"


def _horizon(calls: Sequence[DiffCall], other_broke_off: bool) -> float:
    """Return the start of a run's last paired call if the other run is incomplete, else `NEVER`."""
    return max(call.started for call in calls) if other_broke_off else NEVER


def _metadata(call: DiffCall) -> Json:
    head = values.loads(call.node.attributes.get(semconv.HTTP_RESPONSE_HEAD, "{}"))
    return {"reply": call.raw_reply, "headers": {k.lower(): v for k, v in head.get("headers", ())}}


def _closed_earlier(a: DiffCall, b: DiffCall) -> bool:
    """Return whether the program closed a stream earlier in one run, with the same text so far."""
    closed, other = sorted((a, b), key=lambda call: len(_streamed_text(call)))
    short, long = _streamed_text(closed), _streamed_text(other)
    return closed.node.partial and not closed.failed and short != long and long.startswith(short)


def _streamed_text(call: DiffCall) -> str:
    output = call.outcome.get("output")
    if isinstance(output, dict):
        return "".join(str(part.get("content", "")) for part in as_objects(output.get("parts")))
    return output if isinstance(output, str) else ""


class _Timeline:
    """Puts the events of both runs on A's timeline, so that they can be sorted."""

    def __init__(self, matches: Sequence[Match]) -> None:
        shared = sorted(
            places
            for a, b in matches
            if a and b
            for places in ((b.started, a.started), (b.ended, a.ended))
            if NEVER not in places
        )
        self._in_b = [places[0] for places in shared]
        self._reached = list(accumulate((places[1] for places in shared), max))

    def time(self, event: DiffEvent) -> tuple[float, int, float]:
        if event.a:
            return event.time_in(event.a), 0, event.kind != "request"
        started = event.call.started
        before = bisect_right(self._in_b, started)
        return self._reached[before - 1] if before else 0, 1, started
