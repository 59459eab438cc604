"""The run of one request or job.

It is *tentative* until it calls a model, a tool or an agent, and most never do. Until then nothing
is stored, and the request and its queries are not even encoded: their nodes only hold references.
"""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import playhead_semconv as semconv
from playhead.boundary import callers
from playhead.boundary.database import QueryResult
from playhead.boundary.real_time import time_ns
from playhead.boundary.scope import NULL_SCOPE, Call, CallScope, Inbound, Waitable, inside
from playhead.boundary.system import files
from playhead.envelope.digest import fingerprint
from playhead.envelope.node import Mark, Node, State
from playhead.envelope.values import Json
from playhead.recorder.background import Background
from playhead.recorder.capture.input import CapturedCall
from playhead.recorder.open_node import OpenNode, RunOwner
from playhead.recorder.redaction import Redaction
from playhead.recorder.run import Run
from playhead.recorder.service.caches import CacheFill, filling
from playhead.recorder.sinks.base import Sink
from playhead.recorder.startup import Startup
from playhead_exporter.errors import PlayheadError

BACKGROUND_SECONDS = 300.0
"""How long after its response a run waits for the tasks and threads that it started."""

_WORTH_STORING = frozenset({"llm", "tool", "agent"})
_MAX_HELD_BYTES = 64 << 20
_NODE_BYTES = 2_000
_NOT_CAPTURED = {kind: CapturedCall(kind, "", {}, fingerprint({}), {}) for kind in ("agent", "db")}

_waiting: weakref.WeakSet[RequestRun] = weakref.WeakSet()


class _HeldNodes(Sink):
    """The sink of a tentative run."""

    def __init__(self, run: RequestRun) -> None:
        self._run = weakref.ref(run)
        self.outer_span = run.real_sink.outer_span  # type: ignore[method-assign]

    def add(self, run_id: str, node: Node, size: int) -> None:
        if (run := self._run()) is not None:
            run.put_off(partial(run.store, node, size), size)


class RequestRun(Run):
    background: Background

    def __init__(
        self, sink: Sink, facts: Callable[[], Mapping[str, Any]], redaction: Redaction
    ) -> None:
        self.real_sink = sink
        super().__init__(_HeldNodes(self), facts, redaction)
        self.is_tentative, self.clock.counts_turns = True, False
        self.background = Background()
        self.warm: set[tuple[CacheFill, bool]] = set()
        """The cache fills whose calls this run has, each with whether a replay repeats them."""
        self._put_off: list[Callable[[], None]] = []
        self._held_bytes = 0

    @property
    def is_full(self) -> bool:
        return self.is_tentative and self._held_bytes > _MAX_HELD_BYTES

    def put_off(self, work: Callable[[], None], size: int = 0) -> None:
        """Do some work only if the run is stored. Until then it holds about `size` bytes."""
        with self.lock:
            if self.is_tentative:
                self._held_bytes += size + _NODE_BYTES
                if self.is_full or self.ended:
                    self._put_off.clear()
                else:
                    self._put_off.append(work)
                return
        work()

    def store(self, node: Node, size: int) -> None:
        with self.lock:
            self.real_sink.add(self.id, node, size)

    def gap(self, error: BaseException, *, logged: bool = False) -> None:
        self.put_off(partial(super().gap, error, logged=logged))

    def note_unsupported(self, what: str, warning: str = "") -> None:
        self.put_off(partial(super().note_unsupported, what, warning))

    def take(self, node: Node, own_hash: bytes, size: int) -> None:
        if (fill := getattr(self.open.get(node.id), "fill", None)) is not None:
            fill.add_node(node, own_hash, size)
        super().take(node, own_hash, size)

    def keep(self) -> None:
        """Store the run from now on, and all that was put off."""
        with self.lock:
            was_full, work, self._put_off = self.is_full, self._put_off, []
            self.is_tentative, self.clock.counts_turns, self.sink = False, True, self.real_sink
        if was_full:
            limit = f"{_MAX_HELD_BYTES >> 20} MB"
            self.gap(PlayheadError(f"it used over {limit} of data before its first model call"))
        for each in work:
            each()
        with self.lock:
            for node in list(self.open.values()):
                self.sink.opened(node)

    def discard(self) -> None:
        """End a tentative run. Hold `lock`."""
        self.ended = True
        self._put_off.clear()
        self.open.clear()
        files.switch_off(self.id)


class RequestNode(OpenNode):
    """A call in the run of a request or job."""

    run: RequestRun
    root: RequestRoot
    fill: CacheFill | None = None
    """The cache entry that this call, or one around it, is made to fill."""

    @property
    def node(self) -> OpenNode | None:
        background = self.run.background
        return None if background.departed and background.has_caller_departed() else super().node

    def enter(self, call: Call) -> CallScope | None:
        run, root = self.run, self.root
        # Only the first request imports a module, but every replay does.
        if callers.is_importing():
            return root.startup.root.enter(call)
        if self.node is None and run.pid == os.getpid():
            # Work that outlasts a request is most likely for other requests, so it is not linked.
            return self.run_owner.enter(call)
        if run.is_tentative and self.node is not None:
            if call.kind in _WORTH_STORING:
                root.keep()
            elif run.is_full or self.is_same_call(call):
                return None
            elif call.kind == "db" and not (self.fill or filling.get()):
                return _DeferredQuery(self, call)
            else:
                root.capture()  # It has the secrets that this call may repeat.
        return super().enter(call)

    def new_child(self, call: Call, captured: CapturedCall) -> OpenNode:
        child = RequestNode(self.run_owner, self.run, self, call, captured)
        child.root, child.fill = self.root, filling.get() or self.fill
        return child

    def tags_to_pass(self) -> dict[str, Any]:
        # A request that is never stored still passes its sender's tags on to jobs and services.
        if self.run.is_tentative:
            self.root.join_sender()
        return super().tags_to_pass()

    def read_variable(self, name: str, from_file: str | None = None) -> None:
        # The application may keep the value, for requests that then do not read it.
        if self.executes and not self.root.startup.share_variable(name, from_file):
            super().read_variable(name, from_file)

    def store_variable(self, name: str, value: str | None) -> None:
        self.run.put_off(partial(super().store_variable, name, value))

    def remember(self, source: str, function: str, value: Json) -> None:
        if callers.is_importing():
            self.root.startup.root.remember(source, function, value)
            return
        if (fill := filling.get()) is not None and fill.parent_id == self.id:
            fill.add_value(source, function, value)
        super().remember(source, function, value)

    def made_secret(self, secret: str) -> None:
        if self.root.captured is _NOT_CAPTURED["agent"]:
            self.root.new_secrets.append(secret)
        else:
            super().made_secret(secret)

    def fill_cache(self, compute: Callable[[], Any]) -> tuple[Any, object]:
        if self.run.is_tentative and self.run.is_full:
            return compute(), None
        return CacheFill(self.id).run(self, compute, self.run.warm)

    def hit_cache(self, origin: object) -> bool:
        if isinstance(origin, CacheFill):
            try:
                origin.give_to(self, self.run.warm)
            except Exception as error:
                self.run.gap(error)
        return True


class _DeferredQuery(RequestNode):
    """A query in a tentative run. Its input and result are captured only if the run is stored."""

    def __init__(self, parent: RequestNode, call: Call) -> None:
        super().__init__(parent.run_owner, parent.run, parent, call, _NOT_CAPTURED["db"])
        self.root, self._call = parent.root, call
        self.run.put_off(self._capture_input)
        self.run.open[self.id] = self

    def _capture_input(self) -> None:
        if self.captured is _NOT_CAPTURED["db"]:
            self.replace_input(self._call)

    def finish(self, state: State, result: object, error: BaseException | None) -> Waitable | None:
        run = self.run
        with run.lock:
            if run.is_tentative and not self.ended:
                self.begin()
                self.ended, end = True, self._answered or (run.clock.stamp(), time_ns())
                run.open.pop(self.id, None)
                size = result.size if isinstance(result, QueryResult) else 0
                run.put_off(partial(self._capture_outcome, state, result, error, end), size)
                return None
        self._capture_input()
        return super().finish(state, result, error)

    def _capture_outcome(
        self, state: State, result: object, error: BaseException | None, end: tuple[Mark, int]
    ) -> None:
        try:
            self._hand_over(self._ended_or_empty(state, result, error), end)
        except Exception as internal:
            self.run.gap(internal)


class RequestRoot(RequestNode):
    """The root of a request's or job's run."""

    def __init__(
        self, owner: RunOwner, run: RequestRun, inbound: Inbound, startup: Startup
    ) -> None:
        call = Call("agent", "", {}, inbound.shape)
        super().__init__(owner, run, None, call, _NOT_CAPTURED["agent"])
        self.startup, self._inbound, self.site = startup, inbound, ""
        self._timer: threading.Timer | None = None
        self.new_secrets: list[str] = []
        """The tokens that the application made before the request was captured."""
        self.start_ns, self.start = time_ns(), run.clock.stamp()

    @property
    def root(self) -> RequestRoot:  # type: ignore[override]
        return self

    def watch(self, call: Call) -> None:
        return None

    def begin(self) -> None:
        pass

    def capture(self, *, again: bool = False) -> None:
        """Capture the request, as far as the application has read it."""
        if again or self.captured is _NOT_CAPTURED["agent"]:
            try:
                with inside(NULL_SCOPE):
                    call = self._inbound.describe()
            except Exception as error:
                self.run.gap(error)
            else:
                self.replace_input(call)
            for secret in tuple(self.new_secrets):
                OpenNode.made_secret(self, secret)
            self.new_secrets.clear()

    def keep(self) -> None:
        """Store the run, which has turned out to call a model, a tool or an agent."""
        inbound, run = self._inbound, self.run
        self.capture(again=True)
        self.attributes[semconv.RUN_ROOT] = inbound.form
        self.attributes[semconv.RUN_PROTOCOL] = inbound.protocol
        try:
            with inside(NULL_SCOPE):
                self.attributes.update(inbound.entry_point())
        except Exception as error:
            run.gap(error)
        self.join_sender()
        for what in list(self.startup.run.unsupported):
            run.note_unsupported(f"{what}, in its start-up")
        self.store_startup()
        run.keep()
        self._limit_waiting()

    def join_sender(self) -> None:
        try:
            with inside(NULL_SCOPE):
                self.join(self._inbound.carrier())
        except Exception as error:
            self.run.gap(error)

    def after_background(self, callback: Callable[[], object]) -> None:
        super().after_background(callback)
        self._limit_waiting()

    def _limit_waiting(self) -> None:
        """Make sure that a stored run ends, even if a task that it started never does."""
        run = self.run
        if run.background.is_awaited and not (run.is_tentative or self._timer):
            _waiting.add(run)
            self._timer = threading.Timer(BACKGROUND_SECONDS, run.background.stop_waiting)
            self._timer.daemon = True
            try:
                with inside(NULL_SCOPE):
                    self._timer.start()
            except RuntimeError:  # No thread can be started.
                run.background.stop_waiting()

    def finish(self, state: State, result: object, error: BaseException | None) -> Waitable | None:
        with self.run.lock:
            if self.run.is_tentative:
                self.ended = True
                self.run.discard()
        if self.ended:
            return None
        if self._timer is not None:
            self._timer.cancel()
        for lane in list(self.run.background.lanes):
            self.note_moment("left", lane)
        self.capture(again=True)
        return super().finish(state, result, error)


def end_waiting_runs() -> None:
    """End the runs that only wait for their background work, as the process exits."""
    for run in list(_waiting):
        run.background.stop_waiting()
