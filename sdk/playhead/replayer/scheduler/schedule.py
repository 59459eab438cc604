"""Decides which event of a replay may happen next. `waits` does the waiting.

Each event waits for all before it, and then for the effects of the last one to settle: on an event
loop, for the recorded number of turns (iterations); between threads, for a few milliseconds. An
event that does not come is skipped, so changed code never hangs here.
"""

from __future__ import annotations

from asyncio import AbstractEventLoop
from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import islice

from playhead.boundary.lanes import Lane
from playhead.boundary.real_time import monotonic
from playhead.envelope.node import Mark, Node
from playhead.envelope.recording import Recording
from playhead.recorder.lock import process_lock
from playhead.replayer.scheduler.slots import MomentKey, Slot

GRACE = 0.25
_WORKING_THREAD_GRACE = 1.5
_GRACE_AFTER_INJECTION = 0.03
_MAX_STALL = 0.03
_IMMINENT_TURNS = 3
_THREAD_GAP = 0.003
_BUSY_THREAD_GAP = 0.025


@dataclass(slots=True, eq=False)
class LoopClock:
    """Counts the turns (iterations) of one event loop."""

    loop: AbstractEventLoop
    turns: int = 0
    """The number of turns since the last event on this loop."""


@dataclass(slots=True, eq=False)
class Waiter:
    """A thread or task that waits for its `slot`, or a timer with a `key` that waits to fire."""

    lane: Lane
    slot: Slot | None = None
    """The event waited for. A timer gets its slot only when released, because in a thread the
    recorded order is what shows which of several waits timed out."""
    in_flight: bool = False
    """Whether this is a stub's caller, waiting for an answer."""
    clock: LoopClock | None = None
    wake: Callable[[], None] | None = None
    key: MomentKey | None = None
    due: float = 0.0
    early: Callable[[], bool] = bool
    cancelled: Callable[[], bool] = bool
    since: float = field(default_factory=monotonic)


class Schedule:
    """The recorded events and the replay's progress. Every method but `slot` needs `lock`."""

    def __init__(self, recording: Recording, slots: list[Slot]) -> None:
        self.lock = process_lock()
        self.concurrent = self.threaded = False
        self.abandoned = False
        """Set when the replay has failed or ended. Nothing waits after that."""
        self.has_injections = False
        """Whether an override or a fault was served, after which events may never come."""
        self.delayed = 0
        self.out_of_order: Node | None = None
        self.awaiting_cancel = 0
        self.last_event_time = monotonic()
        self.waiters: dict[Slot, Waiter] = {}
        self.jobs: dict[tuple[str | None, str], Lane] = {}
        """The lane of each running thread job, by (recorded node id, lane name)."""
        self.timers: dict[MomentKey, Waiter] = {}
        self.recorded_seconds = sum(slot.gap for slot in slots)
        self.late_lanes = {
            (moment.owner or node.id, moment.lane)
            for node in recording.nodes
            for moment in node.moments
            if moment.kind == "left"
        }
        """The (node id, lane name) of each thread job that outlived the recorded run."""
        self._recording, self._slots, self._next = recording, slots, 0
        self._by_place = {slot.place: slot for slot in slots}
        self._by_node: defaultdict[str, list[Slot]] = defaultdict(list)
        self._by_key: defaultdict[MomentKey, deque[Slot]] = defaultdict(deque)
        for slot in slots:
            self._by_node[slot.node.id].append(slot)
            if slot.key:
                self._by_key[slot.key].append(slot)
        self._last_lane: Lane | None = None
        self._last_clock: LoopClock | None = None
        self._last_was_exit = False
        self._holding_since = self._last_check = 0.0

    def slot(self, mark: Mark | None) -> Slot | None:
        return None if mark is None else self._by_place.get(mark.place)

    def idle_seconds(self, since: float) -> float:
        """Return the seconds since the last event or the time `since`, whichever is later."""
        return monotonic() - max(since, self.last_event_time)

    def next_slot(self, key: MomentKey) -> Slot | None:
        slots = self._by_key.get(key)
        while slots and slots[0].passed:
            slots.popleft()
        return slots[0] if slots else None

    @property
    def head(self) -> Slot | None:
        while self._next < len(self._slots) and self._slots[self._next].passed:
            self._next += 1
        return self._slots[self._next] if self._next < len(self._slots) else None

    @property
    def stub_in_flight(self) -> bool:
        return self.awaiting_cancel > 0 or any(each.in_flight for each in self.waiters.values())

    def should_defer_timeout(self) -> bool:
        """Whether to hold back a timeout that never fired in the recording, until the next event.

        A replay can be slower than its recording, as when it has a client to import.
        """
        if self.abandoned or self.delayed or self.head is None:
            return False
        if self._holding_since < self.last_event_time:
            self._holding_since = monotonic()
        return bool(self.waiters) or monotonic() - self._holding_since < GRACE

    def may_go(self, waiter: Waiter) -> bool:
        """Whether a waiter that polls may proceed now. If so, the caller must call `go`."""
        if self._is_free(waiter):
            return True
        self._skip_overdue(waiter)
        head = self.head
        if head is None or head.released or not self._is_ready_for(waiter, head):
            return self._is_free(waiter)
        if not self._has_settled(head, waiter):
            return False
        waiter.slot = head
        return True

    def release(self, clock: LoopClock, parked: list[Waiter]) -> list[Waiter]:
        """Return the waiters to wake: any in `parked` that need not wait, then those now due."""
        self._skip_overdue(None)
        woken = dict.fromkeys(waiter for waiter in parked if self._is_free(waiter))
        running = clock is self._last_clock and not clock.turns
        for index in range(self._next, len(self._slots)):
            slot = self._slots[index]
            if slot.passed:
                continue
            waiter = self._waiter_at(slot)
            if waiter is None and slot.follows_on and not self.threaded and (running or woken):
                continue  # Its task will get there unaided, ahead of those that are woken now.
            if slot.released or waiter is None or waiter.clock is not clock or not waiter.wake:
                break
            if waiter in woken or not self._is_ready_for(waiter, slot):
                break
            if not self._has_settled(slot, waiter):
                break
            waiter.slot, slot.released = slot, True
            self._last_clock, clock.turns = clock, 0
            woken[waiter] = None
        return list(woken)

    def go(self, waiter: Waiter) -> None:
        """Mark a waiter's event as having happened."""
        slot = waiter.slot
        if slot is None:
            return
        if slot.skipped or (not slot.passed and not slot.released and slot is not self.head):
            self._note_out_of_order(slot)
        if not slot.passed:
            slot.passed, self.last_event_time = True, monotonic()
            self._last_lane, self._last_clock = waiter.lane, waiter.clock
            self._last_was_exit = slot.role == "exit"

    def is_imminent(self, slot: Slot) -> bool:
        """Whether a slot is due in so few loop iterations that the exact one may be missed."""
        turns = 0
        for each in islice(self._slots, self._next, None):
            turns += 0 if each.passed else each.turns
            if each is slot or turns > _IMMINENT_TURNS:
                break
        return not (self.abandoned or slot.passed) and turns <= _IMMINENT_TURNS

    def others_expect(self, point: MomentKey) -> bool:
        """Whether other lanes, but not `point`'s, have events left at `point`'s call site."""
        _, node_id, lane, site = point
        site = site.partition("#")[0]
        left = [slot.key for slot in self._slots[self._next :] if slot.key and not slot.passed]
        lanes = {key[2] for key in left if key[1] == node_id and key[3].startswith(site)}
        return bool(lanes) and lane not in lanes and not self.abandoned

    def timer_due_next(self, lane: Lane) -> Slot | None:
        """Return the next slot if it is another thread's timeout, set before the last event."""
        head = self.head
        if head is None or head.role != "timer" or head.gap >= head.delay:
            return None
        timer = self._waiter_at(head)
        return head if timer and timer.wake is None and timer.lane is not lane else None

    def is_behind_a_timer(self, slot: Slot) -> bool:
        return any(
            (due := self.next_slot(key)) is not None and due.rank < slot.rank for key in self.timers
        )

    def cancel(self, timer: Waiter) -> None:
        """Stop expecting a cancelled sleep's task to resume, as it may never do so."""
        if timer.key and (slot := self.next_slot(timer.key)) is not None and slot.is_waking:
            slot.passed = True

    def drop(self, node: Node, role: str | None = None) -> None:
        """Stop expecting a node's remaining events, or only those with this `role`."""
        for slot in self._by_node.get(node.id, ()):
            if role in (None, slot.role):
                slot.passed = True

    def _is_free(self, waiter: Waiter) -> bool:
        if waiter.key is None:
            return self.abandoned or waiter.slot is None or waiter.slot.passed
        slot = None if self.abandoned else self.next_slot(waiter.key)
        unrecorded = slot is None or self._waiter_at(slot) is not waiter
        return unrecorded and monotonic() >= waiter.due

    def _is_ready_for(self, waiter: Waiter, slot: Slot) -> bool:
        if waiter.key is None:
            return waiter.slot is slot
        return self._waiter_at(slot) is waiter and (monotonic() >= waiter.due or waiter.early())

    def _waiter_at(self, slot: Slot) -> Waiter | None:
        if slot.role != "timer" or slot.key is None:
            return self.waiters.get(slot)
        timer = self.timers.get(slot.key)
        return None if timer is None or timer.cancelled() else timer

    def _has_settled(self, slot: Slot, waiter: Waiter) -> bool:
        clock = waiter.clock
        if clock is not None and clock is self._last_clock:
            return waiter.wake is None or clock.turns >= slot.turns
        same_lane = waiter.lane is self._last_lane
        if not self.threaded or (same_lane and slot.role == "chunk"):
            return True
        parked = any(each.lane is self._last_lane for each in self.waiters.values())
        if same_lane or parked or self._last_was_exit:
            return monotonic() - self.last_event_time >= min(slot.gap, _THREAD_GAP)
        # The last event's thread is still acting on it, or is in a wait that has no hook.
        gap = max(_THREAD_GAP, min(slot.gap, _BUSY_THREAD_GAP))
        return monotonic() - self.last_event_time >= gap

    def _skip_overdue(self, asking: Waiter | None) -> None:
        """If the next event is overdue, skip to the earliest one that has a waiter."""
        head, now = self.head, monotonic()
        # No event could come while the whole process stood still, as in garbage collection.
        if (stalled := now - max(self._last_check, self.last_event_time)) > _MAX_STALL:
            self.last_event_time += stalled - _MAX_STALL
        self._last_check = now
        if head is None or (asking is not None and asking.slot is head):
            return
        expected = self._waiter_at(head)
        timer = expected if expected and expected.key else None
        if timer and now < min(timer.due, timer.since + head.delay) + GRACE:
            return
        # A timer that will fire in time has been set by now.
        timeout = max(head.gap - head.delay, 0) + GRACE if self.concurrent else 0
        if self._is_thread_working(head):
            timeout += _WORKING_THREAD_GRACE
        if self.has_injections:
            timeout = min(timeout, _GRACE_AFTER_INJECTION)
        if now - self.last_event_time < timeout:
            return
        waiting = [(slot, waiter.since) for slot, waiter in self.waiters.items()]
        if asking is not None and asking.key is None and asking.slot is not None:
            waiting.append((asking.slot, asking.since))
        for key, timer in self.timers.items():
            if now >= timer.due and (slot := self.next_slot(key)) is not None:
                waiting.append((slot, timer.due))
        waiting = [(slot, since) for slot, since in waiting if not slot.passed and slot is not head]
        if not waiting or now - min(since for _, since in waiting) < timeout:
            return
        earliest = min(slot.rank for slot, _ in waiting)
        while (head := self.head) is not None and head.rank < earliest:
            self._skip(head)
        self.last_event_time = now

    def _is_thread_working(self, slot: Slot) -> bool:
        """Whether the slot's thread job is busy, as in a slow import, and not waiting here."""
        lane = self.jobs.get(slot.lane)
        return lane is not None and not any(each.lane is lane for each in self.waiters.values())

    def _skip(self, slot: Slot) -> None:
        # Without its start, waiting for the rest of a node would only stall again.
        nodes = self._recording.subtree(slot.node) if slot.role == "start" else ()
        for each in [slot, *(own for node in nodes for own in self._by_node.get(node.id, ()))]:
            if not each.passed:
                each.passed = each.skipped = True

    def _note_out_of_order(self, slot: Slot) -> None:
        if self.out_of_order is None and not (self.abandoned or self.has_injections):
            self.out_of_order = slot.node
