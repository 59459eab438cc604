"""The nodes of a request's or job's run.

While the run is tentative, its root and its queries are not even encoded. They hold references.
"""

from __future__ import annotations

import os
import sys
import threading
import weakref
from collections.abc import Callable
from contextvars import copy_context
from functools import partial
from types import SimpleNamespace
from typing import Any

import playhead_semconv as semconv
from playhead.boundary import callers
from playhead.boundary.database import QueryResult
from playhead.boundary.lanes import Lane, current_lane
from playhead.boundary.real_time import time_ns
from playhead.boundary.scope import NULL_SCOPE, Call, CallScope, Inbound, Waitable, inside
from playhead.envelope.digest import fingerprint
from playhead.envelope.node import Mark, State
from playhead.envelope.values import Json
from playhead.recorder.capture.input import CapturedCall
from playhead.recorder.node_events import NodeEvents
from playhead.recorder.observations import Observations
from playhead.recorder.open_node import OpenNode, RunOwner
from playhead.recorder.service.caches import CacheFill, filling
from playhead.recorder.service.lazy import Lazy
from playhead.recorder.service.run import RequestRun
from playhead.recorder.startup import Startup
from playhead_exporter.otlp import storable

BACKGROUND_SECONDS = 300.0
"""How long after its response a run waits for the tasks and threads that it started."""

_WORTH_STORING = frozenset({"llm", "tool", "agent"})
_MAX_HELD_CHUNKS, _MAX_HELD_MOMENTS = 4, 32
_NOT_CAPTURED = {kind: CapturedCall(kind, "", {}, fingerprint({}), {}) for kind in ("agent", "db")}

_NO_REQUEST: Any = SimpleNamespace(shape="value", form="")
_DESCRIBING = NodeEvents.__init__, OpenNode._describe, OpenNode._join_trace

_waiting: weakref.WeakSet[RequestRun] = weakref.WeakSet()


class RequestNode(OpenNode):
    """A call in the run of a request or job."""

    run: RequestRun
    root: RequestRoot
    fill: CacheFill | None = None
    """The cache entry that this call, or one around it, is made to fill."""

    @property
    def node(self) -> OpenNode | None:
        run = self.run
        if run.background.departed and run.background.has_caller_departed():
            return None
        return self if not run.ended and run.pid == os.getpid() else super().node

    def enter(self, call: Call) -> CallScope | None:
        run, root = self.run, self.root
        # Only the first request imports a module, but every replay does.
        if callers.IMPORTS_IN_PROGRESS and callers.is_importing():
            return root.startup.root.enter(call)
        if self.node is None:
            if run.pid == os.getpid():
                # Work that outlasts a request is most likely for others, so it is not linked.
                return self.run_owner.enter(call)
        elif run.is_tentative:
            if call.kind in _WORTH_STORING:
                root.keep()
            elif run.is_full or self.is_same_call(call):
                return None
            elif call.kind == "db" and not (self.fill or filling.get()):
                return _DeferredQuery(self, lambda: call, starts_now=False)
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
        if callers.IMPORTS_IN_PROGRESS and callers.is_importing():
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
        if self.run.is_full:
            return compute(), None
        return CacheFill(self.id).run(self, compute, self.run.warm)

    def hit_cache(self, origin: object) -> bool:
        if isinstance(origin, CacheFill):
            try:
                origin.give_to(self, self.run.warm)
            except Exception as error:
                self.run.gap(error)
        return True


class _DeferredQuery(Lazy, RequestNode, set_by=_DESCRIBING):
    """A query in a tentative run. Its input and result are captured only if the run is stored."""

    captured = _NOT_CAPTURED["db"]
    parent: RequestNode
    _cancel_requests = sys.maxsize  # By the time that it is captured, that can no longer be told.

    def __init__(
        self, parent: RequestNode, describe: Callable[[], Call], *, starts_now: bool = True
    ) -> None:
        self.run = run = parent.run
        self.lane = lane = current_lane()
        self.parent, self._read_call, self._context = parent, describe, copy_context()
        self._site, lane.made_nodes = callers.call_site() or lane.site, True
        if starts_now:
            with run.lock:
                self.start_ns, self.start = time_ns(), run.clock.stamp()
        run.put_off(self._capture_input)

    def _prepare(self) -> None:
        NodeEvents.__init__(self)
        self.root, self.run_owner = self.parent.root, self.parent.run_owner
        self.id, self.site = os.urandom(8).hex(), storable(self._site)
        self._call = self._context.run(self._read_call)
        self._context.run(self._describe, self._call, self.captured)

    def replace_input(self, call: Call) -> None:
        self.prepare()
        super().replace_input(call)

    def _capture_input(self) -> None:
        if self.captured is _NOT_CAPTURED["db"]:
            self.replace_input(self._call)
        with self.run.lock:
            if not self.ended:
                self.run.open[self.id] = self

    def begin(self) -> None:
        with self.run.lock:
            if self.start is None:
                self.start_ns, self.start = time_ns(), self.run.clock.stamp()

    def finish(self, state: State, result: object, error: BaseException | None) -> Waitable | None:
        run = self.run
        with run.lock:
            if run.is_tentative and not self.ended:
                if self.start is None:
                    self.begin()
                self.ended, end = True, self._answered or (run.clock.stamp(), time_ns())
                size = result.size if type(result) is QueryResult else 0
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


class RequestRoot(Lazy, RequestNode, set_by=_DESCRIBING):
    """The root of a request's or job's run."""

    inbound: Inbound
    parent, site, executes = None, "", True
    captured = _NOT_CAPTURED["agent"]
    _timer: threading.Timer | None = None
    # The frames of a server and a framework are many, and none of them is the application's.
    _SPAWN_FRAMES = 12

    def __init__(
        self, owner: RunOwner, run: RequestRun, inbound: Inbound, startup: Startup
    ) -> None:
        self.id, self._counts = os.urandom(8).hex(), {}
        self.run_owner, self.run, self.startup, self.inbound = owner, run, startup, inbound
        self.lane, self._context = current_lane(is_listed=False), copy_context()
        self._held_chunks: list[tuple[Callable[[], object], Mark]] = []
        self._held_moments: list[tuple[Any, Lane, str, float, Mark]] = []
        self.start_ns, self.start = time_ns(), run.clock.stamp()

    def _prepare(self) -> None:
        self.run.prepare()
        self.observations = Observations()
        for kind, lane, site, delay, mark in self._held_moments:
            self.observations.moment(kind, "", lane.path_in(self.id), site, delay, mark)
        self.new_secrets: list[str] = []
        """The tokens that the application made before the request was captured."""
        call = Call("agent", "", {}, self.inbound.shape)
        self._context.run(self._describe, call, self.captured)
        for read, mark in self._held_chunks:
            self.collector.add(read())
            self.chunk_marks.append(mark)
        self._held_chunks.clear()
        if not self.run.ended:
            self.run.open = {self.id: self, **self.run.open}

    @property
    def root(self) -> RequestRoot:  # type: ignore[override]
        return self

    def watch(self, call: Call) -> None:
        return None

    def begin(self) -> None:
        pass

    def hold_query(self, describe: Callable[[], Call]) -> CallScope | None:
        run = self.run
        is_plain = run.is_tentative and not (run.ended or run.is_full or run.background.departed)
        is_for_others = callers.IMPORTS_IN_PROGRESS or filling.get() or run.pid != os.getpid()
        if is_plain and not is_for_others:
            return _DeferredQuery(self, describe)
        return None

    def hold_chunk(self, read: Callable[[], object]) -> None:
        with self.run.lock:
            if not self.is_prepared and len(self._held_chunks) < _MAX_HELD_CHUNKS:
                self._held_chunks.append((read, self.run.clock.stamp()))
                return
        self.chunk(read())

    def note_moment(self, kind: Any, lane: Lane, site: str = "", delay: float = 0.0) -> None:
        with self.run.lock:
            if not self.is_prepared and len(self._held_moments) < _MAX_HELD_MOMENTS:
                self._held_moments.append((kind, lane, site, delay, self.run.clock.stamp()))
                return
        super().note_moment(kind, lane, site, delay)

    def capture(self, *, again: bool = False) -> None:
        """Capture the request, as far as the application has read it."""
        if again or self.captured is _NOT_CAPTURED["agent"]:
            self.prepare()
            try:
                with inside(NULL_SCOPE):
                    call = self.inbound.describe()
            except Exception as error:
                self.run.gap(error)
            else:
                self.replace_input(call)
            for secret in tuple(self.new_secrets):
                OpenNode.made_secret(self, secret)
            self.new_secrets.clear()

    def keep(self) -> None:
        """Store the run, which has turned out to call a model, a tool or an agent."""
        inbound, run = self.inbound, self.run
        if inbound is _NO_REQUEST:
            return  # Another thread has just discarded it.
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
                self.join(self.inbound.carrier())
        except Exception as error:
            self.run.gap(error)

    def after_background(self, callback: Callable[[], object]) -> None:
        run = self.run
        with run.lock:
            if run.is_tentative and not run.background.lanes:
                return self._discard()
        super().after_background(callback)
        self._limit_waiting()

    def _discard(self) -> None:
        """Hold the run's lock."""
        self.ended = True
        self.run.discard()
        # Otherwise the request's objects would stay in a cycle, for the garbage collector.
        self.inbound = _NO_REQUEST
        self._held_chunks.clear()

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
                self._discard()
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
