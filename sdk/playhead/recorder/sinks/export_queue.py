"""One process's queue of nodes for a backend, and the thread that empties it."""

from __future__ import annotations

import asyncio
import contextlib
import queue
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Protocol

from opentelemetry import context

from playhead.boundary.lanes import running_loop
from playhead.boundary.real_time import monotonic
from playhead.boundary.scope import NULL_SCOPE, current, inside
from playhead.boundary.warning_log import logger
from playhead.envelope.node import Node
from playhead.recorder.lock import process_lock
from playhead.recorder.sinks.worker import WorkerThread
from playhead_exporter.client.batcher import OnLoss, SpanForms

_BATCH_SECONDS = 0.2
_IDLE_SECONDS = 2.0
_OPEN_NODE_SECONDS = 30.0
_MAX_QUEUED_BYTES = 128 << 20
_BYTES_PER_NODE = 2_000
_LOAD_NODES, _LOAD_BYTES = 512, 2 << 20
_POLL_SECONDS = 0.005
# A backend that takes longer than this over a request counts as slow.
_SLOW_SECONDS = 0.25
_MAX_FAILURES = 3
_MAX_BACKEND_WARNINGS = 5


class SpanSender(Protocol):
    """Delivers spans to one kind of backend, without ever sleeping."""

    last_error: str
    """Why the request that is being retried failed, or ""."""
    last_warning: str
    """The backend's warning, if any, about the last request of which it accepted every span."""
    throttled: bool
    """Whether the backend itself asked for the delay that `attempt` last returned."""

    @property
    def pending(self) -> int:
        """The number of spans given to `load` that are neither delivered nor dropped yet."""

    def load(self, spans: Iterable[SpanForms]) -> None: ...

    def attempt(self, timeout: float) -> float:
        """Try once to deliver some spans. Return the seconds to wait before a retry, or 0."""


@dataclass(frozen=True)
class Destination:
    """A backend: its name in warnings, how to reach it, and how to turn a node into a span."""

    name: str
    make_sender: Callable[[OnLoss], SpanSender]
    forms: Callable[[str, Node], SpanForms]
    timeout: float = 0.0


class ExportQueue:
    """Holds nodes until a background thread has sent them, and warns of those that are lost.

    `add` never waits for the backend, and may be called from a finalizer, at any point.
    """

    def __init__(self, destination: Destination) -> None:
        self._destination = destination
        self._sender = destination.make_sender(self._on_loss)
        self._lock = process_lock()
        self._sending = threading.Lock()
        self._wake_ups: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._thread = WorkerThread(self._work, _BATCH_SECONDS)
        self._nodes: deque[tuple[str, Node, int]] = deque()
        self._open: dict[str, tuple[str, Node, int, float]] = {}
        self._sent_open: set[str] = set()
        # Running totals of nodes: queued, handed to the sender, and delivered or dropped.
        self._queued = self._loaded = self._settled = 0
        self._bytes = self._failures = self._failures_in_a_row = self._lost = 0
        self._warned: defaultdict[str, set[str]] = defaultdict(set)
        self._stuck = self.slow = False

    def add(self, run_id: str, node: Node, size: int) -> None:
        """Queue a node. An open one is held back in case it ends, since it is sent only once."""
        size += _BYTES_PER_NODE
        with self._lock:
            if node.id in self._sent_open:
                if node.state != "open":
                    self._sent_open.discard(node.id)
                return
            if held := self._open.pop(node.id, None):
                self._bytes -= held[2]
            if self._bytes and self._bytes + size > _MAX_QUEUED_BYTES:
                self._on_loss(1, "the queue for it was full", self._sender.last_error)
                return
            self._bytes += size
            if node.state == "open":
                self._open[node.id] = run_id, node, size, monotonic() + _OPEN_NODE_SECONDS
            else:
                self._nodes.append((run_id, node, size))
                self._queued += 1
            self._thread.keep_running()

    def queue_open_nodes(self, due_by: float = float("inf")) -> None:
        """Queue, unfinished, the held-back open nodes that are due by monotonic time `due_by`."""
        with self._lock:
            for id, (run_id, node, size, due) in list(self._open.items()):
                if due <= due_by and id in self._open:
                    del self._open[id]
                    self._sent_open.add(id)
                    self._nodes.append((run_id, node, size))
                    self._queued += 1

    def drain(
        self, timeout: float, stall_timeout: float, *, at_exit: bool = False
    ) -> Iterator[float]:
        """Yield seconds for the caller to sleep, until all that is queued now is sent or dropped.

        It gives up after `timeout`, after `stall_timeout` without progress, or after three failed
        requests. If the last drain gave up, it gives up sooner, except `at_exit`. It measures time
        by adding up its pauses, since a test of the application may have frozen the clock.
        """
        target, settled, failures, stalled = self._queued, self._settled, self._failures, 0.0
        if settled >= target:
            return
        if self._stuck and not at_exit:
            stall_timeout = _SLOW_SECONDS
        with self._lock:
            self._thread.keep_running()
        self._wake_ups.put(None)
        while self._settled < target and timeout > 0:
            if self._settled > settled:
                settled, failures, stalled = self._settled, self._failures, 0.0
            if stalled >= stall_timeout or self._failures - failures >= _MAX_FAILURES:
                break
            pause = _POLL_SECONDS
            if not self._thread.running:  # The interpreter is shutting down, or out of threads.
                began = monotonic()
                pause = self._send_once(min(stall_timeout, self._destination.timeout))
                stalled, timeout = stalled + monotonic() - began, timeout - (monotonic() - began)
                if not self._sender.throttled:
                    pause = min(pause, _SLOW_SECONDS)
                elif pause > min(timeout, stall_timeout - stalled):
                    break
            yield pause
            stalled, timeout = stalled + pause, timeout - pause
        self._stuck = self._settled < target
        self.slow |= self._stuck

    def report(self) -> None:
        """Warn of how many spans never reached the backend. Call this as the process ends."""
        unsent, why = self._queued - self._settled, self._sender.last_error or "no answer in time"
        if lost := self._lost + unsent:
            logger.warning(
                "playhead: %s did not reach %s%s. The log is not affected.",
                "1 span" if lost == 1 else f"{lost:,} spans",
                self._destination.name,
                f" ({why})" if unsent else "",
            )
        self._lost = -unsent

    def _on_loss(self, count: int, why: str, detail: str) -> None:
        with self._lock:
            self._lost += count
        what = "are lost on the way to" if count else "go without their content to"
        self._warn(f"spans {what} {self._destination.name}, because {why}", detail)

    def _warn(self, problem: str, detail: str, limit: int = 1) -> None:
        """Warn of a problem, at most `limit` times, and each time with a different detail."""
        if detail not in (logged := self._warned[problem]) and len(logged) < limit:
            logged.add(detail)
            detail = detail and f" ({detail})"
            logger.warning("playhead: %s%s. The log is not affected.", problem, detail)

    def _work(self, parked: threading.Lock) -> None:
        current.set(NULL_SCOPE)
        context.attach(context.set_value(context._SUPPRESS_INSTRUMENTATION_KEY, True))
        parked.release()
        pause, idle = _BATCH_SECONDS, 0.0
        while True:
            if self._sender.throttled:  # Not even a flush cuts short the backend's own delay.
                _sleep(pause)
                pause = 0.0
            with contextlib.suppress(queue.Empty):
                self._wake_ups.get(timeout=pause)
                while True:
                    self._wake_ups.get_nowait()
            self.queue_open_nodes(monotonic())
            with self._lock:
                idle = 0.0 if self._open or self._settled < self._queued else idle + pause
                if idle >= _IDLE_SECONDS:
                    self._thread.running = False
                    return
            pause, target = 0.0, self._queued
            while not pause and self._settled < target:
                pause = self._send_once(self._destination.timeout)
            pause = pause or _BATCH_SECONDS

    def _send_once(self, timeout: float) -> float:
        """Make one attempt. Return the seconds to wait before the next if it failed, else 0."""
        with self._sending, inside(NULL_SCOPE):
            if not self._sender.pending:
                self._sender.load(self._take())
            began = monotonic()
            pause = self._sender.attempt(timeout) if self._sender.pending else 0.0
            self.slow = bool(pause) or monotonic() - began > _SLOW_SECONDS
            self._failures_in_a_row = self._failures_in_a_row + 1 if pause else 0
            if self._failures_in_a_row > _MAX_FAILURES:
                self._warn(
                    f"spans are waiting for {self._destination.name}", self._sender.last_error
                )
            if warning := self._sender.last_warning:
                problem = f"{self._destination.name} accepted spans with a warning"
                self._warn(problem, warning, _MAX_BACKEND_WARNINGS)
            self._stuck &= bool(pause)
            self._failures += bool(pause)
            self._settled = self._loaded - self._sender.pending
            return pause

    def _take(self) -> list[SpanForms]:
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
class DrainWait:
    """Sleeps through the pauses of `ExportQueue.drain`, in a thread or in an asyncio task."""

    pauses: Iterator[float]

    def wait(self) -> None:
        for pause in self.pauses:
            _sleep(pause)

    async def await_(self) -> None:
        if (loop := running_loop()) is None:  # Not asyncio.
            next(self.pauses, None)
            return
        for pause in self.pauses:
            over = asyncio.Event()
            with inside(NULL_SCOPE):  # This timer is no part of a run.
                loop.call_later(pause, over.set)
            await over.wait()


def _sleep(seconds: float) -> None:
    (never := threading.Lock()).acquire()  # The application's tests may replace `time.sleep`.
    never.acquire(timeout=seconds)
