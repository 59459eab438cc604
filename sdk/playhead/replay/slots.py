"""The recorded events that a replay expects, in their order."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from playhead.envelope.node import Mark, Moment, Node
from playhead.envelope.recording import Recording
from playhead.record.clock import MOST_TURNS

MomentKey = tuple[str, str, str, str]
"""Kind, the id of the recorded node, lane and site."""


@dataclass(slots=True, eq=False)
class Slot:
    place: int
    node: Node
    role: str
    """`start`, `chunk`, `end`, or the kind of a moment."""
    key: MomentKey | None = None
    delay: float = 0.0
    gap: float = 0.0
    """Recorded seconds since the slot before."""
    turns: int = 0
    released: bool = False
    """Its waiter has been woken, and has yet to run."""
    passed: bool = False
    skipped: bool = False


def expected_slots(
    recording: Recording, executes: Callable[[Node], bool], left_out: set[str]
) -> list[Slot]:
    """Whatever happened below a stub does not happen again."""
    slots: dict[int, Slot] = {}
    running: set[str] = set()
    reached: list[Node] = []
    for node in recording.subtree(recording.root):
        if node.id not in left_out and (node.parent_id is None or node.parent_id in running):
            reached.append(node)
            if executes(node):
                running.add(node.id)
    for node in reached:
        for role, mark in _own_marks(node):
            # Nothing waits to close a stream, and the collector may have been what closed it.
            if not (role == "end" and node.state == "closed"):
                slots[mark.place] = Slot(mark.place, node, role)
        for moment in node.moments:
            if (owner := moment.owner or node.id) in running:
                slots[moment.mark.place] = _moment_slot(node, owner, moment)

    marks = [mark for node in recording.nodes for _, mark in _own_marks(node)]
    marks += [moment.mark for node in recording.nodes for moment in node.moments]
    ordered, micros, turns = [], 0, 0
    for mark in sorted(marks):
        turns += mark.turns
        if (slot := slots.pop(mark.place, None)) is not None:
            slot.gap, slot.turns = max(mark.micros - micros, 0) / 1e6, min(turns, MOST_TURNS)
            micros, turns = mark.micros, 0
            ordered.append(slot)
    return ordered


def _own_marks(node: Node) -> Iterator[tuple[str, Mark]]:
    if node.start:
        yield "start", node.start
    for mark in node.chunk_marks:
        yield "chunk", mark
    if node.end:
        yield "end", node.end


def _moment_slot(holder: Node, owner: str, moment: Moment) -> Slot:
    key = moment.kind, owner, moment.lane, moment.site
    return Slot(moment.mark.place, holder, moment.kind, key, moment.delay)
