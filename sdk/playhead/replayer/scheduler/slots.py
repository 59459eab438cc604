"""The recorded events that a replay expects, in their order."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from playhead.envelope.node import EXECUTING_KINDS, WOKE, Mark, Node
from playhead.envelope.recording import Recording
from playhead.recorder.event_clock import MAX_TURNS

_MAX_PARSE_SECONDS = 0.05
_MAX_OVERTAKERS = 64

MomentKey = tuple[str, str, str, str]
"""Identifies a timer, sync point or job event: its kind, recorded node's id, lane and site."""


@dataclass(slots=True, eq=False)
class Slot:
    """One recorded event that a replay expects, such as the start of a call or a timer firing."""

    place: int
    node: Node
    role: str
    """The kind of event: a call's `start`, `chunk` or `end`, or a `Moment.kind`."""
    key: MomentKey | None = None
    delay: float = 0.0
    is_waking: bool = False
    """For a sleep, whether the event is its task resuming, and not its timer firing."""
    follows_on: bool = False
    """Whether the same task caused the previous slot and this one, without yielding between."""
    rank: int = 0
    """The slot's position in the replay's order. `place` is its position in the recording."""
    gap: float = 0.0
    """Recorded seconds since the slot before."""
    turns: int = 0
    released: bool = False
    """Whether its waiter has been woken, and has not run yet."""
    passed: bool = False
    skipped: bool = False

    @property
    def lane(self) -> tuple[str | None, str]:
        """The id of the recorded node that the event happened in, and its lane there."""
        return self.key[1:3] if self.key else (self.node.parent_id, self.node.lane)


def expected_slots(
    recording: Recording, executes: Callable[[Node], bool], ignored_ids: set[str]
) -> list[Slot]:
    """Return the events to expect, in order. Those below a stub or an ignored node are omitted."""
    slots: dict[int, Slot] = {}
    running: set[str] = set()
    reached: list[Node] = []
    for node in recording.subtree(recording.root):
        if node.id not in ignored_ids and (node.parent_id is None or node.parent_id in running):
            reached.append(node)
            if executes(node):
                running.add(node.id)
    for node in reached:
        for role, mark in _own_marks(node):
            # Nothing waits to close a stream, and garbage collection may have been what closed it.
            if not (role == "end" and node.state == "closed"):
                slots[mark.place] = Slot(mark.place, node, role)
        for moment in node.moments:
            if (owner := moment.owner or node.id) in running and moment.kind != "left":
                place, key = moment.mark.place, (moment.kind, owner, moment.lane, moment.site)
                slots[place] = Slot(place, node, moment.kind, key, moment.delay)
    _move_sleeps_to_waking(slots)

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
    return _move_answers_to_exits(ordered)


def _move_sleeps_to_waking(slots: dict[int, Slot]) -> None:
    """Move each sleep's slot to where its task resumed, since other tasks may act before that."""
    timers = {slot.key: slot for slot in slots.values() if slot.role == "timer"}
    for point in [slot for slot in slots.values() if slot.role == "point"]:
        if point.key and point.key[3].endswith(WOKE):
            _, owner, lane, site = point.key
            del slots[point.place]
            if timer := timers.pop(("timer", owner, lane, site.removesuffix(WOKE)), None):
                slots[point.place] = slots.pop(timer.place)
                timer.place, timer.is_waking = point.place, True


def _move_answers_to_exits(slots: list[Slot]) -> list[Slot]:
    """Move the end of a thread job's last call to just before the job's exit, and set `rank`.

    This is done only if the two were close in time. In between, a client parses the answer, and
    another thread may overtake. The job acts only after that, so the order of exits is what
    matters.
    """
    for index, slot in enumerate(slots):
        if slot.role != "exit" or slot.key is None:
            continue
        seconds = slot.gap
        for earlier in range(index - 1, max(index - _MAX_OVERTAKERS, -1), -1):
            other = slots[earlier]
            is_answer = other.role in ("chunk", "end") and other.node.kind not in EXECUTING_KINDS
            if seconds > _MAX_PARSE_SECONDS or not (is_answer or other.role == "exit"):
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
