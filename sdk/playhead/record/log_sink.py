"""Commits nodes to the signed log from a thread of its own."""

from __future__ import annotations

import asyncio
import contextlib
import os
import queue
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

from playhead.boundary.lanes import running_loop
from playhead.boundary.logged import warn_once
from playhead.boundary.real_time import monotonic, sleep, thread_time
from playhead.boundary.scope import NOTHING, current, inside
from playhead.envelope.node import Node
from playhead.record import tracer
from playhead.record.locking import process_lock
from playhead.record.parked_thread import ParkedThread
from playhead.record.sink import Sink, Unfinished
from playhead.record.spans import to_span
from playhead_exporter import SigningSpanExporter
from playhead_exporter.errors import PlayheadError
from playhead_exporter.log import Busy, Gap
from playhead_exporter.otlp.protobuf import encode_entry
from playhead_exporter.redact import Redactor

_GATHER_SECONDS = 0.1
_RETRY_SECONDS = 1.0
_MOST_TRIES = 5
_REST_PER_WORK = 10
_MOST_QUEUED_BYTES = 512 << 20
_BYTES_PER_NODE = 2_000
_MOST_GAPS = 10_000
_RUN_END_SECONDS = 5.0
_IDLE_SECONDS = 2.0
_STINT_SECONDS = 0.0002

T = TypeVar("T")


class LogSink(Sink):
    def __init__(self, exporter: SigningSpanExporter) -> None:
        self.exporter = exporter
        self._resource = _resource()
        self._writers: dict[int, _Writer] = {}

    @property
    def _writer(self) -> _Writer:
        # By process id, because fork hooks do not always run. A child has no writing thread, and
        # must leave its parent's queue alone.
        pid = os.getpid()
        return self._writers.get(pid) or self._writers.setdefault(
            pid, _Writer(self, _resource() if self._writers else self._resource)
        )

    def outer_span(self) -> tuple[str, str] | None:
        return tracer.outer_span()

    def opened(self, node: Unfinished) -> None:
        self._writer.opened(node)

    def add(self, run_id: str, node: Node, size: int) -> None:
        self._writer.add(run_id, node, size + _BYTES_PER_NODE)

    def gap(self, run_id: str, reason: str) -> None:
        self._writer.gap(run_id, reason)

    def durable(self) -> Commit:
        return Commit(self._writer, _RUN_END_SECONDS, is_flush=False)

    def commit(self, timeout: float) -> Commit:
        return Commit(self._writer, timeout, is_flush=True)


def _resource() -> dict[str, Any]:
    return dict(tracer.resource(Redactor()).attributes)


def _giving_way(items: Iterable[T]) -> Iterator[T]:
    """Let go of the interpreter's lock between items, or the program may wait 5 ms for it."""
    since = monotonic()
    for item in items:
        if monotonic() - since > _STINT_SECONDS:
            sleep(0)
            since = monotonic()
        yield item


@dataclass
class Commit:
    """A wait, for a bounded time, until all that has been queued is on disk."""

    writer: _Writer
    timeout: float
    is_flush: bool
    """The program asked for it, so it may block an event loop, and is told of what was lost."""
    succeeded: bool = False

    def wait(self) -> None:
        done = threading.Lock()
        done.acquire()
        self._request(done.release)
        if self.is_flush or running_loop() is None:
            self.writer.slow = not done.acquire(timeout=self._patience())

    async def await_(self) -> None:
        loop = running_loop()
        if loop is None:  # Not asyncio.
            self._request(lambda: None)
            return
        done: asyncio.Future[bool] = loop.create_future()

        def settle(in_time: bool) -> None:
            if not done.done():
                done.set_result(in_time)

        def wake() -> None:
            with contextlib.suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(settle, True)

        self._request(wake)
        with inside(NOTHING):
            timer = loop.call_later(self._patience(), settle, False)
        try:
            self.writer.slow = not await done
        finally:
            timer.cancel()

    def _patience(self) -> float:
        # A log that is stuck must not cost every run the whole wait.
        return 0.0 if self.writer.slow and not self.is_flush else self.timeout

    def _request(self, wake: Callable[[], None]) -> None:
        def report(succeeded: bool) -> None:
            self.succeeded = succeeded
            wake()

        self.writer.commit_now(report, self.is_flush)


class _Writer:
    """One process's queue. Its methods may be called from a finalizer, at any point."""

    def __init__(self, sink: LogSink, resource: dict[str, Any]) -> None:
        self.slow = False
        self._sink, self._resource = sink, resource
        self._lock = process_lock()
        self._committing = threading.Lock()
        self._urgent: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._thread = ParkedThread(self._work, _GATHER_SECONDS)
        self._open: dict[str, Unfinished] = {}
        self._nodes: list[tuple[str, Node, int]] = []
        self._bytes = 0
        self._gaps: dict[str, str] = {}
        self._waiting: list[tuple[Callable[[bool], None], bool]] = []
        self._failing_since: float | None = None
        self._resting_until = 0.0
        self._lost = False

    def opened(self, node: Unfinished) -> None:
        with self._lock:
            self._open[node.id] = node
            self._thread.keep_running()

    def add(self, run_id: str, node: Node, size: int) -> None:
        with self._lock:
            self._open.pop(node.id, None)
            if self._bytes and self._bytes + size > _MOST_QUEUED_BYTES:
                self._lose(run_id, "the queue of the log was full")
                return
            self._nodes.append((run_id, node, size))
            self._bytes += size
            self._thread.keep_running()

    def gap(self, run_id: str, reason: str) -> None:
        with self._lock:
            room = len(self._gaps) < _MOST_GAPS
            self._gaps.setdefault(run_id if room else "0" * 32, reason)
            self._thread.keep_running()

    def commit_now(self, report: Callable[[bool], None], is_flush: bool) -> None:
        with self._lock:
            if not (self._has_work or (self._lost and is_flush) or self._committing.locked()):
                report(True)
                return
            self._waiting.append((report, is_flush))
            self._thread.keep_running()
            self._urgent.put(None)
            threadless = not self._thread.running
        if threadless:
            self._commit()

    def _lose(self, run_id: str, reason: str) -> None:
        warn_once(f"the log {self._sink.exporter.path} will have a gap, because {reason}")
        self._lost = True
        self.gap(run_id, reason)

    @property
    def _has_work(self) -> bool:
        return bool(self._open or self._nodes or self._gaps or self._waiting)

    def _work(self, parked: threading.Lock) -> None:
        current.set(NOTHING)
        parked.release()
        worked = monotonic()
        while True:
            pause = _GATHER_SECONDS if self._failing_since is None else _RETRY_SECONDS
            with contextlib.suppress(queue.Empty):
                self._urgent.get(timeout=pause)
            with self._lock:
                if not self._has_work:
                    self._thread.running = monotonic() - worked < _IDLE_SECONDS
                    if not self._thread.running:
                        return
                    continue
            self._commit()
            worked = monotonic()

    def _commit(self) -> None:
        with self._committing:
            with self._lock:
                waiting, self._waiting = self._waiting, []
            flushed = any(is_flush for _, is_flush in waiting)
            due = flushed or monotonic() >= self._resting_until
            succeeded = due and self._write(iter if waiting else _giving_way)
            if flushed:
                succeeded, self._lost = succeeded and not self._lost, False
            self.slow = False
        for report, _ in waiting:
            report(succeeded)

    def _write(self, through: Callable[[Iterable[Any]], Iterator[Any]]) -> bool:
        with self._lock:
            unfinished, self._open = list(self._open.values()), {}
            nodes, self._nodes = self._nodes, []
        spans, began = [], thread_time()
        entries: list[tuple[str, Node | Unfinished]] = [(each.run_id, each) for each in unfinished]
        for run_id, entry in through([*entries, *(item[:2] for item in nodes)]):
            try:
                node = entry if isinstance(entry, Node) else entry.snapshot()
                spans.append(encode_entry(to_span(run_id, node, self._resource)))
            except Exception as error:
                self._lose(run_id, f"a node could not be made a span ({type(error).__name__})")
        with self._lock:
            gaps = dict(self._gaps)
        try:
            if spans or gaps:
                self._sink.exporter.write(spans, [Gap(*gap) for gap in gaps.items()])
        except Exception as error:
            if isinstance(error, Busy):
                # Each try encodes the whole queue, which the end of every run must not pay for.
                rest = max(_RETRY_SECONDS, _REST_PER_WORK * (thread_time() - began))
                self._resting_until = monotonic() + rest
            self._failed(error, unfinished, nodes)
            return False
        with self._lock:
            self._failing_since, self._resting_until = None, 0.0
            self._bytes -= sum(size for _, _, size in nodes)
            for run_id in gaps:
                self._gaps.pop(run_id, None)
        return True

    def _failed(
        self, error: Exception, unfinished: list[Unfinished], nodes: list[tuple[str, Node, int]]
    ) -> None:
        """Try again for a while, and then keep only the fact that these nodes are lost.

        An erasure may hold the lock for long, so only the size of the queue limits that wait.
        """
        cause = str(error) if isinstance(error, PlayheadError | OSError) else type(error).__name__
        warn_once(f"the log {self._sink.exporter.path} cannot be written: {cause}", error)
        with self._lock:
            if self._failing_since is None or isinstance(error, Busy):
                self._failing_since = monotonic()
            in_time = monotonic() - self._failing_since < _MOST_TRIES * _RETRY_SECONDS
            if in_time or isinstance(error, Busy):
                ended = {node.id for _, node, _ in self._nodes}
                self._open = {
                    each.id: each for each in unfinished if each.id not in ended
                } | self._open
                self._nodes[:0] = nodes
            else:
                self._bytes -= sum(size for _, _, size in nodes)
                for run_id in {run_id for run_id, _, _ in nodes}:
                    self._lose(run_id, f"the log could not be written: {cause}")
            self._thread.keep_running()
