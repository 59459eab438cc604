"""The thread that syncs a process's journal, and seals its backlog into the signed log."""

from __future__ import annotations

import contextlib
import queue
import threading
from collections.abc import Callable
from typing import Any

from playhead.boundary.real_time import monotonic, sleep, thread_time
from playhead.boundary.scope import NULL_SCOPE, inside
from playhead.boundary.warning_log import warn_once
from playhead.recorder.lock import is_held_by_this_thread, process_lock
from playhead.recorder.sinks.backlog import Backlog, Batch
from playhead.recorder.sinks.journal_records import RecordReader
from playhead.recorder.sinks.worker import WorkerThread
from playhead.recorder.spans.codec import to_span
from playhead_exporter.errors import PlayheadError
from playhead_exporter.log import Gap, LogBusyError
from playhead_exporter.log.journal.recovery import recover
from playhead_exporter.log.journal.writer import Journal
from playhead_exporter.log.storage.duplicates import AppendResult
from playhead_exporter.log.writer import Writer
from playhead_exporter.otlp.protobuf import encode_entry

# A run is sealed at the first tick after its end, and a journal is synced at every tick.
_TICK_SECONDS = 0.8
_PARK_SECONDS = 0.1
_IDLE_SECONDS = 2.0
_LOCK_SECONDS = 0.5
_CALLER_SECONDS = 0.05
_BUSY_WITHOUT_A_WORD_SECONDS = 10.0
_RETRY_SECONDS = 1.0
_REST_PER_WORK = 10
_MAX_BYTES, _MAX_BYTES_WHILE_FAILING = 512 << 20, 64 << 20
_MAX_LEFT_FOR_RECOVERY = 16
_MAX_DEAD_NEIGHBOURS = 32

Report = Callable[[bool], None]


def warning_topic(writer: Writer) -> str:
    """Return the `warn_once` topic for a log's write errors, so that they warn only once."""
    return f"the log {writer.folder}"


class Sealer:
    """Seals one process's nodes into one log. Change `backlog` under `lock`, then call `wake`."""

    def __init__(self, writer: Writer, resource: dict[str, Any], *, strict: bool) -> None:
        self.writer, self.strict, self._resource = writer, strict, resource
        self.lock = process_lock()
        self.backlog = Backlog(resource, self._new_journal, self._journal_failed, self._lose)
        self.journal_error: str | None = None
        """Why the latest journal could not be made or written."""
        self.log_error: str | None = None
        """Why the latest commit failed."""
        self._sealing = threading.Lock()
        self._urgent: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._thread = WorkerThread(self._work, _PARK_SECONDS)
        self._pending: Batch | None = None
        self._flushes: list[tuple[Report, float]] = []
        self._failing_since: float | None = None
        self._resting_until = self._next_journal_at = 0.0
        self._left_for_recovery = 0
        self._has_lost = self._has_recovered = self._needs_tidying = False

    def wake(self) -> None:
        """Make sure that the thread is running, and keep the backlog within its memory limit."""
        limit = _MAX_BYTES if self._failing_since is None else _MAX_BYTES_WHILE_FAILING
        if self.backlog.batch.size > limit and len(self.backlog.batch.nodes) > 1:
            self._leave_for_recovery(self.backlog.take_batch())
        self._thread.keep_running()

    def flush(self, report: Report, timeout: float) -> None:
        """Seal now, and call `report` with whether everything is in the log.

        A busy log is tried again until `timeout`.
        """
        if is_held_by_this_thread():  # A signal handler holds the lock that the thread needs.
            report(False)
            return
        with self.lock:
            unfinished = self._has_lost or self._needs_tidying or not self._has_recovered
            if not (self._has_work or unfinished or self._sealing.locked()):
                report(True)
                return
            self._flushes.append((report, monotonic() + timeout))
            self._thread.keep_running()
            self._urgent.put(None)
        while self._flushes and not self._thread.running:  # The interpreter is shutting down.
            with inside(NULL_SCOPE):
                self._tick()
            sleep(0.05 if self._flushes else 0)

    @property
    def is_journaled(self) -> bool:
        """Whether every unsealed record is in a journal, and so would survive a crash."""
        return not any(each and each.unjournaled for each in (self._pending, self.backlog.batch))

    @property
    def _has_work(self) -> bool:
        return bool(self.backlog.has_work or self._pending or self._flushes)

    def _new_journal(self) -> Journal | None:
        if not self.strict and monotonic() < self._next_journal_at:
            return None
        if self._left_for_recovery >= _MAX_LEFT_FOR_RECOVERY:
            raise PlayheadError(f"Its journals are full. {self.log_error}")
        with inside(NULL_SCOPE):
            journal = self.writer.new_journal(_LOCK_SECONDS if self.strict else _CALLER_SECONDS)
            self._needs_tidying, self.journal_error = True, None
            if journal.dead_journals >= _MAX_DEAD_NEIGHBOURS and not self._has_recovered:
                # A worker that forks for each job leaves one each time, and never lives to seal.
                self._recover(_CALLER_SECONDS)
        return journal

    def _journal_failed(self, error: Exception) -> None:
        self.journal_error = _cause(error)
        self._next_journal_at = monotonic() + _RETRY_SECONDS
        if not isinstance(error, LogBusyError):  # A commit warns if the log stays busy.
            self._warn(self.journal_error, error)

    def _lose(self, error: Exception) -> str:
        reason = f"a node could not be made a span ({type(error).__name__})"
        warn_once(f"the log {self.writer.folder} will have a gap, because {reason}", error)
        self._has_lost = True
        return reason

    def _warn(self, cause: str, error: Exception) -> None:
        message = f"the log {self.writer.folder} cannot be written: {cause}"
        warn_once(message, error, topic=warning_topic(self.writer))

    def _leave_for_recovery(self, batch: Batch) -> None:
        """Drop a batch from memory. Its journals are recovered later, like a dead process's."""
        for journal in batch.journals:
            with inside(NULL_SCOPE), contextlib.suppress(OSError):
                journal.sync()
            journal.close()
        self._left_for_recovery += bool(batch.journals)
        self._has_lost |= bool(batch.unjournaled)
        reason = f"the log could not be written: {self.log_error or 'it was too slow'}"
        for run_id in batch.unjournaled:
            self.backlog.gap(run_id, batch.gaps.get(run_id, reason))

    def _work(self, parked: threading.Lock) -> None:
        parked.release()
        worked = monotonic()
        while True:
            with contextlib.suppress(queue.Empty):
                self._urgent.get(timeout=_TICK_SECONDS)
            with self.lock:
                if not self._has_work:
                    self._thread.running = monotonic() - worked < _IDLE_SECONDS
                    if not self._thread.running:
                        return
                    continue
            self._tick()
            worked = monotonic()

    def _tick(self) -> None:
        """Seal the backlog if that is due or asked for, and otherwise sync the journal."""
        with self._sealing:
            with self.lock:
                flushes, self._flushes = self._flushes, []
                self.backlog.catch_up()
                due, now = self.backlog.batch.due, monotonic()
            is_due = self._pending is not None or (due is not None and due <= now)
            error = None
            if flushes or (is_due and now >= self._resting_until):
                error = self._seal(is_flush=bool(flushes))
            if error is not None or not flushes:
                self._sync()
            holds = error is None and not (self._has_lost or self._left_for_recovery)
            with self.lock:
                retried = [
                    x for x in flushes if isinstance(error, LogBusyError) and x[1] > monotonic()
                ]
                self._flushes += retried
                answered = [each for each in flushes if each not in retried]
                self._has_lost &= not answered
        for report, _ in answered:
            report(holds)

    def _sync(self) -> None:
        for batch in filter(None, (self._pending, self.backlog.batch)):
            for journal in batch.journals:
                with contextlib.suppress(OSError):  # An append or a commit will show the cause.
                    journal.sync()

    def _seal(self, *, is_flush: bool) -> Exception | None:
        """Commit any batch that failed before, then the current one. Return the error, if any."""
        began = thread_time()
        try:
            if self._pending is not None:
                self._commit(self._pending)
            with self.lock:
                if self.backlog.batch.due is not None:
                    self._pending = self.backlog.take_batch()
            if self._pending is not None:
                self._commit(self._pending)
        except Exception as error:
            self._failed(error, thread_time() - began)
            return error
        self._failing_since = self.log_error = None
        self._recover(_LOCK_SECONDS)
        if is_flush:
            self._tidy()
        return None

    def _commit(self, batch: Batch) -> None:
        before = self.writer.open(_LOCK_SECONDS)
        nodes, batch.nodes = batch.nodes, {}  # A commit that is tried again finds this done.
        for run_id, node in nodes.values():
            try:
                batch.spans.append(encode_entry(to_span(run_id, node, self._resource)))
            except Exception as error:
                batch.gaps.setdefault(run_id, self._lose(error))
        gaps = [Gap(*each) for each in batch.gaps.items()]
        may_be_recovered = not all(journal.is_held for journal in batch.journals)
        fates = self.writer.append(batch.spans, gaps, timeout=_LOCK_SECONDS, once=may_be_recovered)
        self._pending, self._needs_tidying = None, True
        for journal in batch.journals:
            with contextlib.suppress(OSError, LogBusyError):  # Recovery adds nothing twice.
                journal.discard()
        with self.lock:
            if AppendResult.ERASED in fates:
                warn_once("a run was erased while it went on, so its later calls are not kept")
                self._has_lost = True
            # A journal belongs to one database and key. If they changed, open runs need a new one.
            if self.backlog.has_open_nodes and self.writer.open(_LOCK_SECONDS) != before:
                self.backlog.batch.seal_by(0)

    def _failed(self, error: Exception, work: float) -> None:
        now, self.log_error = monotonic(), _cause(error)
        self._failing_since = self._failing_since or now
        if not isinstance(error, LogBusyError):
            self._resting_until = now + max(_RETRY_SECONDS, _REST_PER_WORK * work)
        if (
            not isinstance(error, LogBusyError)
            or now - self._failing_since > _BUSY_WITHOUT_A_WORD_SECONDS
        ):
            self._warn(self.log_error, error)

    def _recover(self, timeout: float) -> None:
        self._has_recovered, left = True, self._left_for_recovery
        writer = self.writer
        if recover(
            writer.folder, RecordReader().span_in, writer.key_source, writer.checkpoints, timeout
        ):
            self._left_for_recovery -= left

    def _tidy(self) -> None:
        """Remove SQLite's side files and empty journals, if no run is open.

        This is safe only in a flush: the program is waiting, so it is not copying those files.
        """
        if not (self.backlog.has_open_nodes or self.backlog.has_work):
            self._needs_tidying = False
            self.writer.tidy()


def _cause(error: Exception) -> str:
    if isinstance(error, OSError):
        return error.strerror or str(error)
    return str(error) if isinstance(error, PlayheadError) else type(error).__name__
