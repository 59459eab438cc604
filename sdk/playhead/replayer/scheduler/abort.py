"""Unblocks the threads and tasks of a replay that has failed, so that the program can exit.

A divergence unwinds only the thread or task that met it. Others may be left waiting for that one
for ever, as the caller of `queue.join()` waits for a worker.
"""

from __future__ import annotations

import _thread
import asyncio
import contextlib
import signal
import threading
from typing import Any

from playhead.boundary import lanes
from playhead.boundary.lanes import Lane, running_loop, running_task
from playhead.boundary.real_time import monotonic
from playhead.boundary.scope import Unwind
from playhead.boundary.system import crash_reports
from playhead.replayer.scheduler.schedule import Schedule
from playhead.replayer.scheduler.waits import unhooked_context

_GRACE = 1.0
_QUIET_SECONDS = 0.05

_interrupting: set[Aborter] = set()


class Aborter:
    """Cancels a failed replay's tasks and interrupts its waits, from `start` until `stop`."""

    def __init__(self, block_lane: Lane) -> None:
        self.lanes = [block_lane]
        self.is_aborting = False
        """Whether the timer hooks should interrupt the program's waits."""
        self._block_task = running_task()
        self._block_cancellations = 0
        self._on_main_thread = _listen_for_interrupts()
        self._stopped = False
        self._running = threading.Lock()
        self._running.acquire()

    def start(self) -> None:
        with contextlib.suppress(RuntimeError):  # The interpreter is shutting down.
            _thread.start_new_thread(self._watch, ())

    def cancel_as_recorded(self, schedule: Schedule) -> None:
        """Cancel the current task at the point where the recorded run's caller cancelled it."""
        task = running_task()
        assert task is not None

        def poll() -> None:
            with schedule.lock:
                head, quiet = schedule.head, monotonic() - schedule.last_event_time > _QUIET_SECONDS
            if head is not None and head.role == "end" and head.node.state == "cancelled" and quiet:
                task.cancel()
            elif not (self._stopped or head is None):
                task.get_loop().call_later(_QUIET_SECONDS, poll)

        task.get_loop().call_soon(poll, context=unhooked_context())

    def stop(self) -> None:
        if self._stopped:
            return
        self._stopped, self.is_aborting = True, False
        _interrupting.discard(self)
        self._running.release()
        for _ in range(self._block_cancellations):
            assert self._block_task is not None
            self._block_task.uncancel()

    def _watch(self) -> None:
        while not self._running.acquire(timeout=_GRACE):
            crash_reports.filter_interpreter_hooks()
            if self.is_aborting and self._on_main_thread and not self._block_task:
                # Nothing gentler has worked, so it waits on a bare lock or in native code.
                _interrupting.add(self)
                signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGURG)
            self.is_aborting = not self._stopped
            for reference in lanes.tasks.keyrefs():
                task = reference()
                if task is not None and self._is_ours(lanes.tasks.get(task)):
                    with contextlib.suppress(RuntimeError):  # Its loop has closed.
                        task.get_loop().call_soon_threadsafe(self._cancel, task)

    def _is_ours(self, lane: Lane | None) -> bool:
        while lane is not None and lane not in self.lanes:
            lane = lane.parent
        return lane is not None

    def _cancel(self, task: asyncio.Task[Any]) -> None:
        if not self._stopped and task.cancel() and task is self._block_task:
            self._block_cancellations += 1


def _listen_for_interrupts() -> bool:
    """Install the SIGURG handler, and return whether that worked. A stray SIGURG is harmless."""
    if threading.current_thread() is not threading.main_thread():
        return False
    if signal.getsignal(signal.SIGURG) == signal.SIG_DFL:
        signal.signal(signal.SIGURG, _interrupt)
    return signal.getsignal(signal.SIGURG) is _interrupt


def _interrupt(*_: object) -> None:
    aborters = list(_interrupting)
    _interrupting.clear()
    if any(each.is_aborting for each in aborters) and running_loop() is None:
        raise Unwind
