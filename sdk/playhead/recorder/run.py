"""A run while it is being recorded: its open nodes, its order of events, and its end."""

from __future__ import annotations

import gc
import os
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import playhead_semconv as semconv
from playhead.boundary.lanes import Lane
from playhead.boundary.scope import Stub
from playhead.boundary.system import files
from playhead.boundary.warning_log import warn_once
from playhead.envelope import digest, values
from playhead.envelope.digest import NodeHash
from playhead.envelope.node import FORMAT, Node, replace_fields
from playhead.envelope.signals import reraise_if_from_a_handler
from playhead.recorder.background import Background
from playhead.recorder.capture.call_context import ChangedFields
from playhead.recorder.capture.input import CapturedCall
from playhead.recorder.capture.output import OutputCollector
from playhead.recorder.event_clock import EventClock
from playhead.recorder.files.file_history import FileHistory
from playhead.recorder.lock import process_lock
from playhead.recorder.observations import RecordedJob
from playhead.recorder.printed_text import PrintedText
from playhead.recorder.redaction import Redaction, RunRedactor, key_id
from playhead.recorder.run_tags import RunTags
from playhead.recorder.sinks.base import Sink, UnfinishedNode
from playhead_exporter.errors import PlayheadError
from playhead_exporter.otlp import storable
from playhead_exporter.redact import PSEUDONYM

_held_open: weakref.WeakSet[Run] = weakref.WeakSet()

# Past this many pseudonyms, the root is journaled again only when their number doubles.
_ALWAYS_RELISTED = 64
_MAX_UNSUPPORTED = 32


class RunningNode(UnfinishedNode, Protocol):
    """What a run needs of an `OpenNode`."""

    lane: Lane
    captured: CapturedCall
    collector: OutputCollector
    at_run_end: Callable[[], None] | None
    stub: Stub | None
    ended: bool
    late: bool
    holds_run: bool

    @property
    def parent(self) -> object: ...

    def closed(self) -> None: ...


class Run:
    """The state that all nodes of one run share.

    A run *ends* when its root does. It is *completed* once no unread stream holds it open: the root
    then gets the digest, and goes to the sink.
    """

    format = FORMAT
    is_tentative = ended = has_calls = has_children = False
    gap_reason: str | None = None
    background: Background | None = None
    """For a request or job, the tasks and threads that its run waits for."""
    printing: PrintedText | None = None
    """Collects standard output if the run is a whole command."""
    _root: tuple[Node, int] | None = None
    _listed = 0

    def __init__(
        self,
        sink: Sink,
        facts: Callable[[], Mapping[str, Any]],
        redaction: Redaction,
        id: str | None = None,
        format: int = FORMAT,
    ) -> None:
        """`facts` returns attributes for the root. `format` is the recording format's version."""
        # Not `random` or `uuid`: the application's seeded sequence must not move.
        self.id = id or os.urandom(16).hex()
        self.sink, self.facts, self.format = sink, facts, format
        self.clock, self.lock, self.pid = EventClock(), process_lock(), os.getpid()
        self.jobs: set[RecordedJob] = set()
        self._set_up(redaction)
        with self.lock:
            files.switch_on(self.id)

    def _set_up(self, redaction: Redaction) -> None:
        clock = self.clock
        self.redactor = RunRedactor(redaction, self._withheld)
        self.tags = RunTags(self.redactor)
        self.open: dict[str, RunningNode] = {}
        self.leaves: list[NodeHash] = []
        self.changed_fields = ChangedFields()
        self.file_history = FileHistory(self.redactor, lambda: clock.places)
        self.variables: set[str] = set()
        """The names of the environment variables whose values the run has stored."""
        self.unsupported: dict[str, None] = {}

    def _withheld(self, cause: str) -> None:
        self.gap(PlayheadError(f"a value was withheld: {cause}"))

    def gap(self, error: BaseException, *, logged: bool = False) -> None:
        """Mark the run as incomplete because of an internal error. It will have no digest."""
        if self.gap_reason is None:
            self._note_gap(error, logged=logged)
        reraise_if_from_a_handler(error)

    def _note_gap(self, error: BaseException, *, logged: bool) -> None:
        # The message of an error from outside Playhead could quote what has not been redacted.
        ours = type(error).__module__.startswith("playhead")
        self.gap_reason = str(error) if ours else f"the recorder failed ({type(error).__name__})"
        if not logged:
            warn_once(f"a run will have a gap, because {self.gap_reason}", error)
        self.sink.gap(self.id, self.gap_reason)

    def note_unsupported(self, what: str, warning: str = "") -> None:
        """Record that the run uses `what`, which will not replay. Warn about the first such use."""
        what = storable(self.redactor.text(what))
        if what not in self.unsupported and len(self.unsupported) < _MAX_UNSUPPORTED:
            self.unsupported[what] = None
            if len(self.unsupported) == 1:
                warn_once(warning or f"this run will not replay, because it uses {what}")

    def root_attributes(self, command: Sequence[str] = ()) -> dict[str, Any]:
        """Return the attributes that describe the whole run.

        `command` is the redacted command line. Its pseudonyms are listed along with this process's.
        """
        redactor, redaction = self.redactor, self.redactor.redaction
        attributes = {**self.facts(), semconv.RUN_REDACTION: redactor.rules}
        attributes[semconv.RUN_FORMAT] = self.format
        if changed := self.changed_fields.names:
            attributes[semconv.RUN_CHANGED_FIELDS] = tuple(sorted(map(storable, changed.copy())))
        attributes |= self.file_history.root_attributes()
        if self.has_children:
            attributes[semconv.RUN_HAS_CHILDREN] = True
        if self.unsupported:
            attributes[semconv.RUN_UNSUPPORTED] = tuple(self.unsupported)
        if strays := attributes.get(semconv.RUN_STRAYS):
            attributes[semconv.RUN_STRAYS] = tuple(map(redactor.text, strays))
        if tags := self.tags.stored():  # Before the pseudonyms are listed, since it may add some.
            attributes[semconv.RUN_TAGS] = values.dumps(tags)
            if automatic := self.tags.automatic:
                attributes[semconv.RUN_AUTOMATIC_TAGS] = tuple(n for n in automatic if n in tags)
        if redaction.rules and redaction.pseudonym:
            attributes[semconv.RUN_PSEUDONYM_KEY_ID] = key_id(redaction.pseudonym)
            given = (found[0] for found in PSEUDONYM.finditer(" ".join(command)))
            if pseudonyms := redactor.pseudonyms.union(given):
                attributes[semconv.RUN_PSEUDONYMS] = tuple(sorted(pseudonyms))
        return attributes

    def settle_open_nodes(self, root: RunningNode) -> None:
        """Deal with the nodes that are still open as the root ends.

        A stream that is partly read is closed, an unread one holds the run open, and any other call
        is marked late.
        """
        self.changed_fields.look_again()
        for node in list(self.open.values()):
            if node.at_run_end is not None:
                node.at_run_end()
        if len(self.open) > 1:
            gc.collect(1)  # A dropped stream in a reference cycle is closed only by this.
        with self.lock:
            others = [node for node in list(self.open.values()) if node is not root]
            # A stream that another thread is still reading is late, like any call at work.
            working = {job.lane for job in list(self.jobs)} - {root.lane}
        for node in reversed(others):
            if node.late or node.lane in working:
                continue
            if node.collector.streaming and not node.collector.unread:
                node.closed()
        with self.lock:
            for job in list(self.jobs):
                job.outlives_run()
            self.ended = True
            for node in list(self.open.values()):
                if node is root:
                    continue
                if node.collector.unread and not (node.late or node.lane in working):
                    node.holds_run = True
                    _held_open.add(self)
                else:
                    self.mark_late(node)

    def take(self, node: Node, own_hash: bytes, size: int) -> None:
        """Pass an ended node to the sink; the root waits until the run completes. Hold `lock`."""
        self.open.pop(node.id, None)
        if not node.late:
            self.leaves.append(NodeHash(node.id, node.parent_id, own_hash))
        if node.parent_id is None:
            self._root = node, size
        else:
            self.sink.add(self.id, node, size)
            self._relist()
        if self._root and not any(each.holds_run for each in list(self.open.values())):
            self._complete()

    def _relist(self) -> None:
        """Journal the open root again if there are new pseudonyms, so a killed run lists them."""
        if self.ended or not self.redactor.redaction.rules:
            return
        count, root = len(self.redactor.pseudonyms), next(iter(self.open.values()), None)
        grown = count > self._listed and (count <= _ALWAYS_RELISTED or count >= 2 * self._listed)
        if grown and root is not None and root.parent is None and not root.ended:
            self._listed = count
            self.sink.opened(root)

    def close_streams(self) -> None:
        """Close the unread streams that hold this run open, so that it can complete."""
        with self.lock:
            held = [node for node in list(self.open.values()) if node.holds_run]
        for node in reversed(held):
            node.closed()

    def mark_late(self, node: RunningNode) -> None:
        """Mark a call that is still running as late. Its result is stored if it ever comes."""
        if not node.late:
            node.late = True
            snapshot = node.snapshot()
            self.leaves.append(digest.leaf(snapshot))
            self.sink.add(self.id, snapshot, node.captured.fingerprint.size)

    def _complete(self) -> None:
        assert self._root is not None
        (root, size), self._root = self._root, None
        for node in list(self.open.values()):
            self.mark_late(node)
        _held_open.discard(self)
        files.switch_off(self.id)
        self.tags.redact_again()
        attributes = {**root.attributes, **self.root_attributes()}
        leaves, self.leaves = self.leaves, []
        self.sink.complete(
            self.id, replace_fields(root, attributes=attributes), leaves, self.gap_reason, size
        )


def release_dropped_streams() -> None:
    """Collect garbage, so that runs held open by abandoned streams can complete."""
    if _held_open:
        gc.collect()


def close_all_streams() -> None:
    for run in list(_held_open):
        run.close_streams()
