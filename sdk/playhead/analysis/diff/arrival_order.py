"""Checks whether a change is explained by parallel calls that finished in a different order."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from playhead.analysis.diff import changes
from playhead.analysis.diff.alignment import Match
from playhead.analysis.diff.calls import NEVER, DiffCall
from playhead.analysis.diff.events import DiffEvent
from playhead.envelope import values

_CallPair = tuple[DiffCall, DiffCall]
_NEIGHBOURS = 16
_MAX_SWAPS = 2_000


class Swap(NamedTuple):
    """Two concurrent calls, each as its (A, B) pair. `early` ended first in A, and `late` in B."""

    early: _CallPair
    late: _CallPair

    def __str__(self) -> str:
        early, late = self.early[0].node.selector, self.late[0].node.selector
        return f"{early} ended before {late} in A, and after it in B (by A's selectors)"


def swaps(matches: Sequence[Match], event: DiffEvent | None = None) -> list[Swap]:
    """Return the concurrent calls that ended in a different order in B, the latest first.

    Only calls that have the same input in both runs, and started before `event`, are considered.
    """
    paired = [
        (a, b)
        for a, b in matches
        if a and b and a.parent and a.input_hash == b.input_hash and _started_before(a, b, event)
    ]
    paired.sort(key=lambda both: _arrival(both[0]))
    return list(islice(_inversions(paired), _MAX_SWAPS))


def _started_before(a: DiffCall, b: DiffCall, event: DiffEvent | None) -> bool:
    if event is None:
        return True
    sides = [(own, call) for own, call in ((event.a, a), (event.b, b)) if own]
    return all(call is not own and call.started < event.time_in(own) for own, call in sides)


def _arrival(call: DiffCall) -> float:
    return NEVER if call.abandoned else call.ended


def _inversions(paired: Sequence[_CallPair]) -> Iterator[Swap]:
    for index in reversed(range(len(paired))):
        late = paired[index]
        for early in reversed(paired[max(index - _NEIGHBOURS, 0) : index]):
            turned = _arrival(late[1]) < _arrival(early[1])
            traded = early[0].input_hash == late[0].input_hash and early[0].lane != early[1].lane
            if (turned or traded) and _concurrent(early[0], late[0]):
                yield Swap(early, late)


def _concurrent(x: DiffCall, y: DiffCall) -> bool:
    if x in y.lineage() or y in x.lineage():
        return False
    return x.lane != y.lane or (x.started < y.ended and y.started < x.ended)


def visible_swap(found: Sequence[Swap], event: DiffEvent) -> Swap | None:
    """Return a swap whose two calls' results have changed places in the event's text, or None."""
    old, new = changes.changed_words(event.edits)
    reordered = changes.only_reordered(event.edits)
    vocabulary: dict[DiffCall, set[str]] = {}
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


def _words(call: DiffCall) -> set[str]:
    content = [call.node.name, values.plain(call.inputs), values.plain(call.outcome)]
    return set(map(str.lower, changes.words(content)))


def decisive_race(found: Sequence[Swap], event: DiffEvent) -> Swap | None:
    """Return a swap where the program acted on the first result without waiting for the other."""
    for swap in found:
        if any(call.lane == event.call.lane for both in swap for call in both):
            continue  # The event is in one of the two calls' own lanes, so it is no race.
        sides = ((event.a, swap.early[0], swap.late[0]), (event.b, swap.late[1], swap.early[1]))
        if all(
            _arrival(winner) < event.time_in(own) < _arrival(loser)
            and own.lane not in (winner.lane, loser.lane)
            and winner.lane.startswith(own.lane)
            for own, winner, loser in sides
            if own
        ):
            return swap
    return None


def lanes_differ(matches: Sequence[Match]) -> bool:
    """Return whether some call with the same input ran in another task or thread in B."""
    return any(a and b and a.input_hash == b.input_hash and a.lane != b.lane for a, b in matches)


def wake_order_differs(matches: Sequence[Match]) -> bool:
    """Return whether the same timers fired and threads exited in both runs, in another order."""
    orders = []
    for side in (0, 1):
        calls = (call for match in matches if (call := match[side]))
        moments = (m for call in calls for m in call.node.moments if m.kind in ("timer", "exit"))
        orders.append([each.lane for each in sorted(moments, key=lambda each: each.mark.place)])
    return orders[0] != orders[1] and sorted(orders[0]) == sorted(orders[1])
