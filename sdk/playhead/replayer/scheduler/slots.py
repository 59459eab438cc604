"""The recorded events that a replay expects, in their order."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from playhead.envelope.node import EXECUTING_KINDS, WOKE, Mark, Moment, Node
from playhead.envelope.recording import Recording
from playhead.recorder.event_clock import MAX_TURNS

_PARSING = 0.05
_MAX_OVERTAKERS = 64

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
    is_waking: bool = False
    """A sleep's slot stands where its task went on, and not where its timer fired."""
    follows_on: bool = False
    """It came in the same step of the same task as the slot before."""
    rank: int = 0
    """Where it comes in the replay."""
    gap: float = 0.0
    """Recorded seconds since the slot before."""
    turns: int = 0
    released: bool = False
    """Its waiter has been woken, and has yet to run."""
    passed: bool = False
    skipped: bool = False

    @property
    def lane(self) -> tuple[str | None, str]:
        """The recorded node that it happened in, and the lane there."""
        return self.key[1:3] if self.key else (self.node.parent_id, self.node.lane)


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
            if (owner := moment.owner or node.id) in running and moment.kind != "left":
                slots[moment.mark.place] = _moment_slot(node, owner, moment)
    _sleeps_to_their_waking(slots)

    marks = [mark for node in recording.nodes for _, mark in _own_marks(node)]
    marks += [moment.mark for node in recording.nodes for moment in node.moments]
    ordered: list[Slot] = []
    micros = turns = 0
    for mark in sorted(marks):
        turns += mark.turns
        if (slot := slots.pop(mark.place, None)) is not None:
            slot.gap, slot.turns = max(mark.micros - micros, 0) / 1e6, min(turns, MAX_TURNS)
            micros, turns = mark.micros, 0
            slot.follows_on = bool(ordered) and _in_one_step(ordered[-1], slot)
            ordered.append(slot)
    return _answers_next_to_exits(ordered)


def _sleeps_to_their_waking(slots: dict[int, Slot]) -> None:
    """A task goes on a turn after its timer fires, and other tasks may act in between."""
    timers = {slot.key: slot for slot in slots.values() if slot.role == "timer"}
    for point in [slot for slot in slots.values() if slot.role == "point"]:
        if point.key and point.key[3].endswith(WOKE):
            _, owner, lane, site = point.key
            del slots[point.place]
            if timer := timers.pop(("timer", owner, lane, site.removesuffix(WOKE)), None):
                slots[point.place] = slots.pop(timer.place)
                timer.place, timer.is_waking = point.place, True


def _answers_next_to_exits(slots: list[Slot]) -> list[Slot]:
    """Where jobs got their last answers at nearly the same time, let them go in order of exit.

    Between the two a client parses the answer, and the thread may be overtaken. What the job does
    with the answer comes at the end of that stretch.
    """
    for index, slot in enumerate(slots):
        if slot.role != "exit" or slot.key is None:
            continue
        seconds = slot.gap
        for earlier in range(index - 1, max(index - _MAX_OVERTAKERS, -1), -1):
            other = slots[earlier]
            is_answer = other.role in ("chunk", "end") and other.node.kind not in EXECUTING_KINDS
            if seconds > _PARSING or not (is_answer or other.role == "exit"):
                break
            if is_answer and (other.node.parent_id, other.node.lane) == slot.key[1:3]:
                if other.role == "end":
                    slots.insert(index - 1, slots.pop(earlier))
                break
            seconds += other.gap
    for rank, slot in enumerate(slots):
        slot.rank = rank
    return slots


def _in_one_step(first: Slot, second: Slot) -> bool:
    in_tasks = second.role != "timer" and (first.role != "timer" or first.is_waking)
    return in_tasks and not second.turns and first.lane == second.lane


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
