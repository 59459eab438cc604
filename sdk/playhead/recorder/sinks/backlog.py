"""The nodes that a process has recorded but not yet sealed. They are in memory and in a journal."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from playhead.boundary.real_time import monotonic
from playhead.envelope.node import Node
from playhead.envelope.signals import reraise_if_from_a_handler
from playhead.envelope.values import Json
from playhead.recorder.sinks.base import UnfinishedNode
from playhead.recorder.sinks.journal_records import to_record
from playhead_exporter.errors import PlayheadError
from playhead_exporter.log.format.index import EncodedSpan
from playhead_exporter.log.journal.layout import JournalRecord, RecordKind
from playhead_exporter.log.journal.writer import Journal

_LONGEST_UNSEALED_SECONDS = 29.0
_SEALED_AT_BYTES = 16 << 20
_ALWAYS_REWRITTEN_BYTES = 16 << 10
_MAX_GAPS = 10_000
_OTHER_RUNS = "0" * 32


@dataclass
class Batch:
    """The nodes and gaps that one commit seals into the log."""

    nodes: dict[str, tuple[str, Node]] = field(default_factory=dict)
    """The run id and latest state of each node, by node id."""
    spans: list[EncodedSpan | bytes] = field(default_factory=list)
    """The encoded spans of `nodes`, once sealing has begun."""
    gaps: dict[str, str] = field(default_factory=dict)
    journals: list[Journal] = field(default_factory=list)
    unjournaled: set[str] = field(default_factory=set)
    """The ids of runs with a record that could not be journaled, and is only in memory."""
    size: int = 0
    due: float | None = None
    """The monotonic time at which to seal the batch, or None while it is empty."""

    def seal_by(self, moment: float) -> None:
        self.due = moment if self.due is None else min(self.due, moment)


@dataclass(slots=True)
class _OpenNode:
    run_id: str
    size: int = 0
    written_at: int = 0
    """The backlog's total of bytes written, as of this node's last write."""
    input_data: Json = None
    input_in: Journal | None = None
    """The journal that already holds `input_data`. Later records in it omit the input."""


class Backlog:
    """Writes each node to the journal, and adds it to the next batch. Use it under `process_lock`.

    Its methods are re-entrant, since a finalizer or a signal handler may end a node at any point.
    """

    def __init__(
        self,
        resource: dict[str, Any],
        new_journal: Callable[[], Journal | None],
        on_journal_error: Callable[[Exception], None],
        on_loss: Callable[[Exception], str],
    ) -> None:
        """`new_journal` returns None if it is too soon to retry after a failure.

        `on_loss` gets the error for a node that cannot be encoded, and returns the gap's reason.
        """
        self.batch = Batch()
        self.journal: Journal | None = None
        self._resource, self._new_journal = resource, new_journal
        self._on_journal_error, self._on_loss = on_journal_error, on_loss
        self._open: dict[str, _OpenNode] = {}
        self._changed: dict[str, UnfinishedNode] = {}
        self._waiting: deque[tuple[str, Node | UnfinishedNode | str]] = deque()
        self._is_writing = False
        self._written = 0

    @property
    def has_work(self) -> bool:
        return bool(self.batch.due is not None or self._changed or self._waiting)

    @property
    def has_open_nodes(self) -> bool:
        return bool(self._open)

    def opened(self, node: UnfinishedNode) -> None:
        if node.id in self._open:
            self._changed[node.id] = node  # It may change a thousand times before the next call.
        else:
            self._open[node.id] = _OpenNode(node.run_id)
            self._put(node.run_id, node)

    def add(self, run_id: str, node: Node) -> None:
        self._changed.pop(node.id, None)
        self._put(run_id, node)
        self._open.pop(node.id, None)

    def gap(self, run_id: str, reason: str) -> None:
        run_id = run_id if len(self.batch.gaps) < _MAX_GAPS else _OTHER_RUNS
        if run_id not in self.batch.gaps:
            self._put(run_id, reason)

    def keep_alive(self, run_id: str) -> None:
        """List a run as open in this process's journals, though none of its nodes is open here."""
        self._open[run_id] = _OpenNode(run_id)
        self._append(None)

    def forget_open_nodes(self) -> None:
        """Stop tracking the open nodes, which will not end in this process."""
        self._open.clear()
        if self.journal is not None:
            self.batch.seal_by(0)

    def catch_up(self) -> None:
        """Write to the journal every open node that has changed since its last write."""
        self._queue_changed(everything=True)
        self._write_waiting()

    def take_batch(self) -> Batch:
        """Return the current batch, and begin a new one with a new journal."""
        self._is_writing = True
        try:
            batch, self.batch, self.journal = self.batch, Batch(), None
            if self._open:
                self._append(None)
        finally:
            self._is_writing = False
        return batch

    def _put(self, run_id: str, item: Node | UnfinishedNode | str) -> None:
        if self._changed:
            self._queue_changed(everything=False)
        self._waiting.append((run_id, item))
        if self._is_writing and isinstance(item, Node):
            self._write_aside(run_id, item)
        self._write_waiting()

    def _write_aside(self, run_id: str, node: Node) -> None:
        """Write a node to a new journal, because it ended during a write to the main one.

        That happens in a signal handler, which may never return to let the first write finish.
        """
        with suppress(OSError, ValueError, PlayheadError):
            if (journal := self._new_journal()) is not None:
                self.batch.journals.append(journal)
                journal.append(to_record(run_id, node, self._resource, repeats_input=False))

    def _queue_changed(self, *, everything: bool) -> None:
        """Queue the open nodes that have changed, so that a run that is killed can still replay.

        Unless `everything` is set, a large node waits until its own size in other records has been
        written. Otherwise the work would be quadratic.
        """
        for id, node in list(self._changed.items()):
            last = self._open.get(id) or _OpenNode(node.run_id)
            cheap = max(_ALWAYS_REWRITTEN_BYTES, self._written - last.written_at)
            if everything or last.size <= cheap:
                self._changed.pop(id, None)
                self._waiting.append((node.run_id, node))

    def _write_waiting(self) -> None:
        """Write the queued items. Each stays queued until written, in case of an interruption."""
        if self._is_writing:
            return  # This is a finalizer or a signal handler, in the middle of another record.
        self._is_writing = True
        try:
            while self._waiting:
                self._write(*self._waiting[0])
                self._waiting.popleft()
        except RecursionError:
            pass  # The program has used up its stack. The next record or the thread goes on.
        finally:
            self._is_writing = False

    def _write(self, run_id: str, item: Node | UnfinishedNode | str) -> None:
        batch = self.batch
        batch.seal_by(monotonic() + _LONGEST_UNSEALED_SECONDS)
        if isinstance(item, str):
            batch.gaps.setdefault(run_id, item)
            reason = item.encode(errors="backslashreplace")
            self._append(JournalRecord(RecordKind.GAP, bytes.fromhex(run_id), reason))
            return
        try:
            node = item if isinstance(item, Node) else item.snapshot()
            last = self._open.get(node.id) or _OpenNode(run_id)
            has_it = self.journal is not None and self.journal is last.input_in
            repeats_input = has_it and node.input_data is last.input_data
            record = to_record(run_id, node, self._resource, repeats_input=repeats_input)
        except RecursionError:
            raise
        except Exception as error:
            reraise_if_from_a_handler(error)
            self._write(run_id, self._on_loss(error))
            return
        batch.nodes.pop(node.id, None)
        batch.nodes[node.id] = run_id, node
        batch.size += (size := len(record.body))
        self._written += size
        if batch.size > _SEALED_AT_BYTES or (node.parent_id is None and node.state != "open"):
            batch.seal_by(0)
        self._append(record)
        last.size, last.written_at, last.input_data = size, self._written, node.input_data
        last.input_in = self.journal if record.kind == RecordKind.NODE else None

    def _append(self, record: JournalRecord | None) -> None:
        """Append a record to the journal. A new journal first lists the other open runs."""
        try:
            if self.journal is None and (journal := self._new_journal()) is not None:
                self.batch.journals.append(journal)
                self.journal = journal
                for run_id in {bytes.fromhex(each.run_id) for each in list(self._open.values())}:
                    if record is None or run_id != record.run_id:
                        journal.append(JournalRecord(RecordKind.OPEN_RUN, run_id, b""))
            if self.journal is not None and record is not None:
                self.journal.append(record)
        except RecursionError:
            raise
        except Exception as error:
            reraise_if_from_a_handler(error)
            journal, self.journal = self.journal, None
            if journal is not None and journal.has_records and not journal.is_held:
                # The program has deleted or closed it, so the next one gets all that it had.
                self._waiting += (*self.batch.nodes.values(), *self.batch.gaps.items())
                return
            self._on_journal_error(error)
        if self.journal is None and record is not None:
            self.batch.unjournaled.add(record.run_id.hex())
            self.batch.seal_by(0)
