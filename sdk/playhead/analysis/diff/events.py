"""The differences between two aligned runs, as events in one order of time."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Literal

import playhead_semconv as semconv
from playhead.analysis.diff import changes
from playhead.analysis.diff.alignment import Match
from playhead.analysis.diff.calls import NEVER, Call
from playhead.dialects.fields import as_objects
from playhead.envelope import values
from playhead.envelope.difference import Difference
from playhead.envelope.values import Json

Sort = Literal[
    "request", "result", "answer", "retry", "abandoned", "bookkeeping", "metadata", "broken off"
]
"""A `request` and a `result` are the program's doing. An `answer` came from outside it."""


@dataclass(frozen=True, eq=False)
class Event:
    sort: Sort
    index: int
    """Of its pair."""
    a: Call | None
    b: Call | None

    @property
    def call(self) -> Call:
        call = self.a or self.b
        assert call is not None
        return call

    @property
    def by_program(self) -> bool:
        return self.sort in ("request", "result")

    def place(self, call: Call) -> float:
        return call.started if self.sort == "request" or not (self.a and self.b) else call.ended

    def follows(self, a: Call, b: Call) -> bool:
        """Whether two paired calls had both ended by this event."""
        sides = ((self.a, a), (self.b, b))
        return all(other.ended < self.place(own) for own, other in sides if own)

    @cached_property
    def differences(self) -> list[Difference]:
        if self.a is None or self.b is None:
            return []
        if self.sort == "metadata":
            return changes.differences((), _metadata(self.a), _metadata(self.b))
        if self.sort != "request":
            return changes.differences((), self.a.got, self.b.got)
        found = changes.differences(("input",), self.a.asked, self.b.asked)
        return found or [Difference(("name",), ":".join(self.a.sort), ":".join(self.b.sort))]

    @cached_property
    def edits(self) -> list[changes.Edit]:
        if self.a and self.b:
            return changes.edits(self.differences)
        said = (self.call.node.name, *changes.words(self.call.asked))
        return [changes.Edit(said, ()) if self.a else changes.Edit((), said)]


def find(matches: Sequence[Match], incomplete: tuple[bool, bool]) -> list[Event]:
    """All differences, a cause before its effects."""
    paired = [(a, b) for a, b in matches if a and b]
    horizons = (
        _horizon([a for a, _ in paired], incomplete[1]),
        _horizon([b for _, b in paired], incomplete[0]),
    )
    clock = _Clock(matches)
    found = [
        Event(sort, index, a, b)
        for index, (a, b) in enumerate(matches)
        for sort in _sorts(a, b, horizons)
    ]
    found.sort(key=lambda event: (event.sort == "broken off", clock.time(event), -event.index))
    # A's order does not say where an added call belongs among parallel ones. B's does.
    in_b = min((e for e in found if e.b), key=lambda e: e.place(e.b or e.call), default=None)
    if in_b and in_b.a is None and in_b.sort != "broken off" and found[0].b:
        found.insert(0, found.pop(found.index(in_b)))
    return found


def _sorts(a: Call | None, b: Call | None, horizons: tuple[float, float]) -> Iterator[Sort]:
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
    if a.question != b.question:
        yield "request"
    if a.answer == b.answer:
        if a.got != b.got:
            yield "bookkeeping"
    elif "unfinished" in a.got or "unfinished" in b.got:
        yield "broken off"
    elif a.abandoned or b.abandoned or _read_further(a, b):
        yield "abandoned"
    elif a.retried and b.retried:
        yield "retry"
    else:
        yield "result" if a.executes and b.executes else "answer"


def _horizon(calls: Sequence[Call], other_broke_off: bool) -> float:
    """The place in one run from which the other cannot have recorded its calls."""
    return max(call.started for call in calls) if other_broke_off else NEVER


def _metadata(call: Call) -> Json:
    head = values.loads(call.node.attributes.get(semconv.HTTP_RESPONSE_HEAD, "{}"))
    return {"reply": call.raw, "headers": {k.lower(): v for k, v in head.get("headers", ())}}


def _read_further(a: Call, b: Call) -> bool:
    """Whether the program closed one stream at another point of the same text."""
    texts = sorted(((_streamed(call.got.get("output")), call) for call in (a, b)), key=_length)
    (short, closed), (long, _) = texts
    return closed.node.partial and not closed.failed and short != long and long.startswith(short)


def _length(entry: tuple[str, Call]) -> int:
    return len(entry[0])


def _streamed(output: Json) -> str:
    if isinstance(output, dict):
        return "".join(str(part.get("content", "")) for part in as_objects(output.get("parts")))
    return output if isinstance(output, str) else ""


class _Clock:
    """Gives the events of both runs places in A's order."""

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

    def time(self, event: Event) -> tuple[float, int, float]:
        if event.a:
            return event.place(event.a), 0, event.sort != "request"
        started = event.call.started
        before = bisect_right(self._in_b, started)
        return self._reached[before - 1] if before else 0, 1, started
