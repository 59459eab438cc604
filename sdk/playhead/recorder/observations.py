"""Holds a node's events besides calls: notes, checks, files, output, entropy, timers and jobs."""

from __future__ import annotations

from asyncio import AbstractEventLoop
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from playhead.boundary.lanes import Lane
from playhead.boundary.warning_log import warn_once
from playhead.envelope.files import FileState
from playhead.envelope.node import WOKE, Draws, Mark, Moment
from playhead.envelope.remarks import Remark
from playhead.envelope.values import Json
from playhead.recorder.event_clock import EventClock
from playhead.recorder.printed_text import Piece
from playhead_exporter.errors import PlayheadError

MAX_DRAWS = 100_000
"""The most clock and random values in one node. Each function may use a tenth of them."""
MAX_MOMENTS = 100_000
MAX_REMARKS = 100_000

# An open node is written again as its observations grow, so that a killed run still replays. Each
# write repeats the values before, so this stops while that is cheap.
_REWRITTEN_UP_TO = 1_000

NoteMoment = Callable[..., None]


class Observations:
    """The events of one open node. Use it under the run's lock."""

    def __init__(self) -> None:
        self.closed = False
        self._draws: dict[tuple[str, str, str, str], list[Json]] = {}
        self._moments: list[Moment] = []
        self._count = 0
        self.remarks: list[Remark] = []
        self.files: dict[tuple[str, int, bool], FileState] = {}
        self.variables: dict[str, str | None] = {}
        self.printed: list[Piece] = []

    def draw(self, source: str, function: str, owner: str, lane: str, value: Json) -> bool:
        """Add a clock or random value. Return whether to journal the open node again."""
        key = source, function, owner, lane
        if self._count >= MAX_DRAWS or len(self._draws.get(key, ())) >= MAX_DRAWS // 10:
            warn_once(f"{function} reads {source} so often that its later values are not recorded")
            return False
        self._draws.setdefault(key, []).append(value)
        self._count += 1
        return self._count <= _REWRITTEN_UP_TO

    def remark(self, remark: Remark) -> bool:
        """Add a note or a check. Return whether to journal the open node again."""
        if len(self.remarks) >= MAX_REMARKS:
            raise PlayheadError(f"a node has more than {MAX_REMARKS:,} notes and checks")
        self.remarks.append(remark)
        return len(self.remarks) <= _REWRITTEN_UP_TO

    def moment(self, kind: Any, owner: str, lane: str, site: str, delay: float, mark: Mark) -> None:
        if len(self._moments) < MAX_MOMENTS:
            self._moments.append(Moment(kind, owner, lane, site, round(delay, 6), mark))

    def so_far(self) -> tuple[tuple[Moment, ...], tuple[Draws, ...]]:
        draws = tuple(Draws(*key, tuple(read)) for key, read in self._draws.items())
        return tuple(self._moments), draws

    def close(self) -> tuple[tuple[Moment, ...], tuple[Draws, ...]]:
        everything = self.so_far()
        self.closed, self._draws, self._moments = True, {}, []
        return everything


@dataclass(slots=True)
class RecordedTimer:
    """A `Timer` while recording: it runs on the real clock, and is noted if it fires."""

    note: NoteMoment
    lane: Lane
    site: str
    delay: float
    clock: EventClock
    _places: int = 0
    paced = False

    def poll(self) -> bool:
        raise NotImplementedError("only a paced timer is polled")

    def arm(
        self, loop: AbstractEventLoop, fire: Callable[[], None], cancelled: Callable[[], bool]
    ) -> None:
        raise NotImplementedError("only a paced timer is armed")

    def fired(self) -> None:
        self.note("timer", self.lane, self.site, self.delay)
        self._places = self.clock.places

    def woke(self) -> None:
        if self.clock.places != self._places:
            self.note("point", self.lane, self.site + WOKE)

    def drop(self) -> None:
        pass


@dataclass(slots=True, eq=False)
class RecordedJob:
    """A `ThreadJob` while recording: a function that was handed to another thread.

    Its start and end are recorded if it is the application's; a library's job has only its end
    recorded, and only if it made calls, since such jobs differ from one run to the next.
    """

    note: NoteMoment
    lane: Lane
    application: bool
    running: set[RecordedJob]
    on_end: Callable[[Lane], None] | None = None

    def enter(self) -> None:
        if self.application:
            self.note("enter", self.lane)

    def leave(self) -> None:
        pass

    def exit(self) -> None:
        self.running.discard(self)
        if self.application or self.lane.made_nodes:
            self.note("exit", self.lane)
        if self.on_end is not None:
            self.on_end(self.lane)

    def done(self) -> None:
        self.running.discard(self)  # It may have been cancelled before it began.
        if self.on_end is not None:
            self.on_end(self.lane)

    def outlives_run(self) -> None:
        self.note("left", self.lane)
