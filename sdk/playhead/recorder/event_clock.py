"""Numbers the events of a run, so that a replay can repeat their order."""

from __future__ import annotations

import contextvars
from asyncio import AbstractEventLoop

from playhead.boundary.lanes import running_loop
from playhead.boundary.real_time import monotonic_ns
from playhead.envelope.node import Mark

MAX_TURNS = 20
"""The most event loop iterations ("turns") that are counted between two events."""


class EventClock:
    """Counts the events of one run. Call `stamp` under the run's lock."""

    def __init__(self, *, counts_turns: bool = True) -> None:
        self.concurrent = False
        """Whether the run has started a task or thread. Only then are loop iterations counted."""
        self.counts_turns = counts_turns
        """False while the run may yet be discarded, since counting keeps the loop busy."""
        self._began = monotonic_ns()
        self.places = 0
        """The number of events so far, which is also the next event's position."""
        self._turns = 0

    def stamp(self) -> Mark:
        """Count one more event, and return its position and time."""
        fields = self.places, (monotonic_ns() - self._began) // 1000, self._turns
        mark = tuple.__new__(Mark, fields)  # It takes a third of the time of `Mark()`.
        self.places += 1
        self._turns = 0
        if self.concurrent and self.counts_turns and (loop := running_loop()) is not None:
            # Scheduled now, the counter runs just before each callback that this event triggers.
            loop.call_soon(self._count, loop, self.places, context=contextvars.Context())
        return mark

    def _count(self, loop: AbstractEventLoop, places: int) -> None:
        if places == self.places:
            self._turns += 1
            if self._turns < MAX_TURNS:
                loop.call_soon(self._count, loop, places)
