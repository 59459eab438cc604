"""Tracks the tasks and threads that a request has started, since its run waits for them."""

from __future__ import annotations

import asyncio
import contextvars
from collections.abc import Callable
from typing import Any

from playhead.boundary import callers
from playhead.boundary.lanes import Lane, current_lane
from playhead.recorder.lock import process_lock


class Background:
    """The unfinished tasks and thread jobs that the application's own code has started.

    A library's are left out: a pool's workers start in some request, and never end.
    """

    def __init__(self) -> None:
        self.lanes: set[Lane] = set()
        self.departed: set[Lane] = set()
        """The lanes that have turned out to work for other requests, and so left the run."""
        self._then: Callable[[], object] | None = None

    def has_caller_departed(self) -> bool:
        lane = current_lane() if self.departed else None
        while lane is not None and lane not in self.departed:
            lane = lane.parent
        return lane is not None

    @property
    def is_awaited(self) -> bool:
        return self._then is not None

    def add(self, lane: Lane) -> bool:
        """Track a lane that is being started, if it is the application's. Return whether it is."""
        if not callers.is_started_by_the_application():
            return False
        self.lanes.add(lane)
        return True

    def add_task(self, lane: Lane, task: asyncio.Task[Any]) -> None:
        if not task.done() and self.add(lane):
            task.add_done_callback(lambda _: self.discard(lane), context=contextvars.Context())

    def discard(self, lane: Lane) -> None:
        self.lanes.discard(lane)
        if not self.lanes:
            self.stop_waiting()

    def then(self, callback: Callable[[], object]) -> None:
        """Call `callback` once, as soon as nothing is left or `stop_waiting` is called."""
        self._then = callback
        if not self.lanes:
            self.stop_waiting()

    def stop_waiting(self) -> None:
        with process_lock():
            callback, self._then = self._then, None
        if callback is not None:
            callback()
