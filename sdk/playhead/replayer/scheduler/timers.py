"""Keeps sleeps, timeouts, thread jobs and sync points in their recorded order.

A timer that fired in the recording fires at its recorded position. Its delay is skipped only for a
retry's back-off after a stub failed, or while a stub's caller waits; other sleeps take real time. A
timeout that did not fire in the recording is postponed while the replay's overhead is the cause.
"""

from __future__ import annotations

from asyncio import AbstractEventLoop
from collections.abc import Callable

from playhead.boundary.lanes import Lane
from playhead.boundary.real_time import monotonic
from playhead.boundary.scope import ThreadJob, Timer, Waitable
from playhead.replayer.scheduler.schedule import GRACE, Waiter
from playhead.replayer.scheduler.slots import MomentKey
from playhead.replayer.scheduler.waits import POLL, Pacer, pause, unhooked_context, withdraw

_MAX_DEFERRAL = 2.0


class PacedTimer:
    """A `Timer` that fires in its recorded order. It wraps `inner`, which records it.

    `others_live` says whether a live call is running elsewhere, in which case no delay is skipped.
    `check` raises `Unwind` when a failed replay interrupts the program's waits.
    """

    paced = True

    def __init__(
        self,
        pacer: Pacer,
        inner: Timer,
        key: MomentKey,
        lane: Lane,
        delay: float,
        *,
        sleep: bool,
        others_live: Callable[[], bool],
        check: Callable[[], None],
    ) -> None:
        self._pacer, self._schedule, self._inner = pacer, pacer.schedule, inner
        self._sleep, self._others_live, self._check = sleep, others_live, check
        self._lane, self._site = lane, key[3].partition("#")[0]
        self._backoff = lane.backoff in ("", self._site)
        self._waiter = waiter = Waiter(lane, key=key, due=monotonic() + delay)
        waiter.early = self._may_fire_early
        # The back-off after a fault has no recorded place, even if the next one at its site has.
        self._skips_delay = (
            self._schedule.has_injections and sleep and self._backoff and not others_live()
        )
        with self._schedule.lock:
            expected = self._schedule.next_slot(key) is not None
            self._recorded = expected and delay != float("inf") and not self._skips_delay
            if self._recorded:
                self._schedule.timers[key] = waiter

    def _may_fire_early(self) -> bool:
        return (self._backoff or self._schedule.stub_in_flight) and not self._others_live()

    def poll(self) -> bool:
        self._check()
        pump = self._pacer.current_pump()
        with self._schedule.lock:
            if not self._recorded:
                return self._unrecorded_is_due(blocking_loop=pump is not None)
            self._waiter.clock = pump.clock if pump else None
            if self._schedule.may_go(self._waiter):
                return True
            # On a loop's thread, the events before it may be unable to happen meanwhile.
            return pump is not None and monotonic() >= self._waiter.due

    def _unrecorded_is_due(self, blocking_loop: bool = False) -> bool:
        overdue = monotonic() - self._waiter.due
        if overdue < 0:
            return self._skips_delay
        if self._sleep or blocking_loop or overdue > _MAX_DEFERRAL:
            return True
        return self._others_live() or not self._schedule.should_defer_timeout()

    def arm(
        self, loop: AbstractEventLoop, fire: Callable[[], None], cancelled: Callable[[], bool]
    ) -> None:
        # Not closures: thousands may wait at once, and the garbage collector visits every cell.
        waiter, self._loop, self._fire, self._cancelled = self._waiter, loop, fire, cancelled
        if not self._recorded:
            delay = 0 if self._skips_delay else waiter.due - monotonic()
            unhooked_context().run(loop.call_later, delay, self._poll_unrecorded)
            return
        pump = self._pacer.pump_for(loop)
        with self._schedule.lock:
            waiter.clock, waiter.wake, waiter.cancelled = pump.clock, self._wake, cancelled
            pump.park(waiter)

    @property
    def _is_waking(self) -> bool:
        """Whether the scheduled event is the task resuming, and not the timer firing."""
        return self._waiter.slot is not None and self._waiter.slot.is_waking

    def _wake(self) -> None:
        if self._is_waking:
            self._run()
        else:
            self._loop.call_soon(self._run)

    def _poll_unrecorded(self) -> None:
        with self._schedule.lock:
            due = self._cancelled() or self._unrecorded_is_due()
        if due:
            self._run()
        else:
            self._loop.call_later(max(self._waiter.due - monotonic(), POLL), self._poll_unrecorded)

    def _run(self) -> None:
        if self._cancelled():
            self.drop()
        else:
            self._fire()

    def fired(self) -> None:
        with self._schedule.lock:
            if self._waiter.slot is None and self._recorded and self._waiter.key:
                # It fired out of order. Take its slot, so that no other event waits for it.
                self._waiter.slot = self._schedule.next_slot(self._waiter.key)
        if self._recorded and not self._is_waking:
            self._pacer.go(self._waiter)
        self._lane.skew += max(self._waiter.due - monotonic(), 0)
        if self._lane.backoff is not None and self._sleep:
            self._lane.backoff = self._site if self._backoff else None
        self._inner.fired()

    def woke(self) -> None:
        if self._is_waking:
            self._pacer.go(self._waiter)
        self._inner.woke()

    def drop(self) -> None:
        with self._schedule.lock:
            self._schedule.cancel(self._waiter)
            withdraw(self._schedule, self._waiter)


class PacedJob:
    """A `ThreadJob` that starts and ends in its recorded order. It wraps `inner`, which records it.

    A job that outlived the recorded run must do so again, and waits for `run_end`.
    """

    def __init__(
        self, pacer: Pacer, inner: ThreadJob, node_id: str, lane: Lane, run_end: Waitable | None
    ) -> None:
        self._pacer, self._inner, self._run_end = pacer, inner, run_end
        self._where, self._lane = (node_id, lane.path, ""), lane
        self._leaving: Waiter | None = None

    def enter(self) -> None:
        self._pacer.schedule.jobs[self._where[:2]] = self._lane
        if turn := self._pacer.turn_for(("enter", *self._where)):
            turn.wait()
        self._inner.enter()

    def leave(self) -> None:
        # The next event waits until this job's result can be seen.
        if turn := self._pacer.turn_for(("exit", *self._where)):
            self._leaving = turn.wait_until_next()
        elif self._run_end is not None:
            self._run_end.wait()

    def exit(self) -> None:
        self._pacer.schedule.jobs.pop(self._where[:2], None)
        self._inner.exit()

    def done(self) -> None:
        if self._leaving is not None:
            self._pacer.go(self._leaving)


def paced_point(
    pacer: Pacer, inner: Callable[[], None], key: MomentKey, *, yields: bool
) -> Callable[[], None]:
    """Wait for a sync point's turn. Returns the callback to call when the operation happens."""
    schedule = pacer.schedule
    if (turn := pacer.turn_for(key)) is not None:
        waiter = turn.wait_until_next()

        def happen() -> None:
            pacer.go(waiter)
            inner()

        return happen
    # A worker that got nothing more in the recording must not take another's job. One that
    # timed out there has a timer to wait for instead.
    began = monotonic()
    while yields and schedule.idle_seconds(began) < GRACE:
        with schedule.lock:
            if not schedule.others_expect(key):
                break
        pause(5 * POLL)
    return inner
