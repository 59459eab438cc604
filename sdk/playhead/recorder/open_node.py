"""Records one call, from its start until its node is handed to the run."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from types import MappingProxyType
from typing import Any

import playhead_semconv as semconv
from playhead.boundary import callers, propagation
from playhead.boundary.lanes import current_lane, running_task
from playhead.boundary.real_time import time_ns
from playhead.boundary.scope import (
    Call,
    CallEvent,
    CallScope,
    ChildContext,
    FileHandler,
    Inbound,
    Scope,
    TagSource,
    Waitable,
    inside,
)
from playhead.boundary.system import connections, stdout
from playhead.boundary.warning_log import warn_once
from playhead.envelope import digest, values
from playhead.envelope.node import (
    EXECUTING_KINDS,
    GENERATOR_SHAPES,
    Kind,
    Mark,
    Node,
    Shape,
    Source,
    State,
    replace_fields,
)
from playhead.envelope.recording import STARTUP_ROOT
from playhead.envelope.remarks import Remark
from playhead.envelope.selectors import selector_prefix
from playhead.envelope.values import Json
from playhead.recorder import automatic_tags, printed_text
from playhead.recorder.capture.call_watch import ArgumentWatcher
from playhead.recorder.capture.http_response import ResponseCollector
from playhead.recorder.capture.input import CapturedCall, capture_call
from playhead.recorder.capture.output import ItemCollector, Output, OutputCollector, ValueCollector
from playhead.recorder.capture.process_output import ProcessCollector
from playhead.recorder.capture.query import QueryCollector
from playhead.recorder.files.node_files import NodeFiles
from playhead.recorder.node_events import NodeEvents
from playhead.recorder.redaction import WITHHELD, variables_for_child
from playhead.recorder.run import Run
from playhead_exporter.errors import PlayheadError
from playhead_exporter.otlp import storable
from playhead_exporter.redact import Redactor

PARENT_VARIABLE = "PLAYHEAD_PARENT"
"""The environment variable that tells a Python child which run and node started it, with tags."""
NO_CALLS = "no call at all"
_NO_CALLS_WARNING = (
    "this run made no call that Playhead records, so a replay of it checks little. If it calls a "
    "model or a tool, run `playhead doctor`, or mark them with @playhead.llm and @playhead.tool."
)
SUGGESTION = (
    "this program is a server or a worker, and its whole life is being recorded as one run. To "
    "make each request or job a run that replays by itself, use `playhead record --per-request`."
)
_MAX_CHUNKS = 1_000_000
_BLANK = Node(id="", parent_id=None, kind="step", name="", state="open")


class RunOwner(Scope):
    """The recorder or replayer that a run belongs to. It gets the calls made after the run ends."""

    listening = True

    def enter_after(self, call: Call, node: OpenNode) -> CallScope | None:
        """Begin a call made inside `node`, whose run has ended or is another process's."""
        raise NotImplementedError

    def child_context_from(self, node: OpenNode) -> ChildContext | None:
        return None

    def store_startup(self) -> bool:
        """Store what is new in the process's start-up, and return whether anything was."""
        return False


class OpenNode(NodeEvents):
    """A call that is in progress, and the scope of everything that the call does.

    The boundary calls `begin`, then `chunk` for each item of a stream, then `returned`, `raised` or
    `closed`. An internal error here gives the run a gap, and never reaches the program.
    """

    source: Source = "recorded"
    parent: OpenNode | None
    start: Mark | None = None
    start_ns = _cancel_requests = 0
    ended = late = holds_run = _broken = _merged = False
    _answered: tuple[Mark, int] | None = None
    _files: NodeFiles | None = None
    _tags: Mapping[str, Any] = MappingProxyType({})

    def __init__(
        self,
        run_owner: RunOwner,
        run: Run,
        parent: OpenNode | None,
        call: Call,
        captured: CapturedCall,
    ) -> None:
        super().__init__()
        self.id = os.urandom(8).hex()
        self.run_owner, self.run, self.parent = run_owner, run, parent
        self.lane = current_lane()
        self.lane.made_nodes = True
        self.site = storable(callers.call_site() or self.lane.site)
        if (task := running_task()) is not None:
            self._cancel_requests = task.cancelling()
        self._describe(call, captured)

    def _describe(self, call: Call, captured: CapturedCall) -> None:
        """Set all that follows from the call, and does not depend on who is making it."""
        run, parent = self.run, self.parent
        self.captured, self.format = captured, run.format
        self.executes = captured.kind in EXECUTING_KINDS and (parent is None or parent.executes)
        self.shape: Shape = call.shape
        self.rebuild, self._store, self._control_flow = call.rebuild, call.store, call.control_flow
        self.collector: OutputCollector = ValueCollector()
        if call.shape == "exchange":
            dialect = captured.attributes.get(semconv.DIALECT)
            self.collector = ResponseCollector(dialect, is_served=call.kind == "agent")
        elif call.shape == "process":
            self.collector = ProcessCollector(captured.data.get("args"))
        elif call.kind == "db":
            self.collector = QueryCollector(run.note_unsupported)
        self._uses_files = self.executes or not (call.shape == "exchange" or call.kind == "db")
        run.has_calls = run.has_calls or not self.executes
        self.attributes = dict(captured.attributes)
        self.chunk_marks: list[Mark] = []
        self._marked = call.function is not None
        self._watch = self.watch(call)
        self._join_trace()
        if call.tags:
            self._add_tags(call.tags, TagSource.EXPLICIT, replace=False)
        if captured.kind in ("agent", "llm", "tool") and captured.name and not self.offline:
            self._add_automatic_tags(call)

    def watch(self, call: Call) -> ArgumentWatcher | None:
        """Start to watch a function's arguments for changes, which its stub must repeat."""
        if call.shape in ("exchange", "process") or call.kind == "db" or self.format == 1:
            return None
        is_stubbed_later = call.kind in ("tool", "retrieval", "llm")
        return ArgumentWatcher(
            call, self.captured, self.run.changed_fields, is_stubbed_later=is_stubbed_later
        )

    def _join_trace(self) -> None:
        """Choose the trace and parent span, so that the node nests in the application's spans."""
        self._outer_span = outer = self.run.sink.outer_span()
        self.span_parent_id: str | None
        if (parent := self.parent) is None:
            self.trace_id, self.span_parent_id = outer or (os.urandom(16).hex(), None)
            return
        self.trace_id, self.span_parent_id = parent.trace_id, parent.id
        if outer and outer != parent._outer_span and outer[0] == self.trace_id:
            self.span_parent_id = outer[1]

    # The methods of `Scope`.

    @property
    def run_id(self) -> str:
        return self.run.id

    @property
    def kind(self) -> Kind:
        return self.captured.kind

    @property
    def owner(self) -> object:
        return self.run_owner

    @property
    def node(self) -> OpenNode | None:
        if self.run.pid != os.getpid():
            return None
        if not self.run.ended:
            return self
        node: OpenNode | None = self
        while node is not None and not (node.holds_run and not node.ended):
            node = node.parent
        return None if node is None else self

    def enter(self, call: Call) -> CallScope | None:
        if self.node is None:
            return self.run_owner.enter_after(call, self)
        if self.is_same_call(call):
            return None
        try:
            captured = capture_call(call, self.run.redactor, self.captured.kind, self.format)
            return self.new_child(call, captured).register()
        except RunEndedError:
            return self.run_owner.enter_after(call, self)
        except Exception as error:
            self.run.gap(error)
            return None

    def new_child(self, call: Call, captured: CapturedCall) -> OpenNode:
        return OpenNode(self.run_owner, self.run, self, call, captured)

    def enter_request(self, inbound: Inbound) -> CallScope | None:
        if self.node is None:
            return self.run_owner.enter_request(inbound)
        if self.run.printing is not None and not self.offline and connections.is_serving():
            warn_once(SUGGESTION)
        return None

    def start_serving(self) -> None:
        self.run_owner.start_serving()

    def setup_scope(self) -> Scope:
        return self.run_owner.setup_scope()

    def is_same_call(self, call: Call) -> bool:
        """Whether this node already stands for `call`, which then gets no node of its own.

        A framework's tool stands for the decorated function that it wraps. A `state` node stands
        for the queries that read it, whose rows are blobs that redaction cannot read.
        """
        if call.kind == "db":
            return self.captured.kind == "state"
        if self._marked or call.function is None or self._merged or self.ended:
            return False
        self._merged = (call.kind, call.name) == (self.captured.kind, self.captured.name)
        return self._merged and call.kind not in EXECUTING_KINDS

    def incompatible(self, reason: str) -> None:
        self.run.gap(PlayheadError(reason), logged=True)

    def unsupported(self, what: str) -> None:
        if self.executes and self.node is not None:
            self.run.note_unsupported(what)

    def leave_out(self, call: Call) -> None:
        if self.node is not None and call.kind not in EXECUTING_KINDS:
            self.run.gap(PlayheadError("a call was made inside playhead.off()"), logged=True)

    def register(self) -> OpenNode:
        """Add this node to the run's open nodes. Raises `RunEndedError` if the run has ended."""
        with self.run.lock:
            if self.parent is not None and self.parent.node is None:
                raise RunEndedError
            self.run.open[self.id] = self
        return self

    def skips(self, url: str) -> bool:
        return self.run_owner.skips(url)

    def propagates(self, url: str) -> bool:
        return self.run_owner.propagates(url)

    def child_context(self) -> ChildContext | None:
        self.run.has_children = True
        return self.run_owner.child_context_from(self)

    def child_environment(self, *, is_python: bool) -> Mapping[str, str | None]:
        self.run.has_children = True
        parent = f"{self.run.id} {self.id}/program {self.tags_for_child()}".rstrip()
        link = {PARENT_VARIABLE: parent} if is_python else {}
        return link | variables_for_child(self.run.redactor.redaction.rules)

    @property
    def files(self) -> FileHandler | None:
        if self.node is None or not self.run.file_history.is_on:
            return None
        if self._files is None:
            self._files = NodeFiles(self)
        return self._files

    # The methods of `CallScope`.

    def turn(self, event: CallEvent) -> Waitable | None:
        return None

    @property
    def is_stored(self) -> bool:
        return not self.run.is_tentative

    def begin(self) -> None:
        if self.start is None and (self.parent is None or self.captured.kind in ("llm", "tool")):
            self.store_startup()  # The process may be killed during a slow call.
        if self.start is None and self._uses_files and not self.executes:
            with inside(self.parent):
                stdout.flush_wrapper()
            if isinstance(files := self.files, NodeFiles):
                files.before_external_writes()
                if self.shape == "process":
                    files.start_child()
        with self.run.lock:
            if self.start is not None:
                return
            self.start_ns, self.start = time_ns(), self.run.clock.stamp()
            if self.late or self.ended:
                return
            self.run.sink.opened(self)
            refusal = self.run.sink.refusal()
        if refusal is not None:
            self.raised(error := PlayheadError(f"{refusal}. With `strict` set, no call is made."))
            raise error

    def store_startup(self) -> None:
        """Store the process's start-up so far, which a replay of this run needs."""
        try:
            if self.run_owner.store_startup():
                self._journal_root()
        except Exception as error:
            self.run.gap(error)

    def answered(self) -> None:
        with self.run.lock:
            self._answered = self.run.clock.stamp(), time_ns()

    def replace_input(self, call: Call) -> None:
        try:
            parent_kind = self.parent.captured.kind if self.parent else None
            captured = capture_call(call, self.run.redactor, parent_kind, self.format)
        except Exception as error:
            self.run.gap(error)
            return
        with self.run.lock:
            if not self.late:  # The digest has counted its input as it was.
                self.captured = captured
                self.attributes.update(captured.attributes)

    def set_run_attributes(self, attributes: Mapping[str, str]) -> None:
        *_, root = self._lineage()
        for key, value in self.run.redactor.attributes(attributes).items():
            root.attributes.setdefault(key, value)

    def _lineage(self) -> Iterator[OpenNode]:
        """Yield this node, then each of its ancestors."""
        node: OpenNode | None = self
        while node is not None:
            yield node
            node = node.parent

    def tag(self, tags: Mapping[str, Any], source: TagSource = TagSource.EXPLICIT) -> None:
        self._add_tags(tags, source, replace=True)

    def _add_automatic_tags(self, call: Call) -> None:
        is_model_request = semconv.DIALECT in self.captured.attributes
        for source, tags in (
            (TagSource.FRAMEWORK, call.automatic_tags),
            (TagSource.BAGGAGE, automatic_tags.of_context()),
            (
                TagSource.INFERRED,
                is_model_request and automatic_tags.of_model_request(self.captured.data),
            ),
        ):
            if tags:
                self.tag(tags, source)

    def _add_tags(self, tags: Mapping[str, Any], source: TagSource, *, replace: bool) -> None:
        run = self.run
        try:
            with run.lock:
                changed = run.tags.add(tags, source, replace=replace)
            if source >= TagSource.FRAMEWORK:
                self._tags = {**self._tags, **tags}
            if changed and run.redactor.redaction.rules.functions:
                run.tags.stored()  # The user's own rules must not run under the lock.
            if changed:
                self._journal_root()
        except Exception as error:
            run.gap(error)

    def _journal_root(self) -> None:
        """Store the open root again, so that a killed run has its tags and its sender."""
        *_, root = self._lineage()
        with self.run.lock:
            if root.start is not None and not root.ended:
                self.run.sink.opened(root)

    def join(self, carrier: Mapping[str, str]) -> None:
        if not isinstance(carrier, Mapping):
            return
        if (sender := propagation.sending_run(carrier)) and sender != self.run.id:
            *_, root = self._lineage()
            root.attributes.setdefault(semconv.RUN_SENDER, sender)
            self._journal_root()
        if tags := propagation.carried_tags(carrier):
            self._add_tags(tags, TagSource.INBOUND, replace=False)

    def carrier(self) -> dict[str, str]:
        if self.offline or self.run.id == STARTUP_ROOT:
            return {}
        return propagation.carrier_of(self.run.id, self.trace_id, self.id, self.tags_to_pass())

    def tags_for_child(self) -> str:
        return propagation.tags_as_text(self.tags_to_pass())

    def tags_to_pass(self) -> dict[str, Any]:
        """Return the redacted tags for work that starts here. Of several users, it is this one."""
        try:
            return self.run.tags.stored(node._tags for node in self._lineage())
        except Exception as error:
            self.run.gap(error)
            return {}

    def reshape(self, shape: Shape) -> None:
        self.shape = shape
        if shape in GENERATOR_SHAPES:
            self.collector = ItemCollector()

    def chunk(self, value: object) -> None:
        if self.ended or self._broken or self.run.pid != os.getpid():
            return
        try:
            if len(self.chunk_marks) >= _MAX_CHUNKS:
                raise PlayheadError(f"a stream has more than {_MAX_CHUNKS:,} chunks")
            self.collector.add(value if self._store is None else self._store(value))
        except Exception as error:
            self._broken = True
            self.run.gap(error)
            return
        self.mark_chunk()

    def mark_chunk(self) -> None:
        with self.run.lock:
            self.chunk_marks.append(self.run.clock.stamp())

    def sent(self, value: object) -> None:
        if isinstance(self.collector, ItemCollector) and not (self.ended or self._broken):
            self.collector.add_sent(value)

    def returned(self, value: object) -> Waitable | None:
        return self.finish("returned", value, None)

    def raised(self, error: BaseException) -> Waitable | None:
        if isinstance(error, GeneratorExit):
            return self.finish("cancelled", None, None)
        # Unless its task was asked to cancel, this came from something that the call waited for.
        if isinstance(error, asyncio.CancelledError) and (
            not (task := running_task()) or task.cancelling()
        ):
            return self.finish("cancelled", None, None)
        return self.finish("raised", None, error)

    def closed(self) -> None:
        self.finish("closed", None, None)

    def internal_error(self, error: Exception) -> None:
        self.run.gap(error)
        self.closed()

    def finish(self, state: State, result: object, error: BaseException | None) -> Waitable | None:
        """End the node and hand it to the run. Return what the caller must wait for."""
        run = self.run
        if run.pid != os.getpid():
            return None  # A forked child is on its way out through its parent's frames.
        with run.lock:
            if self.ended:
                return None
            self.ended = True
        try:
            self.begin()
            self._settle()
            self._hand_over(self._ended_or_empty(state, result, error))
            return self.afterwards()
        except Exception as internal:
            run.gap(internal)
            return None

    def _settle(self) -> None:
        run = self.run
        if self._uses_files:
            with inside(self):
                stdout.flush_wrapper()
            if isinstance(files := self.files, NodeFiles):
                files.finish()
        if self.parent is None:
            self.store_startup()
            run.settle_open_nodes(self)
            if not (run.has_calls or run.has_children or run.unsupported or self.offline):
                run.note_unsupported(NO_CALLS, _NO_CALLS_WARNING)

    def afterwards(self) -> Waitable | None:
        return self.run.sink.durable() if self.parent is None else None

    def _ended_or_empty(self, state: State, result: object, error: BaseException | None) -> Node:
        try:
            if not self._broken:
                return self.ended_node(state, result, error)
        except Exception as internal:
            self.run.gap(internal)
        return self.draft(state, Output(partial=True))

    def ended_node(self, state: State, result: object, error: BaseException | None) -> Node:
        """Return the finished node, with its redacted output or error."""
        redactor = self.run.redactor
        if self._store is not None and state == "returned" and not self.collector.streaming:
            result = self._store(result)
        if isinstance(self.collector, QueryCollector):
            self.collector.summary = self.captured.name
        output = self.collector.output(state, result, redactor)
        watch, self._watch = self._watch, None
        if watch is not None and (changed := watch.changes()) is not None:
            output.stream["changed"] = {side: redactor.data(changed[side]) for side in changed}
        self.attributes.update(output.attributes)
        if not self.executes and self.parent and self.shape != "exchange":
            for name in values.opaque_types(output.data)[:1]:
                what = selector_prefix(self.captured.kind, self.captured.name)
                self.parent.unsupported(f"{what}, whose result, a {name}, cannot be rebuilt")
        if isinstance(error, self._control_flow):
            self.attributes[semconv.NODE_CONTROL_FLOW] = True
        elif error is not None:
            self.attributes[semconv.ERROR_TYPE] = storable(type(error).__qualname__)
        if (
            self.parent
            and self.parent.captured.kind == "llm"
            and semconv.DIALECT in self.attributes
        ):
            for key in [key for key in self.attributes if key.startswith("gen_ai.")]:
                self.parent.attributes[key] = self.attributes.pop(key)
        task = running_task() if self.lane is current_lane() else None
        asked = task is not None and task.cancelling() > self._cancel_requests
        return self.draft(
            state,
            output,
            error_data=None if error is None else _stored_error(error, redactor),
            absorbed_cancel=asked and state in ("returned", "raised"),
        )

    def _hand_over(self, node: Node, ended: tuple[Mark, int] | None = None) -> None:
        """Give the run the finished node. `ended` is its end's mark and time, if that is past."""
        outcome = digest.fingerprint(digest.outcome(node))
        given = self.captured.fingerprint
        own_hash = digest.own_hash(node.kind, node.name, given.hash, outcome.hash)
        pieces = self.observations.printed
        printed = printed_text.redacted(pieces, self.run.redactor) if pieces else ()
        # The end is stamped last, as near as can be to when the caller gets its result.
        with self.run.lock:
            moments, entropy = self.observations.close()
            end, end_ns = ended or self._answered or (self.run.clock.stamp(), time_ns())
            vars(node).update(  # No one else has it yet.
                end=end,
                end_ns=end_ns,
                late=self.late,
                moments=moments,
                entropy=self.without_tokens(entropy),
                printed=printed,
            )
            self.holds_run = False
            self.run.take(node, own_hash, given.size + outcome.size)
        self.collector = ValueCollector()
        self.captured = (
            replace(self.captured, captured_objects=())
            if self.captured.captured_objects
            else self.captured
        )

    def draft(self, state: State, output: Output, **more: Any) -> Node:
        """Return a `Node` with what is known so far, and with the fields in `more`."""
        parent = self.parent
        return replace_fields(
            _BLANK,
            id=self.id,
            parent_id=parent.id if parent else None,
            kind=self.captured.kind,
            name=self.captured.name,
            state=state,
            source=self.source,
            shape=self.shape,
            input_data=self.captured.data,
            output_data=output.data,
            stream=output.stream,
            partial=output.partial,
            late=self.late,
            site=self.site,
            lane=self.lane.path_in(parent.id) if parent else "",
            start=self.start,
            chunk_marks=tuple(self.chunk_marks),
            remarks=self.remarks(),
            files=tuple(self.observations.files.copy().values()),
            variables=self.observations.variables.copy(),
            attributes=dict(self.attributes),
            trace_id=self.trace_id,
            span_parent_id=self.span_parent_id,
            start_ns=self.start_ns,
            **more,
        )

    def remarks(self) -> tuple[Remark, ...]:
        return tuple(self.observations.remarks)

    def snapshot(self) -> Node:
        with self.run.lock:
            moments, entropy = self.observations.so_far()
            node = self.draft(
                "open", Output(), moments=moments, entropy=self.without_tokens(entropy)
            )
        if self.parent is not None and not node.chunk_marks:
            return node
        attributes = self.run.root_attributes() if self.parent is None else {}
        return replace_fields(node, chunk_marks=(), attributes={**node.attributes, **attributes})


def _stored_error(error: BaseException, redactor: Redactor) -> Json:
    data = redactor.data(values.encode_error(error))
    if data == WITHHELD:
        data = values.encode_error(Exception(WITHHELD))
    return {**data, "value": values.set_incidentals_aside(data["value"])}


class RunEndedError(Exception):
    """The run ended while a call's input was being captured."""
