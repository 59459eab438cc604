"""Records what a process does for all of its runs: its start-up, imports and connection set-up.

The nodes are kept in memory, since most processes never store a run that needs them. When a run is
stored, whatever is new goes into the log as a *start-up run*, and the run lists them all.
"""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import playhead_semconv as semconv
from playhead.boundary.lanes import Lane
from playhead.boundary.real_time import time_ns
from playhead.boundary.scope import NULL_SCOPE, Call, CallScope, inside
from playhead.boundary.system import files
from playhead.envelope import digest
from playhead.envelope.node import Draws, Mark, Node, replace_fields
from playhead.envelope.recording import STARTUP_ROOT
from playhead.envelope.statements import changes_a_setting, statement_of
from playhead.envelope.values import Json
from playhead.recorder.capture.input import capture_call
from playhead.recorder.capture.output import Output
from playhead.recorder.lock import process_lock
from playhead.recorder.open_node import OpenNode, RunOwner
from playhead.recorder.redaction import Redaction, RunRedactor
from playhead.recorder.run import Run
from playhead.recorder.sinks.base import Sink

PLAIN_KINDS = frozenset({"http", "process", "db"})
"""The kinds of call that are no run by themselves."""

_MAX_NODES = 10_000
_MAX_BYTES = 32 << 20
_MAX_SETUP_NODES = 500
_MAX_VARIABLES = 1_000
# A query such as `SELECT pg_backend_pid()` has a new answer on each connection.
_MAX_ANSWERS = 4
_CALL = Call("agent", "start-up", {})


class _StartupNode(OpenNode):
    """The parent of the process's own calls. It never ends, and the order of events is not kept."""

    def enter(self, call: Call) -> CallScope | None:
        if call.kind in PLAIN_KINDS:
            return super().enter(call)
        return self.run_owner.enter(call)

    def note_moment(self, kind: Any, lane: Lane, site: str = "", delay: float = 0.0) -> None:
        pass

    def tag(self, *_: Any) -> None:
        pass

    def child_context(self) -> None:
        return None


class _SetupNode(_StartupNode):
    """The parent of the calls that set up a connection. Their clock values are not recorded."""

    root: _StartupNode

    def remember(self, source: str, function: str, value: Json) -> None:
        pass

    def store_variable(self, name: str, value: str | None) -> None:
        self.root.store_variable(name, value)


class Startup(Sink):
    """The start-up of this process. `root` takes its calls in order, and `setup` each one once."""

    _instance: Startup | None = None

    def __init__(self, owner: RunOwner, redaction: Redaction) -> None:
        self.is_over = False
        """Whether the process has begun to serve requests or jobs."""
        self.nodes: list[Node] = []
        self._size = 0
        self._answers: dict[bytes, bytes] = {}
        self._answer_counts: Counter[bytes] = Counter()
        self._variables: dict[str, str | None] = {}
        # With an id of this form, no child process takes it for the run that started it.
        self.run = run = Run(self, dict, redaction, STARTUP_ROOT)
        run.clock.counts_turns = False
        captured = capture_call(_CALL, run.redactor, None, run.format)
        self.root = _StartupNode(owner, run, None, _CALL, captured)
        self.setup = _SetupNode(owner, run, None, _CALL, captured)
        self.setup.root = self.root
        self.root.site, self.root.start_ns, self.root.start = "", time_ns(), run.clock.stamp()
        files.switch_off(run.id)
        os.register_at_fork(after_in_child=lambda: setattr(run, "pid", os.getpid()))

    @classmethod
    def of(cls, owner: RunOwner, redaction: Redaction) -> Startup:
        """Return the one instance, which outlives `init()`, as a pool's connections do."""
        with process_lock(), inside(NULL_SCOPE):
            startup = cls._instance = cls._instance or cls(owner, redaction)
            startup.root.run_owner = startup.setup.run_owner = owner
            if startup.run.redactor.redaction is not redaction:
                startup.run.redactor = RunRedactor(redaction, lambda cause: None)
        return startup

    def share_variable(self, name: str, from_file: str | None) -> bool:
        """Store an environment variable, unless it has changed. Return whether it is stored."""
        with inside(NULL_SCOPE):
            value = os.environ.get(name, from_file)
        if name not in self._variables and len(self._variables) < _MAX_VARIABLES:
            self._variables[name] = value
            self.root.store_variable(name, value)
        return self._variables.get(name, "\0") == value

    def add(self, run_id: str, node: Node, size: int) -> None:
        self.run.leaves.clear()
        if node.parent_id == self.setup.id:
            if _sets_a_value(node) or not self._is_new_answer(node):
                return
            node = replace_fields(node, attributes={**node.attributes, semconv.NODE_SETUP: True})
        if len(self.nodes) < _MAX_NODES and self._size + size <= _MAX_BYTES:
            self._size += size
            self.nodes.append(node)
        else:
            self.run.note_unsupported("a start-up with more calls or data than is stored")

    def _is_new_answer(self, node: Node) -> bool:
        question = digest.fingerprint([node.kind, node.name, node.input_data]).hash
        answer = digest.fingerprint(digest.outcome(node)).hash
        # A failed attempt says nothing of the connections that later runs use.
        if node.state != "returned" and question in self._answers:
            return False
        is_full = self._answer_counts.total() >= _MAX_SETUP_NODES
        is_erratic = self._answer_counts[question] >= _MAX_ANSWERS
        if is_full or is_erratic or self._answers.get(question) == answer:
            return False
        self._answers[question] = answer
        self._answer_counts[question] += 1
        return True


class StartupWriter:
    """Writes the process's start-up to one sink. Each write has only what is new since the last."""

    def __init__(self, sink: Sink, facts: Callable[[], Mapping[str, Any]]) -> None:
        self.ids: tuple[str, ...] = ()
        """The ids of the start-up runs written so far."""
        self._sink, self._facts = sink, facts
        self._nodes = 0
        self._variables: set[str] = set()
        self._files: set[object] = set()
        self._draws: Counter[tuple[str, ...]] = Counter()

    def write(self, owner: RunOwner, redaction: Redaction) -> bool:
        """Write a start-up run if there is anything new, and return whether there was."""
        if Startup._instance is None:
            return False
        startup = Startup.of(owner, redaction)
        for node in list(startup.run.open.values()):
            if node.at_run_end is not None:  # A query whose cursor was left partly read.
                node.at_run_end()
        with startup.run.lock:
            seen = startup.root.observations
            nodes = startup.nodes[self._nodes :]
            variables = {k: v for k, v in seen.variables.items() if k not in self._variables}
            states = {k: v for k, v in seen.files.items() if k not in self._files}
            draws = tuple(filter(None, map(self._new_values, seen.so_far()[1])))
            if not (nodes or variables or states or draws):
                return False
            self._nodes += len(nodes)
            self._variables.update(variables)
            self._files.update(states)
            end, run_id = startup.run.clock.stamp(), os.urandom(16).hex()
            root = replace_fields(
                startup.root.draft("returned", Output(), end=end, end_ns=time_ns()),
                variables=variables,
                files=tuple(states.values()),
                entropy=draws,
                remarks=(),
            )
            self.ids += (run_id,)
        self._store(run_id, [root, *nodes], startup.run)
        return True

    def _new_values(self, draws: Draws) -> Draws | None:
        values = draws.values[self._draws[draws[:4]] :]
        self._draws[draws[:4]] += len(values)
        return draws._replace(values=values) if values else None

    def _store(self, run_id: str, nodes: list[Node], run: Run) -> None:
        """Store the nodes under new ids, since a forked process stores the same ones."""
        ids = {node.id: os.urandom(8).hex() for node in nodes}
        root_id, trace_id = ids[nodes[0].id], os.urandom(16).hex()
        stored = []
        for node in nodes:
            parent_id = node.parent_id and ids.get(node.parent_id, root_id)
            node = _with_current_rules(node, run.redactor)
            placed = {"parent_id": parent_id, "span_parent_id": parent_id, "trace_id": trace_id}
            stored.append(replace_fields(node, id=ids[node.id], **placed))
        stated = {**run.root_attributes(), **self._facts(), semconv.RUN_ROOT: STARTUP_ROOT}
        stated.pop(semconv.RUN_HAS_CHILDREN, None)
        root = replace(stored[0], attributes=stated, start=Mark(0, 0, 0))
        leaves = list(map(digest.leaf, stored))
        with run.lock:
            for node in stored[1:]:
                self._sink.add(run_id, node, 0)
            self._sink.keep_alive(run_id)
            self._sink.complete(run_id, root, leaves, run.gap_reason, 0)


def _sets_a_value(node: Node) -> bool:
    """Whether a query is a `SET`, which needs no answer, and may name the request's own user."""
    is_sql = node.attributes.get(semconv.DB_SYSTEM_NAME) != "redis"
    return is_sql and not node.failed and changes_a_setting(statement_of(node))


def _with_current_rules(node: Node, redactor: RunRedactor) -> Node:
    """Redact a node again, since `init(redact=...)` may have come after it."""
    if not redactor.redaction.rules:
        return node
    output = redactor.data(node.output_data)
    return replace_fields(
        node,
        input_data=redactor.data(node.input_data),
        output_data=output,
        stream=node.stream if output is node.output_data else {},
        variables=redactor.data(dict(node.variables)),
        files=tuple(replace(x, text=x.text and redactor.text(x.text)) for x in node.files),
    )
