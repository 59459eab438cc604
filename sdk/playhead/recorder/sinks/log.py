"""The sink for the signed log: nodes go into a journal at once, and into the log in batches."""

from __future__ import annotations

import asyncio
import contextlib
import os
import threading
from dataclasses import dataclass

from playhead.boundary.lanes import running_loop
from playhead.boundary.scope import NULL_SCOPE, inside
from playhead.boundary.warning_log import warn_once
from playhead.envelope.node import Node
from playhead.recorder.sinks.base import Sink, UnfinishedNode
from playhead.recorder.sinks.sealer import Sealer, warning_topic
from playhead.recorder.spans import tracer
from playhead_exporter.log.writer import Writer
from playhead_exporter.redact import Redactor

_GLANCE_SECONDS = 0.5
_EXIT_SECONDS = 4.0
_UNJOURNALED_EXIT_SECONDS = 10.0


class LogSink(Sink):
    def __init__(self, writer: Writer) -> None:
        self.writer, self.strict = writer, False
        self._sealers: dict[int, Sealer] = {}
        self._is_exiting = self._has_given_up = False

    def use(self, writer: Writer, *, strict: bool) -> None:
        """Apply the settings of a later `init()` that names the same log."""
        self.writer, self.strict = self._sealer.writer, self._sealer.strict = writer, strict

    @property
    def _sealer(self) -> Sealer:
        # By process id, because fork hooks do not always run. A child has no sealing thread, and
        # must leave its parent's backlog and journal alone.
        if (sealer := self._sealers.get(pid := os.getpid())) is None:
            with inside(NULL_SCOPE):
                made = Sealer(self.writer, tracer.resource(Redactor()), strict=self.strict)
            sealer = self._sealers.setdefault(pid, made)
        return sealer

    def outer_span(self) -> tuple[str, str] | None:
        return tracer.outer_span()

    def opened(self, node: UnfinishedNode) -> None:
        with (sealer := self._sealer).lock:
            sealer.backlog.opened(node)
            sealer.wake()

    def add(self, run_id: str, node: Node, size: int) -> None:
        with (sealer := self._sealer).lock:
            sealer.backlog.add(run_id, node)
            sealer.wake()

    def gap(self, run_id: str, reason: str) -> None:
        with (sealer := self._sealer).lock:
            sealer.backlog.gap(run_id, reason)
            sealer.wake()

    def keep_alive(self, run_id: str) -> None:
        with (sealer := self._sealer).lock:
            sealer.backlog.keep_alive(run_id)

    def refusal(self) -> str | None:
        if not self.strict or (sealer := self._sealer).backlog.journal is not None:
            return None
        return f"The log {self.writer.folder} cannot be written: {sealer.journal_error}"

    def durable(self) -> Flush | None:
        return Flush(self._sealer, _EXIT_SECONDS) if self._is_exiting else None

    def flush(self, timeout: float) -> Flush:
        return Flush(self._sealer, timeout)

    def close(self, *, wait: bool = True) -> bool:
        """Seal what is left as the process ends, and return whether all of it reached the log.

        The wait is shorter if everything is in a journal, from which the next writer can recover
        it.
        """
        sealer = self._sealer
        if self._has_given_up:
            return False  # An earlier `close` already waited, and failed.
        self._is_exiting = True
        with sealer.lock:
            sealer.backlog.catch_up()
            sealer.backlog.forget_open_nodes()
        timeout = _EXIT_SECONDS if wait else _GLANCE_SECONDS
        flush = Flush(sealer, timeout if sealer.is_journaled else _UNJOURNALED_EXIT_SECONDS)
        flush.wait()
        self._has_given_up = not flush.succeeded
        self.writer.keep_checkpoint()
        if not flush.succeeded and (sealer.log_error or not flush.is_answered):
            fate = "waits in a journal for the next writer" if sealer.is_journaled else "is lost"
            warn_once(
                f"some of what was recorded did not reach the log, and {fate}. "
                + (sealer.log_error or f"The log {self.writer.folder} is busy."),
                topic=warning_topic(self.writer),
            )
        return flush.succeeded


@dataclass
class Flush:
    """A wait, with a timeout, until everything that has been recorded is in the log."""

    sealer: Sealer
    timeout: float
    succeeded: bool = False
    is_answered: bool = False

    def wait(self) -> None:
        (done := threading.Lock()).acquire()

        def report(succeeded: bool) -> None:
            self.succeeded, self.is_answered = succeeded, True
            done.release()

        self.sealer.flush(report, self.timeout)
        done.acquire(timeout=self.timeout)

    async def await_(self) -> None:
        if (loop := running_loop()) is None:  # Not asyncio.
            self.wait()
            return
        done = asyncio.Event()

        def report(succeeded: bool) -> None:
            self.succeeded, self.is_answered = succeeded, True
            with contextlib.suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(done.set)

        self.sealer.flush(report, self.timeout)
        with inside(NULL_SCOPE):
            timer = loop.call_later(self.timeout, done.set)
        try:
            await done.wait()
        finally:
            timer.cancel()
