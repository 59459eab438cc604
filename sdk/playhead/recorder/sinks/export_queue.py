"""One process's queue of nodes for a backend, and the thread that empties it."""

from __future__ import annotations

import asyncio
import contextlib
import queue
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Protocol

from opentelemetry import context

from playhead.boundary.lanes import running_loop
from playhead.boundary.real_time import monotonic
from playhead.boundary.scope import NOTHING, current, inside
from playhead.boundary.warnings import logger
from playhead.envelope.node import Node
from playhead.recorder.lock import process_lock
from playhead.recorder.sinks.worker import ParkedThread
from playhead_exporter.client.batcher import Forms

_GATHER_SECONDS = 0.2
_IDLE_SECONDS = 2.0
_LATE_SECONDS = 30.0
_MAX_QUEUED_BYTES = 128 << 20
_BYTES_PER_NODE = 2_000
_LOAD_NODES, _LOAD_BYTES = 512, 2 << 20
_POLL_SECONDS = 0.005
_PROMPT_SECONDS = 0.25
_FAILURES_WORTH_WAITING = 3

Lose = Callable[[int, str, str], None]
"""Takes how many spans are lost (0: only the content of one), why, and a detail."""


class Carrier(Protocol):
    trouble: str

    @property
    def pending(self) -> int: ...

    def load(self, spans: Iterable[Forms]) -> None: ...

    def attempt(self, timeout: float) -> float: ...


@dataclass(frozen=True)
class Destination:
    name: str
    carrier: Callable[[Lose], Carrier]
    forms: Callable[[str, Node], Forms]
    timeout: float = 0.0


class Outbox:
    """`add` may be called from a finalizer, at any point. It never waits for the backend."""

    def __init__(self, destination: Destination) -> None:
        self._destination = destination
        self._carrier = destination.carrier(self._lose)
        self._lock = process_lock()
        self._sending = threading.Lock()
        self._urgent: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._thread = ParkedThread(self._work, _GATHER_SECONDS)
        self._nodes: deque[tuple[str, Node, int]] = deque()
        self._late: dict[str, tuple[str, Node, int, float]] = {}
        self._sent_open: set[str] = set()
        self._bytes = self._queued = self._loaded = self._settled = 0
        self._failures = self._in_a_row = self._lost = 0
        self._told: set[str] = set()
        self._stuck = self.slow = False

    def add(self, run_id: str, node: Node, size: int) -> None:
        """A backend cannot replace a span, so a node that has not ended waits for its end."""
        size += _BYTES_PER_NODE
        with self._lock:
            if node.id in self._sent_open:
                if node.state != "open":
                    self._sent_open.discard(node.id)
                return
            if held := self._late.pop(node.id, None):
                self._bytes -= held[2]
            if self._bytes and self._bytes + size > _MAX_QUEUED_BYTES:
                self._lose(1, "the queue for it was full", self._carrier.trouble)
                return
            self._bytes += size
            if node.state == "open":
                self._late[node.id] = run_id, node, size, monotonic() + _LATE_SECONDS
            else:
                self._nodes.append((run_id, node, size))
                self._queued += 1
            self._thread.keep_running()

    def release(self, due_by: float = float("inf")) -> None:
        """Stop waiting for nodes to end, and queue them as they stand."""
        with self._lock:
            for id, (run_id, node, size, due) in list(self._late.items()):
                if due <= due_by and id in self._late:
                    del self._late[id]
                    self._sent_open.add(id)
                    self._nodes.append((run_id, node, size))
                    self._queued += 1

    def pauses(self, timeout: float, patience: float, *, last: bool = False) -> Iterator[float]:
        """How long to sleep, again and again, until what is queued now has been dealt with.

        It gives up after `patience` without progress. It adds up its pauses and reads no clock,
        which a test of the application may have frozen.
        """
        target, settled, failures, stalled = self._queued, self._settled, self._failures, 0.0
        if settled >= target:
            return
        if self._stuck and not last:
            patience = _PROMPT_SECONDS
        with self._lock:
            self._thread.keep_running()
        self._urgent.put(None)
        while self._settled < target and timeout > 0:
            if self._settled > settled:
                settled, failures, stalled = self._settled, self._failures, 0.0
            if stalled >= patience or self._failures - failures >= _FAILURES_WORTH_WAITING:
                break
            pause = _POLL_SECONDS
            if not self._thread.running:  # The interpreter is shutting down, or out of threads.
                began = monotonic()
                pause = min(self._step(min(patience, self._destination.timeout)), _PROMPT_SECONDS)
                stalled, timeout = stalled + monotonic() - began, timeout - (monotonic() - began)
            yield pause
            stalled, timeout = stalled + pause, timeout - pause
        self._stuck = self._settled < target
        self.slow |= self._stuck

    def report(self) -> None:
        """Say what was lost in all, as the process ends."""
        unsent, trouble = self._queued - self._settled, self._carrier.trouble or "no answer in time"
        if lost := self._lost + unsent:
            logger.warning(
                "playhead: %s did not reach %s%s. The log is not affected.",
                "1 span" if lost == 1 else f"{lost:,} spans",
                self._destination.name,
                f" ({trouble})" if unsent else "",
            )
        self._lost = -unsent

    def _lose(self, count: int, why: str, detail: str) -> None:
        with self._lock:
            self._lost += count
        what = "are lost on the way to" if count else "go without their content to"
        self._tell(f"spans {what} {self._destination.name}, because {why}", detail)

    def _tell(self, problem: str, detail: str) -> None:
        if problem not in self._told:
            self._told.add(problem)
            detail = detail and f" ({detail})"
            logger.warning("playhead: %s%s. The log is not affected.", problem, detail)

    def _work(self, parked: threading.Lock) -> None:
        current.set(NOTHING)
        context.attach(context.set_value(context._SUPPRESS_INSTRUMENTATION_KEY, True))
        parked.release()
        pause, idle = _GATHER_SECONDS, 0.0
        while True:
            with contextlib.suppress(queue.Empty):
                self._urgent.get(timeout=pause)
                while True:
                    self._urgent.get_nowait()
            self.release(monotonic())
            with self._lock:
                idle = 0.0 if self._late or self._settled < self._queued else idle + pause
                if idle >= _IDLE_SECONDS:
                    self._thread.running = False
                    return
            pause, target = 0.0, self._queued
            while not pause and self._settled < target:
                pause = self._step(self._destination.timeout)
            pause = pause or _GATHER_SECONDS

    def _step(self, timeout: float) -> float:
        """Make one attempt. Gives the seconds to wait before the next, if it failed."""
        with self._sending, inside(NOTHING):
            if not self._carrier.pending:
                self._carrier.load(self._take())
            began = monotonic()
            pause = self._carrier.attempt(timeout) if self._carrier.pending else 0.0
            self.slow = bool(pause) or monotonic() - began > _PROMPT_SECONDS
            self._in_a_row = self._in_a_row + 1 if pause else 0
            if self._in_a_row > _FAILURES_WORTH_WAITING:
                self._tell(f"spans are waiting for {self._destination.name}", self._carrier.trouble)
            self._stuck &= bool(pause)
            self._failures += bool(pause)
            self._settled = self._loaded - self._carrier.pending
            return pause

    def _take(self) -> list[Forms]:
        taken: list[tuple[str, Node]] = []
        with self._lock:
            floor = self._bytes - _LOAD_BYTES
            while self._nodes and len(taken) < _LOAD_NODES and self._bytes > floor:
                run_id, node, size = self._nodes.popleft()
                taken.append((run_id, node))
                self._bytes -= size
        self._loaded += len(taken)
        return [self._destination.forms(*each) for each in taken]


@dataclass(frozen=True)
class Wait:
    """Sleeps through an outbox's `pauses`, in a thread or in a task."""

    pauses: Iterator[float]

    def wait(self) -> None:
        (never := threading.Lock()).acquire()  # The application's tests may replace `time.sleep`.
        for pause in self.pauses:
            never.acquire(timeout=pause)

    async def await_(self) -> None:
        if (loop := running_loop()) is None:  # Not asyncio.
            next(self.pauses, None)
            return
        for pause in self.pauses:
            over = asyncio.Event()
            with inside(NOTHING):  # This timer is no part of a run.
                loop.call_later(pause, over.set)
            await over.wait()
