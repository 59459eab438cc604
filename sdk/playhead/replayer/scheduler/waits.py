"""Makes a thread or a task wait until the schedule lets its event happen."""

from __future__ import annotations

import asyncio
import contextvars
import threading
from collections.abc import Callable
from dataclasses import dataclass

from playhead.boundary.lanes import current_lane, running_loop
from playhead.boundary.real_time import monotonic
from playhead.boundary.scope import NULL_SCOPE, current, inside
from playhead.envelope.node import Mark
from playhead.recorder.event_clock import MAX_TURNS
from playhead.replayer.scheduler.schedule import LoopClock, Schedule, Waiter
from playhead.replayer.scheduler.slots import MomentKey, Slot

POLL = 0.001
_MAX_LOOP_BLOCK = 0.25
_CHECKED_PER_TURN = 32


def pause(seconds: float) -> None:
    """Sleep, without passing through the timer hooks."""
    never = threading.Lock()
    never.acquire()
    never.acquire(timeout=seconds)


def unhooked_context() -> contextvars.Context:
    """Return a context for the scheduler's own callbacks, in which Playhead's hooks do nothing."""
    context = contextvars.Context()
    context.run(current.set, NULL_SCOPE)
    return context


class LoopPump:
    """Counts an event loop's iterations after each event, and wakes the tasks that are due."""

    def __init__(self, schedule: Schedule, loop: asyncio.AbstractEventLoop) -> None:
        self.clock = LoopClock(loop)
        self.parked: dict[Waiter, None] = {}
        self._schedule = schedule
        self._context = unhooked_context()
        self._next: asyncio.Handle | None = None
        self._credit = 0

    def restart(self) -> None:
        """Requeue the counting callback after an event, in step with the event's own callbacks."""
        if self._next is not None:
            self._next.cancel()
        self._wake_and_reschedule()

    def park(self, waiter: Waiter) -> None:
        self.parked[waiter] = None
        if self._next is None:
            self._next = self.clock.loop.call_soon(self._turn, context=self._context)

    def _turn(self) -> None:
        self.clock.turns += 1
        self._wake_and_reschedule()

    def _wake_and_reschedule(self) -> None:
        schedule, loop = self._schedule, self.clock.loop
        with schedule.lock:
            checked = self._waiters_to_check()
            woken = schedule.release(self.clock, checked) if self.parked else []
            for waiter in woken:
                del self.parked[waiter]
        for waiter in woken:
            assert waiter.wake is not None
            waiter.wake()
        self._next = None
        if self.clock.turns < MAX_TURNS:
            self._next = loop.call_soon(self._turn, context=self._context)
        elif self.parked:
            with inside(NULL_SCOPE):
                self._next = loop.call_later(POLL, self._turn, context=self._context)

    def _waiters_to_check(self) -> list[Waiter]:
        """Return the parked waiters to re-examine in this iteration: all of them, or none.

        The more there are, the less often they are examined, or a large `gather` would take
        quadratic time. The waiter whose event is next is found without this.
        """
        self._credit += _CHECKED_PER_TURN
        if self._credit < len(self.parked):
            return []
        self._credit = 0
        for waiter in [each for each in self.parked if each.cancelled()]:
            self._schedule.cancel(waiter)
            self.forget(waiter)
        return list(self.parked)

    def forget(self, waiter: Waiter) -> None:
        self.parked.pop(waiter, None)
        withdraw(self._schedule, waiter)


def withdraw(schedule: Schedule, waiter: Waiter) -> None:
    if waiter.slot is not None:
        waiter.slot.released = False
        if schedule.waiters.get(waiter.slot) is waiter:
            del schedule.waiters[waiter.slot]
    if waiter.key is not None and schedule.timers.get(waiter.key) is waiter:
        del schedule.timers[waiter.key]


class Pacer:
    """Creates the waits for a schedule's events, and keeps a `LoopPump` for each event loop."""

    def __init__(self, schedule: Schedule) -> None:
        self.schedule = schedule
        self._pumps: dict[asyncio.AbstractEventLoop, LoopPump] = {}

    def pump_for(self, loop: asyncio.AbstractEventLoop) -> LoopPump:
        return self._pumps.get(loop) or self._pumps.setdefault(loop, LoopPump(self.schedule, loop))

    def current_pump(self) -> LoopPump | None:
        loop = running_loop()
        return None if loop is None else self.pump_for(loop)

    def turn(self, mark: Mark | None, *, in_flight: bool = False) -> SlotTurn | None:
        """Return the wait for a node's recorded event, or None if the schedule does not have it."""
        slot = self.schedule.slot(mark)
        return None if slot is None else SlotTurn(self, slot, in_flight)

    def turn_for(self, key: MomentKey) -> SlotTurn | None:
        with self.schedule.lock:
            slot = self.schedule.next_slot(key)
        return None if slot is None else SlotTurn(self, slot)

    def go(self, waiter: Waiter) -> None:
        """Mark a waiter's event as having happened, and remove the waiter."""
        with self.schedule.lock:
            self.schedule.go(waiter)
            withdraw(self.schedule, waiter)
        self.on_event()

    def on_event(self) -> None:
        if self.schedule.concurrent and (pump := self.current_pump()) is not None:
            pump.clock.turns = 0
            pump.restart()


@dataclass(slots=True)
class SlotTurn:
    """A `Waitable` that lasts until it is the turn of one recorded event."""

    pacer: Pacer
    slot: Slot
    in_flight: bool = False

    def wait(self) -> None:
        schedule, waiter = self.pacer.schedule, self.wait_until_next()
        self.pacer.go(waiter)
        with schedule.lock:
            is_answer_in_thread = self.in_flight and not waiter.clock
            timer = schedule.timer_due_next(waiter.lane) if is_answer_in_thread else None
        if timer is not None:
            # In the recording that timeout fired before this thread delivered its answer.
            limit = monotonic() + _MAX_LOOP_BLOCK
            WaitUntil(
                schedule, lambda: timer.passed or schedule.abandoned or monotonic() > limit
            ).wait()

    def wait_until_next(self) -> Waiter:
        """Block this thread until the event is next. Pass the result to `Pacer.go`."""
        schedule, pump = self.pacer.schedule, self.pacer.current_pump()
        waiter = Waiter(current_lane(), self.slot, self.in_flight, pump.clock if pump else None)
        try:
            while True:
                with schedule.lock:
                    if schedule.may_go(waiter) or (pump and self._blocks_loop(waiter, pump)):
                        return waiter
                    schedule.waiters[self.slot] = waiter
                    near = (head := schedule.head) is None or self.slot.rank - head.rank < 16
                pause(POLL / 2 if near else 4 * POLL)
        finally:
            with schedule.lock:
                schedule.waiters.pop(self.slot, None)

    def _blocks_loop(self, waiter: Waiter, pump: LoopPump) -> bool:
        """Whether to stop waiting, because this blocking call holds up the tasks of its loop."""
        schedule = self.pacer.schedule
        head = schedule.head
        ahead = schedule.waiters.get(head) if head is not None and head is not self.slot else None
        if not schedule.threaded or (ahead is not None and ahead.clock is pump.clock):
            return True
        return monotonic() - waiter.since > _MAX_LOOP_BLOCK

    async def await_(self) -> None:
        schedule, pump = self.pacer.schedule, self.pacer.current_pump()
        if pump is None:  # Not asyncio.
            self.pacer.go(Waiter(current_lane(), self.slot))
            return
        woken: asyncio.Future[None] = pump.clock.loop.create_future()
        waiter = Waiter(
            current_lane(), self.slot, self.in_flight, pump.clock, lambda: _resolve(woken)
        )
        with schedule.lock:
            ready = schedule.may_go(waiter)
            if not ready:
                schedule.waiters[self.slot] = waiter
                pump.park(waiter)
        try:
            if not ready:
                await woken
            self.pacer.go(waiter)
        finally:
            with schedule.lock:
                pump.forget(waiter)


@dataclass(slots=True)
class WaitUntil:
    """A wait that has no recorded event. It lasts until `is_over()`, or until it is cancelled."""

    schedule: Schedule
    is_over: Callable[[], bool]

    def wait(self) -> None:
        self._count(1)
        try:
            while not self.is_over():
                pause(5 * POLL)
        finally:
            self._count(-1)

    async def await_(self) -> None:
        loop = running_loop()
        if loop is None:
            return
        woken: asyncio.Future[None] = loop.create_future()

        def poll() -> None:
            if woken.done() or self.is_over():
                _resolve(woken)
            else:
                loop.call_later(5 * POLL, poll)

        self._count(1)
        try:
            loop.call_soon(poll, context=unhooked_context())
            await woken
        finally:
            self._count(-1)

    def _count(self, change: int) -> None:
        with self.schedule.lock:
            self.schedule.awaiting_cancel += change


class Delay(WaitUntil):
    """The wait for an answer that a fault delays. Meanwhile no timeout is postponed."""

    @classmethod
    def until(cls, schedule: Schedule, due: float) -> Delay:
        return cls(schedule, lambda: schedule.abandoned or monotonic() >= due)

    def _count(self, change: int) -> None:
        with self.schedule.lock:
            self.schedule.delayed += change
            self.schedule.last_event_time = monotonic()


def _resolve(future: asyncio.Future[None]) -> None:
    if not future.done():
        future.set_result(None)
