"""Records what hooks report during a call: clock reads, notes, files, output and timers."""

from __future__ import annotations

import os
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from hashlib import sha256
from typing import Any
from uuid import UUID

from playhead.boundary import callers
from playhead.boundary.lanes import Lane, current_lane, running_task
from playhead.boundary.real_time import time_ns
from playhead.boundary.scope import NULL_SCOPE, CallScope, ThreadJob, Timer, inside
from playhead.envelope import values
from playhead.envelope.files import FileState
from playhead.envelope.node import EXECUTING_KINDS, Draws, Node, Shape
from playhead.envelope.remarks import Remark, RemarkKind
from playhead.envelope.values import Json
from playhead.recorder.capture.input import CapturedCall
from playhead.recorder.observations import Observations, RecordedJob, RecordedTimer
from playhead.recorder.run import Run
from playhead_exporter.otlp import storable

_LONGEST_LANE = 200


class NodeEvents(CallScope):
    """The base of `OpenNode` that receives the hooks' reports, and keeps them in `observations`."""

    id: str
    run: Run
    lane: Lane
    captured: CapturedCall
    shape: Shape
    ended: bool
    parent: NodeEvents | None
    _SPAWN_FRAMES = 1 << 20
    """How many frames to search for the application's line that starts a task or thread."""

    def __init__(self) -> None:
        self.observations = Observations()
        self._counts: dict[str, int] = {}

    @abstractmethod
    def snapshot(self) -> Node:
        """Return the node as it is so far, in the state "open"."""

    def remark(self, kind: RemarkKind, name: str, value: object) -> None:
        lane, redactor = current_lane(), self.run.redactor
        # Another thread's remark may race with the end of this node, so its order is recorded.
        if lane is not self.lane and running_task() is None:
            self.sync_point(self.numbered(kind))()
        try:
            data = value if kind == "check" else redactor.data(values.encode(value))
            remark = Remark(
                kind,
                storable(redactor.text(name)),
                values.set_incidentals_aside(data),
                lane.path_in(self.id),
                storable(callers.call_site()),
                time_ns(),
            )
            with self.run.lock:
                holder = self._remark_holder()
                if holder is not None and holder.observations.remark(remark):
                    self.run.sink.opened(holder)
        except Exception as error:
            self.run.gap(error)

    def _remark_holder(self) -> NodeEvents | None:
        """Return this node or its nearest open ancestor, to store a note or a check on.

        Return None if that means leaving a node that a replay stubs: the stub would not repeat it.
        """
        holder: NodeEvents | None = self
        while holder is not None and holder.ended:
            holder = holder.parent if holder.captured.kind in EXECUTING_KINDS else None
        return holder

    def read(self, source: str, function: str, real: Callable[[], Json], *, clock: bool) -> Json:
        value = real()
        self.remember(source, function, value)
        return value

    def remember(self, source: str, function: str, value: Json) -> None:
        """Record a clock or random value that `function` has read from `source`."""
        try:
            if isinstance(value, str):
                value = self.run.redactor.text(value)
            lane = current_lane().path_in(self.id)
            with self.run.lock:
                holder, owner = self._holder()
                if holder is not None and holder.observations.draw(
                    source, function, owner, lane, value
                ):
                    self.run.sink.opened(holder)
        except Exception as error:
            self.run.gap(error)

    def without_tokens(self, entropy: tuple[Draws, ...]) -> tuple[Draws, ...]:
        """Replace each UUID that has turned out to be a secret, such as a new session's token."""
        is_secret = self.run.redactor.is_known_secret

        def checked(value: Json) -> Json:
            made = UUID(int=value[0]) if type(value) is list else None
            is_token = made is not None and is_secret(f"{made} {made.hex}")
            return [UUID(bytes=os.urandom(16), version=4).int, value[1]] if is_token else value

        return tuple(
            draws._replace(values=tuple(map(checked, draws.values)))
            if draws.source == "uuid.uuid4" and self.run.background and not self.offline
            else draws
            for draws in entropy
        )

    def made_secret(self, secret: str) -> None:
        try:
            if self.run.background is not None:  # Only a request or a job signs anyone in.
                self.run.redactor.inbound.secret(secret)
        except Exception as error:
            self.run.gap(error)

    def keep_file(self, state: FileState) -> None:
        """Record a file's state. It replaces an earlier state at the same position in the run."""
        redactor = self.run.redactor
        names = state.entries and {redactor.text(k): kind for k, kind in state.entries.items()}
        if (path := redactor.text(state.path)).startswith("/"):
            self._keep(
                "files",
                (path, state.place, names is None),
                replace(state, path=path, entries=names),
            )

    def read_variable(self, name: str, from_file: str | None = None) -> None:
        if self.executes and self.node is not None and name not in self.run.variables:
            with inside(NULL_SCOPE):
                self.store_variable(name, os.environ.get(name, from_file))

    def store_variable(self, name: str, value: str | None) -> None:
        try:
            self.run.variables.add(name)
            self._keep("variables", *self.run.redactor.inbound.data({name: value}).popitem())
        except Exception as error:
            self.run.gap(error)

    def _keep(self, what: str, key: Any, value: Any) -> None:
        with self.run.lock:
            if (holder := self._holder()[0]) is not None:
                kept = getattr(holder.observations, what)
                kept[key] = value
                # Journal them in case of a kill, but only as their number doubles: each write
                # repeats the earlier ones.
                if holder.executes and len(kept) & (len(kept) - 1) == 0:
                    self.run.sink.opened(holder)

    def printed(self, data: bytes, how: str) -> None:
        if (printing := self.run.printing) is None or self.node is None:
            return
        lane = current_lane().path_in(self.id)
        with self.run.lock:
            # A stub could not repeat what a tool's thread prints after the tool has returned.
            holder = self._holder()[0] if self.executes else self
            if holder is not None and not holder.observations.closed:
                place = 0 if self.executes else self.run.clock.places
                printing.add(holder.observations.printed, place, lane, data, how)

    def forks(self) -> None:
        self.run.has_children = True

    def note_moment(self, kind: Any, lane: Lane, site: str = "", delay: float = 0.0) -> None:
        if self.node is None:
            return
        with self.run.lock:
            holder, owner = self._holder()
            if holder is not None:
                path = lane.path_in(self.id)
                holder.observations.moment(kind, owner, path, site, delay, self.run.clock.stamp())

    def _holder(self) -> tuple[NodeEvents | None, str]:
        """Return the nearest node still taking events, and `self.id` if that is an ancestor."""
        holder: NodeEvents | None = self
        while holder is not None and holder.observations.closed:
            holder = holder.parent
        return holder, "" if holder is self else self.id

    def numbered(self, name: str) -> str:
        return self._numbered(name, current_lane())

    def _numbered(self, name: str, lane: Lane) -> str:
        # A task's counts go when the task does, so that a long run does not pile them up.
        counts = lane.counts if lane.node_id == self.id else self._counts
        counts[name] = count = counts.get(name, 0) + 1
        return f"{name if name.isascii() else storable(name)}#{count}"

    def spawn(self, name: str, *, needs_site: bool = True) -> Lane:
        parent = current_lane()
        start = parent.path if parent.node_id == self.id else ""
        if len(start) > _LONGEST_LANE:
            start = "/" + sha256(start.encode()).hexdigest()[:16]
        self.run.clock.concurrent = True
        site = needs_site and callers.call_site(self._SPAWN_FRAMES)
        # Counted by name, since a library may start a job of its own in one run only.
        return Lane(f"{start}/{self._numbered(name, parent)}", self.id, parent, site or parent.site)

    def sync_point(self, site: str, *, yields: bool = False) -> Callable[[], None]:
        return partial(self.note_moment, "point", current_lane(), site)

    def job(self, lane: Lane, *, application: bool, is_awaited: bool = False) -> ThreadJob:
        run = self.run
        run.jobs.add(job := RecordedJob(self.note_moment, lane, application, run.jobs))
        if not is_awaited and run.background and self.executes and run.background.add(lane):
            job.on_end = run.background.discard
        return job

    def task_started(self, lane: Lane, task: Any) -> None:
        if self.run.background is not None and self.executes:
            self.run.background.add_task(lane, task)

    def after_background(self, callback: Callable[[], object]) -> None:
        callback() if self.run.background is None else self.run.background.then(callback)

    def timer(self, site: str, delay: float, *, sleep: bool) -> Timer:
        return RecordedTimer(self.note_moment, current_lane(), site, delay, self.run.clock)
