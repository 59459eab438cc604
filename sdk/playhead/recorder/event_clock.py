"""Numbers the events of a run, so that a replay can repeat their order."""

from __future__ import annotations

import contextvars
from asyncio import AbstractEventLoop

from playhead.boundary.lanes import running_loop
from playhead.boundary.real_time import monotonic_ns
from playhead.envelope.node import Mark

MAX_TURNS = 20
"""Iterations of the event loop after an event are counted only up to this many."""


class EventClock:
    """Counts the events of one run. Call `stamp` under the run's lock."""

    def __init__(self) -> None:
        self.concurrent = False
        """Until a run starts a task or a thread, there is no race, and turns are not counted."""
        self._began = monotonic_ns()
        self.places = 0
        """How many events there have been."""
        self._turns = 0

    def stamp(self) -> Mark:
        """Count one more event, and return its position and time."""
        mark = Mark(self.places, (monotonic_ns() - self._began) // 1000, self._turns)
        self.places += 1
        self._turns = 0
        if self.concurrent and (loop := running_loop()) is not None:
            # Queued now, the count runs just ahead of each step that this event sets off.
            loop.call_soon(self._count, loop, self.places, context=contextvars.Context())
        return mark

    def _count(self, loop: AbstractEventLoop, places: int) -> None:
        if places == self.places:
            self._turns += 1
            if self._turns < MAX_TURNS:
                loop.call_soon(self._count, loop, places)
