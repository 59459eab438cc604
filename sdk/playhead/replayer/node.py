"""A call in progress during a replay."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from playhead.boundary import callers
from playhead.boundary.lanes import Lane, current_lane
from playhead.boundary.real_time import monotonic
from playhead.boundary.scope import (
    Call,
    CallEvent,
    CallScope,
    ChildContext,
    Scope,
    ThreadJob,
    Timer,
    Waitable,
)
from playhead.envelope import digest
from playhead.envelope.node import EXECUTING_KINDS, Node, State, replace_fields
from playhead.envelope.remarks import Remark
from playhead.envelope.values import Json
from playhead.isolation.kernel import passes
from playhead.recorder.capture.call_watch import ArgumentWatcher, mutable_arguments
from playhead.recorder.open_node import OpenNode, RunOwner
from playhead.replayer.isolation import ChildSetup
from playhead.replayer.matching.call_matcher import Choice, Substitute
from playhead.replayer.messages import opted_out
from playhead.replayer.scheduler.timers import PacedJob, PacedTimer, paced_point
from playhead.replayer.scheduler.waits import Delay
from playhead.replayer.scope import ReplayScope
from playhead.replayer.stubs.process import ProcessStub
from playhead.replayer.stubs.recorded import RecordedStub, SubstituteStub


class NodeOwner(ReplayScope, RunOwner, ABC):
    """The callbacks that a node needs from its replayer, besides `RunOwner.enter_after`."""

    @abstractmethod
    def admit(self, parent: ReplayedNode | None, call: Call) -> OpenNode:
        """Return the node for a call that is made inside `parent`."""

    @abstractmethod
    def is_unrecorded(self, call: Call) -> bool:
        """Whether a call gets no node, and runs as ordinary code does."""

    @abstractmethod
    def on_node_ended(self, node: ReplayedNode, ended: Node) -> None:
        """Handle the end of `node`, whose final record is `ended`. The run's lock is held."""

    def on_root_ended(self) -> None:
        """Called after the root node has ended and been recorded."""


class ReplayedNode(ReplayScope, OpenNode):
    """One call of a replay. It is recorded like any other, and compared with its counterpart.

    `choice` is what the matcher chose for it. If `stub` is set, the call's own code does not run.
    """

    def __init__(
        self, owner: NodeOwner, parent: ReplayedNode | None, call: Call, choice: Choice
    ) -> None:
        self.choice = recorded, source, captured, substitute = choice
        self._owner, self.state, self.isolation = owner, owner.state, owner.isolation
        state = self.state
        super().__init__(owner, state.run, parent, call, captured)
        self.recorded, self.source = recorded, source
        self._live_ancestors: frozenset[str] = parent._live_ancestors if parent else frozenset()
        """The ids of the live nodes that this one is inside, and its own if it is live."""
        self._stub: RecordedStub | None = None
        self.writes_for_real = parent is not None and parent.writes_for_real
        self._kernel_passes: list[str | None] = []
        if source == "live":
            self._live_ancestors |= {self.id}
            # A live model needs the network, but not the disk.
            self.writes_for_real |= captured.kind not in ("llm", "http")
        elif call.shape == "process":
            if substitute or not (recorded and state.matching.plan.executes(recorded)):
                if substitute is None:
                    assert recorded is not None
                    substitute = Substitute(recorded, is_recorded=True)
                self._set_stub(ProcessStub(state, self, substitute, mutable_arguments(call)))
        elif substitute is not None:
            self._set_stub(SubstituteStub(state, self, substitute, mutable_arguments(call)))
        elif captured.kind not in EXECUTING_KINDS:
            assert recorded is not None
            self._set_stub(RecordedStub(state, self, recorded, mutable_arguments(call)))
        self.is_live = bool(self._live_ancestors)

    def _set_stub(self, stub: RecordedStub) -> None:
        self.stub = self.collector = self._stub = stub
        self.shape = stub.shape
        answered = {k: v for k, v in stub.recorded.attributes.items() if ".run." not in k}
        self.attributes = answered | self.attributes

    def watch(self, call: Call) -> ArgumentWatcher | None:
        runs = self.choice.source == "live" or call.kind in EXECUTING_KINDS
        return super().watch(call) if runs else None

    def lane_path(self) -> str:
        """Return the name of the calling thread or task, relative to this node."""
        return current_lane().path_in(self.id)

    @property
    def _recorded_id(self) -> str:
        return self.recorded.id if self.recorded else ""

    # What the program does inside this node.

    @property
    def _is_importing(self) -> bool:
        """Whether a request is importing a module. What that does is part of the start-up."""
        return self.run.background is not None and callers.is_importing()

    def enter(self, call: Call) -> CallScope | None:
        if self._is_importing:
            return self.setup_scope().enter(call)
        if self.node is None:
            return self._owner.enter_after(call, self)
        if self.is_same_call(call) or self._owner.is_unrecorded(call):
            return None
        return self._owner.admit(self, call)

    def leave_out(self, call: Call) -> None:
        if call.kind not in EXECUTING_KINDS and not self.is_live:
            self.state.refuse(opted_out(call, callers.call_site()), current_lane())

    def check_program(self, program: str, client: str) -> None:
        if self.format == 1 and not self.is_live and self.state.matching.plan.starts_programs:
            # Nothing says when such a program ends.
            passes.grant("network")
            passes.grant("disk")
            self.isolation.check_program(program, client, is_live=True, has_nodes=False)
        else:
            super().check_program(program, client)

    def child_environment(self, *, is_python: bool) -> Mapping[str, str | None]:
        is_restarted = self._recorded_id in self.state.matching.plan.restarted_ids
        if is_python and (is_restarted or self.format == 1):
            return self._child_setup("program").environment(joins=True)
        return super().child_environment(is_python=is_python)

    def child_context(self) -> ChildContext:
        return self._child_setup(self.numbered("job"))

    def _child_setup(self, name: str) -> ChildSetup:
        origin = f"{self._recorded_id}/{name}"
        return self.state.child_setup.started_by(origin, is_live=self.writes_for_real)

    def unsupported(self, what: str) -> None:
        """Ignore an unrecordable operation. A replay refuses or reports those elsewhere."""

    def is_next_call(self, call: Call) -> bool:
        return self._is_next(call, failed=False)

    def next_call_failed(self, call: Call) -> bool:
        return self._is_next(call, failed=True)

    def _is_next(self, call: Call, *, failed: bool) -> bool:
        if self.recorded is None:
            return False
        captured, index = self.state.capture(call, self), self.state.matching.index
        with self.run.lock:
            return index.is_next(self.recorded, captured, self.lane_path(), failed=failed)

    def recorded_result(self, call: Call) -> object:
        given = self.state.capture(call, self).data
        children = self.state.matching.index.children(self.recorded) if self.recorded else ()
        equal = (x for x in children if (x.kind, x.input_data) == (call.kind, given))
        return next((x.output for x in equal if x.state == "returned"), None)

    def skipped_scope(self, url: str) -> Scope:
        return super().skipped_scope(url) if self.is_live else self._owner.skipped_scope(url)

    def read(self, source: str, function: str, real: Callable[[], Json], *, clock: bool) -> Json:
        if self._is_importing and (startup := self.setup_scope().node) is not None:
            return startup.read(source, function, real, clock=clock)
        node_id, lane = self._recorded_id, self.lane_path()
        value = self.state.entropy.read(node_id, lane, source, function, real, clock=clock)
        self.remember(source, function, value)
        return self.state.privacy.bindings.restore(value) if isinstance(value, str) else value

    def fill_cache(self, compute: Callable[[], Any]) -> tuple[Any, object]:
        return compute(), self.run.background and self.run.id

    def hit_cache(self, origin: object) -> bool:
        return origin == self.run.id  # Another run's answers are never served.

    def verdict(self, check: str, function: str, real: Callable[[], Json]) -> Json:
        if self.is_live or not self.state.privacy.hides_anything:
            return real()
        self.state.matching.comparison.note_exempt(
            f"{check} in {function}: the signature or password was not checked again, "
            "and the recorded verdict was served"
        )
        return super().verdict(check, function, real)

    def spawn(self, name: str, *, needs_site: bool = True) -> Lane:
        self.state.schedule.concurrent = True
        return super().spawn(name)

    def sync_point(self, site: str, *, yields: bool = False) -> Callable[[], None]:
        record = super().sync_point(site)
        if self.recorded is None:
            return record
        key = "point", self.recorded.id, self.lane_path(), site
        return paced_point(self.state.pacer, record, key, yields=yields)

    def job(self, lane: Lane, *, application: bool, is_awaited: bool = False) -> ThreadJob:
        job, state = super().job(lane, application=application, is_awaited=is_awaited), self.state
        state.schedule.threaded = True
        if self.recorded is None:
            return job
        is_late = (self.recorded.id, lane.path) in state.schedule.late_lanes
        run_end = state.run_end() if is_late else None
        return PacedJob(state.pacer, job, self.recorded.id, lane, run_end)

    def timer(self, site: str, delay: float, *, sleep: bool) -> Timer:
        state, lane = self.state, current_lane()
        return PacedTimer(
            state.pacer,
            super().timer(site, delay, sleep=sleep),
            ("timer", self._recorded_id, lane.path_in(self.id), site),
            lane,
            delay,
            sleep=sleep,
            others_live=lambda: bool(state.live_nodes - self._live_ancestors),
            check=state.check_aborting,
        )

    # The node's own events, from its start to its end.

    def turn(self, event: CallEvent) -> Waitable | None:
        recorded, pacer, schedule = self.recorded, self.state.pacer, self.state.schedule
        if recorded is None or self.ended:
            return None
        if event is CallEvent.START:
            if self.source == "live" and (delayed := self.choice.substitute) and not self.start:
                return Delay.until(schedule, monotonic() + delayed.delay)
            return None if self.start else pacer.turn(recorded.start)
        if event is CallEvent.CHUNK:
            marks = recorded.chunk_marks[len(self.chunk_marks) : len(self.chunk_marks) + 1]
            return pacer.turn(marks[0]) if marks else None
        with self.run.lock:
            schedule.drop(recorded, "chunk")
            slot = schedule.slot(recorded.end)
            # A call that timed out in the recording must not be held until it times out again.
            if slot is None or recorded.state == "cancelled":
                return None
            if self.is_live and schedule.is_behind_a_timer(slot):
                return None
        return pacer.turn(recorded.end)

    def begin(self) -> None:
        if self.start is not None:
            return
        with self.run.lock:
            super().begin()
            if self._stub and self.recorded is not None and self.choice.substitute is None:
                self._copy_subtree(self.recorded)
            if self.recorded is not None and self.recorded.late:
                self.run.mark_late(self)
            if self.source == "live" and not self.ended:
                self.state.live_nodes.add(self.id)
                needed = ("network", "disk", "program") if self.writes_for_real else ("network",)
                self._kernel_passes += map(passes.grant, needed)
            if self.shape == "process" and self.recorded is not None and not self._stub:
                self.state.schedule.drop(self.recorded)  # A real child cannot be paced.
        if (served := self._served_node) is not None and not self.ended:
            self.state.effects.begin(self, served)
        if not self.ended:
            self.state.check()  # The replay may have failed while this call waited for its turn.

    def _copy_subtree(self, recorded: Node) -> None:
        """Copy the recorded nodes below a stubbed call into the result, since none of them runs."""
        below = list(self.state.recording.subtree(recorded))[1:]
        if below and below[0].id in self.state.counterparts:
            return  # It is served a second time, and a node has only one parent.
        marks = [mark for node in below for mark in (node.start, *node.chunk_marks, node.end)]
        marks += [moment.mark for node in below for moment in node.moments]
        fresh = {mark: self.run.clock.stamp() for mark in sorted(filter(None, marks))}
        for node in below:
            parent_id = self.id if node.parent_id == recorded.id else node.parent_id
            copy = replace(
                node,
                parent_id=parent_id,
                span_parent_id=parent_id,
                trace_id=self.trace_id,
                source=self.source,
                printed=(),  # The stub prints that again, as its own output.
                start=node.start and fresh[node.start],
                chunk_marks=tuple(fresh[mark] for mark in node.chunk_marks),
                end=node.end and fresh[node.end],
                moments=tuple(each._replace(mark=fresh[each.mark]) for each in node.moments),
            )
            self.state.counterparts[copy.id] = node
            self.run.leaves.append(digest.leaf(copy))
            self.run.sink.add(self.run.id, copy, 0)

    @property
    def _served_node(self) -> Node | None:
        """The recorded node if the stub serves its answer. None for an override or a fault."""
        given = self.choice.substitute
        return self.recorded if self._stub and (given is None or given.is_recorded) else None

    def finish(self, state: State, result: object, error: BaseException | None) -> Waitable | None:
        if state == "cancelled" and self.start is None and self.parent is not None:
            # Cancelled before its turn: in the recording this call never got as far as a node.
            self.ended = True
            with self.run.lock:
                self.run.open.pop(self.id, None)
                if (recorded := self.state.counterparts.pop(self.id, None)) is not None:
                    self.state.matching.index.mark_unused(recorded)
        if not self.ended and self.run.pid == os.getpid():
            while self._kernel_passes:
                passes.revoke(self._kernel_passes.pop())
            if (served := self._served_node) is not None and served.state == state:
                self.state.effects.end(served)
            elif self.recorded is not None and not (self._stub or self.kind in EXECUTING_KINDS):
                self.state.disk.forget_changes_of(self.recorded, shows_disk=self.writes_for_real)
        return super().finish(state, result, error)

    def ended_node(self, state: State, result: object, error: BaseException | None) -> Node:
        replay, stub, recorded = self.state, self._stub, self.recorded
        if stub is not None and stub.ended_as_recorded:
            node = self.draft(
                state,
                stub.output(state, None, self.run.redactor),
                error_data=stub.recorded.error_data,
                absorbed_cancel=stub.recorded.absorbed_cancel,
            )
        else:
            node = super().ended_node(state, result, error)
            if not self.isolation.overlay.is_empty:
                node = replace_fields(node, output_data=replay.without_scratch(node.output_data))
        with self.run.lock:
            replay.live_nodes.discard(self.id)
            if recorded is not None:
                replay.schedule.drop(recorded)
            self._owner.on_node_ended(self, node)
        if state in ("cancelled", "closed"):
            replay.pacer.on_event()  # An event like any other, though nothing waited for it.
        if node.parent_id is None and not all(each.was_cancelled() for each in replay.unmatched):
            replay.fail(replay.unmatched[0].finding)
        if node.kind not in EXECUTING_KINDS:
            self._set_backoff(stub is not None and (node.failed or self.choice.is_faulted))
        is_served = stub is not None and (stub.ended_as_recorded or self.choice.substitute)
        if recorded is None or is_served or replay.finding:
            return node
        comparison = replay.matching.comparison
        node = comparison.normalize(node, recorded)
        # The root is judged when the replay closes, once it is known what it left unused.
        if self.parent is not None and (finding := comparison.judge(node, recorded)):
            replay.fail(finding)
        return node

    def _set_backoff(self, failed: bool) -> None:
        """Mark whether the caller's next sleep is a back-off before a retry, and can be skipped."""
        # The lane that sleeps may be the one that started the lane that called.
        lane: Lane | None = self.lane
        while lane is not None:
            lane.backoff, lane = "" if failed else None, lane.parent

    def remarks(self) -> tuple[Remark, ...]:
        return self._stub.recorded.remarks if self._stub else super().remarks()

    def afterwards(self) -> Waitable | None:
        if self.parent is None:
            self._owner.on_root_ended()
        return None
