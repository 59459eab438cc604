"""Whether the order in which results arrived accounts for a change."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from playhead.analysis.diff import changes
from playhead.analysis.diff.alignment import Match
from playhead.analysis.diff.calls import NEVER, Call
from playhead.analysis.diff.events import Event
from playhead.envelope import values

_Both = tuple[Call, Call]
_NEIGHBOURS = 16
_MAX_SWAPS = 2_000


class Swap(NamedTuple):
    """Two calls that ran side by side. `early` ended first in A, and `late` did in B."""

    early: _Both
    late: _Both

    def __str__(self) -> str:
        early, late = self.early[0].node.selector, self.late[0].node.selector
        return f"{early} ended before {late} in A, and after it in B (by A's selectors)"


def swaps(matches: Sequence[Match], event: Event | None = None) -> list[Swap]:
    """Those that were decided before an event, the latest first."""
    paired = [
        (a, b)
        for a, b in matches
        if a and b and a.parent and a.question == b.question and _decided(a, b, event)
    ]
    paired.sort(key=lambda both: _arrival(both[0]))
    return list(islice(_inversions(paired), _MAX_SWAPS))


def _decided(a: Call, b: Call, event: Event | None) -> bool:
    if event is None:
        return True
    sides = [(own, call) for own, call in ((event.a, a), (event.b, b)) if own]
    return all(call is not own and call.started < event.place(own) for own, call in sides)


def _arrival(call: Call) -> float:
    return NEVER if call.abandoned else call.ended


def _inversions(paired: Sequence[_Both]) -> Iterator[Swap]:
    for index in reversed(range(len(paired))):
        late = paired[index]
        for early in reversed(paired[max(index - _NEIGHBOURS, 0) : index]):
            turned = _arrival(late[1]) < _arrival(early[1])
            traded = early[0].question == late[0].question and early[0].lane != early[1].lane
            if (turned or traded) and _side_by_side(early[0], late[0]):
                yield Swap(early, late)


def _side_by_side(x: Call, y: Call) -> bool:
    if x in y.lineage() or y in x.lineage():
        return False
    return x.lane != y.lane or (x.started < y.ended and y.started < x.ended)


def shown(found: Sequence[Swap], event: Event) -> Swap | None:
    """A swap whose two results have changed places in what the program did next."""
    old, new = changes.sides(event.edits)
    reordered = changes.only_reordered(event.edits)
    vocabulary: dict[Call, set[str]] = {}
    for swap in found:
        for call, other in swap:
            if call not in vocabulary:
                vocabulary[call] = _words(call) | _words(other)
        early, late = vocabulary[swap.early[0]], vocabulary[swap.late[0]]
        ours, theirs = early - late, late - early
        if (old & ours and new & theirs) or (old & theirs and new & ours):
            return swap
        if reordered and old & (ours | theirs):
            return swap
    return None


def _words(call: Call) -> set[str]:
    said = [call.node.name, values.plain(call.asked), values.plain(call.got)]
    return set(map(str.lower, changes.words(said)))


def won(found: Sequence[Swap], event: Event) -> Swap | None:
    """A race whose winner the program acted on, without waiting for the other call."""
    for swap in found:
        if any(call.lane == event.call.lane for both in swap for call in both):
            continue  # The lane of one of the two went on with its own work.
        sides = ((event.a, swap.early[0], swap.late[0]), (event.b, swap.late[1], swap.early[1]))
        if all(
            _arrival(winner) < event.place(own) < _arrival(loser)
            and own.lane not in (winner.lane, loser.lane)
            and winner.lane.startswith(own.lane)
            for own, winner, loser in sides
            if own
        ):
            return swap
    return None


def started_otherwise(matches: Sequence[Match]) -> bool:
    """Whether the same calls were handed to tasks or threads in another order."""
    return any(a and b and a.question == b.question and a.lane != b.lane for a, b in matches)


def lanes_woke_otherwise(matches: Sequence[Match]) -> bool:
    """Whether the same timers and threads' jobs, which are not calls, ended in another order."""
    orders = []
    for side in (0, 1):
        calls = (call for match in matches if (call := match[side]))
        moments = (m for call in calls for m in call.node.moments if m.kind in ("timer", "exit"))
        orders.append([each.lane for each in sorted(moments, key=lambda each: each.mark.place)])
    return orders[0] != orders[1] and sorted(orders[0]) == sorted(orders[1])
