"""Gets a program out of a replay that has failed.

A divergence unwinds only the thread or task that met it. Others may be left waiting for that one
for ever, as the caller of `queue.join()` waits for a worker.
"""

from __future__ import annotations

import _thread
import asyncio
import contextlib
import threading
from typing import Any

from playhead.boundary import lanes
from playhead.boundary.lanes import Lane, running_task

_GRACE = 1.0


class Rescue:
    def __init__(self, block_lane: Lane) -> None:
        self.lanes = [block_lane]
        self.under_way = False
        """Whether the timer hooks should break waits off."""
        self._block_task = running_task()
        self._block_cancellations = 0
        self._stopped = False
        self._running = threading.Lock()
        self._running.acquire()

    def start(self) -> None:
        with contextlib.suppress(RuntimeError):  # The interpreter is shutting down.
            _thread.start_new_thread(self._watch, ())

    def stop(self) -> None:
        if self._stopped:
            return
        self._stopped, self.under_way = True, False
        self._running.release()
        for _ in range(self._block_cancellations):
            assert self._block_task is not None
            self._block_task.uncancel()

    def _watch(self) -> None:
        while not self._running.acquire(timeout=_GRACE):
            self.under_way = not self._stopped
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
