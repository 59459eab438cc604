"""A node of a replay. It is recorded like any other, and set against its recorded counterpart."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from playhead.boundary import callers
from playhead.boundary.http import HttpRequest
from playhead.boundary.lanes import Lane, current_lane
from playhead.boundary.real_time import monotonic
from playhead.boundary.scope import (
    Call,
    CallScope,
    ChildContext,
    Event,
    Files,
    Job,
    Scope,
    Timer,
    Waitable,
)
from playhead.envelope import digest
from playhead.envelope.node import EXECUTING_KINDS, Node, State, revised
from playhead.envelope.remarks import Remark
from playhead.envelope.values import Json
from playhead.isolation.kernel import passes
from playhead.recorder.capture.call_watch import CallWatch, changeable
from playhead.recorder.open_node import OpenNode
from playhead.replayer.isolation import Children
from playhead.replayer.matching.policy import Choice
from playhead.replayer.messages import opted_out
from playhead.replayer.scheduler.timers import PacedJob, PacedTimer, paced_point
from playhead.replayer.scheduler.waits import Delay
from playhead.replayer.stubs.process import ProcessStub
from playhead.replayer.stubs.recorded import RecordedStub
from playhead.replayer.stubs.substitute import SubstituteStub

if TYPE_CHECKING:
    from playhead.replayer.replayer import Replayer


class ReplayedNode(OpenNode):
    offline = True

    def __init__(
        self,
        replayer: Replayer,
        parent: ReplayedNode | None,
        call: Call,
        choice: Choice,
    ) -> None:
        self.choice = recorded, source, captured, substitute = choice
        self.arguments = changeable(call)
        super().__init__(replayer, replayer.run, parent, call, captured)
        self.replayer, self.recorded, self.source = replayer, recorded, source
        self.live_above: frozenset[str] = parent.live_above if parent else frozenset()
        """The ids of the live nodes that this one is in, itself included."""
        self._stub: RecordedStub | None = None
        self.writes_for_real: bool = parent is not None and parent.writes_for_real
        self._passes: list[str | None] = []
        if source == "live":
            self.live_above |= {self.id}
            # A live model needs the network, but not the disk.
            self.writes_for_real |= captured.kind not in ("llm", "http")
        elif call.shape == "process":
            if substitute or not (recorded and replayer.chooser.executes(recorded)):
                self._serve_from(ProcessStub(self, recorded, substitute))
        elif substitute is not None:
            self._serve_from(SubstituteStub(self, substitute))
        elif captured.kind not in EXECUTING_KINDS:
            assert recorded is not None
            self._serve_from(RecordedStub(self, recorded))

    def watch(self, call: Call) -> CallWatch | None:
        runs = self.choice.source == "live" or call.kind in EXECUTING_KINDS
        return super().watch(call) if runs else None

    def _serve_from(self, stub: RecordedStub) -> None:
        self.stub = self.gatherer = self._stub = stub
        self.shape = stub.shape
        answered = {k: v for k, v in stub.played.attributes.items() if ".run." not in k}
        self.attributes = answered | self.attributes

    def enter(self, call: Call) -> CallScope | None:
        if self.node is None:
            return self.replayer.enter_after(call, self)
        if self.is_same_call(call) or self.replayer.passes(call):
            return None
        return self.replayer.admit(self, call)

    def leave_out(self, call: Call) -> None:
        if call.kind not in EXECUTING_KINDS and not self.live_above:
            finding = opted_out(call, callers.call_site())
            self.replayer.refuse(finding, current_lane())

    def incompatible(self, reason: str) -> None:
        self.replayer.incompatible(reason)

    @property
    def files(self) -> Files:
        return self.replayer.isolation.live if self.writes_for_real else self.replayer.files

    def check_network(self, host: str, port: int | None, client: str = "") -> None:
        self.replayer.guard(host, port, client, is_live=bool(self.live_above))

    def check_write(self, path: str, client: str) -> None:
        self.replayer.isolation.check_write(path, client, is_live=self.writes_for_real)

    def check_program(self, program: str, client: str) -> None:
        replayer = self.replayer
        has_nodes = self.format > 1
        is_live = bool(self.live_above) or (not has_nodes and replayer.starts_programs)
        if is_live and not (has_nodes or self.live_above):
            passes.give("network"), passes.give("disk")  # Nothing says when such a program ends.
        replayer.isolation.check_program(program, client, is_live=is_live, has_nodes=has_nodes)

    def diverts(self, path: str) -> bool:
        return self.replayer.isolation.diverts(path, is_live=self.writes_for_real)

    def read_variable(self, name: str) -> None:
        self.replayer.read_variable(name)

    def recorded_variable(self, name: str) -> str | None:
        return self.replayer.variables.recorded.get(name)

    def let_through(self, what: str) -> None:
        self.replayer.let_through(what)

    def child_environment(self, *, is_python: bool) -> Mapping[str, str | None]:
        free = self.replayer.child_environment(is_python=is_python)
        is_restarted = (
            self.recorded is not None and self.recorded.id in self.replayer.chooser.restarted
        )
        if not (is_python and (is_restarted or self.format == 1)):
            return free
        return self._for_a_child("program").environment(joins=True)

    def child_context(self) -> ChildContext:
        return self._for_a_child(self.numbered("job"))

    def _for_a_child(self, what: str) -> Children:
        origin = f"{self.recorded.id if self.recorded else ''}/{what}"
        return self.replayer.children.started_by(origin, is_live=self.writes_for_real)

    def unsupported(self, what: str) -> None:
        """A replay refuses such a thing, or lets it through and says so."""

    def unchecked(self, what: str) -> None:
        self.replayer.comparison.unchecked[what] = None

    def check(self) -> None:
        self.replayer.check()

    def check_credentials(self, request: HttpRequest) -> None:
        self.replayer.check_credentials(request)

    def failed_next(self, call: Call) -> bool:
        return self.replayer.failed_next_in(self, call)

    def skipped_scope(self, url: str) -> Scope:
        return super().skipped_scope(url) if self.live_above else self.replayer.skipped_scope(url)

    def turn(self, event: Event) -> Waitable | None:
        recorded = self.recorded
        if recorded is None or self.ended:
            return None
        if event is Event.START:
            if self.source == "live" and (late := self.choice.substitute) and not self.start:
                return Delay.until(self.replayer.schedule, monotonic() + late.delay)
            return None if self.start else self.replayer.turn(recorded.start)
        if event is Event.CHUNK:
            marks = recorded.chunk_marks[len(self.chunk_marks) : len(self.chunk_marks) + 1]
            return self.replayer.turn(marks[0]) if marks else None
        schedule = self.replayer.schedule
        with self.run.lock:
            schedule.drop(recorded, "chunk")
            slot = schedule.slot(recorded.end)
            # Changed code that is now in time must not be made to miss its deadline again.
            if slot is None or recorded.state == "cancelled":
                return None
            if self.live_above and schedule.is_behind_a_timer(slot):
                return None
        return self.replayer.turn(recorded.end)

    def begin(self) -> None:
        if self.start is not None:
            return
        with self.run.lock:
            super().begin()
            if self._stub and self.recorded is not None and self.choice.substitute is None:
                self._bring_subtree(self.recorded)
            if self.recorded is not None and self.recorded.late:
                self.run.leave_behind(self)
            if self.source == "live" and not self.ended:
                self.replayer.live_nodes.add(self.id)
                needed = ("network", "disk", "program") if self.writes_for_real else ("network",)
                self._passes += map(passes.give, needed)
            if self.shape == "process" and self.recorded is not None and not self._stub:
                self.replayer.schedule.drop(self.recorded)  # A real child keeps to no schedule.
        if (played := self._as_recorded) is not None and not self.ended:
            self.replayer.effects.begin(self, played)
        if not self.ended:
            self.replayer.check()  # It may have failed while this call waited for its turn.

    def finish(self, state: State, result: object, error: BaseException | None) -> Waitable | None:
        if state == "cancelled" and self.start is None and self.parent is not None:
            # Cancelled before its turn: in the recording this call never got as far as a node.
            self.ended = True
            self.replayer.take_back(self)
        if not self.ended and self.run.pid == os.getpid():
            self._leave_effects(state)
        return super().finish(state, result, error)

    @property
    def _as_recorded(self) -> Node | None:
        """The recorded node, if this is its stub and no override or fault."""
        given = self.choice.substitute
        return self.recorded if self._stub and (given is None or given.is_recorded) else None

    def _leave_effects(self, state: State) -> None:
        while self._passes:
            passes.take_back(self._passes.pop())
        if (played := self._as_recorded) is not None and played.state == state:
            self.replayer.effects.end(played)
        elif self.recorded is not None and not (self._stub or self.kind in EXECUTING_KINDS):
            self.replayer.disk.forget_changes_of(self.recorded, shows_disk=self.writes_for_real)

    def afterwards(self) -> Waitable | None:
        if self.parent is None:
            self.replayer.root_has_ended()
        return None

    def _bring_subtree(self, recorded: Node) -> None:
        below = list(self.replayer.recording.subtree(recorded))[1:]
        if below and below[0].id in self.replayer.counterparts:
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
                printed=(),  # The stub prints that again, as its own.
                start=node.start and fresh[node.start],
                chunk_marks=tuple(fresh[mark] for mark in node.chunk_marks),
                end=node.end and fresh[node.end],
                moments=tuple(each._replace(mark=fresh[each.mark]) for each in node.moments),
            )
            self.replayer.counterparts[copy.id] = node
            self.run.leaves.append(digest.leaf(copy))
            self.run.sink.add(self.run.id, copy, 0)

    def as_ended(self, state: State, result: object, error: BaseException | None) -> Node:
        stub, recorded = self._stub, self.recorded
        if stub is not None and stub.ended_as_recorded:
            output = stub.output(state, None, self.run.redactor)
            node = self.draft(
                state,
                output,
                error_data=stub.played.error_data,
                absorbed_cancel=stub.played.absorbed_cancel,
            )
        else:
            node = super().as_ended(state, result, error)
            if not self.replayer.isolation.overlay.is_empty:
                node = revised(node, output_data=self.replayer.without_scratch(node.output_data))
        with self.run.lock:
            self.replayer.live_nodes.discard(self.id)
            if recorded is not None:
                self.replayer.schedule.drop(recorded)
            if self.source == "live" and self.replayer.options.varying:
                self.replayer.fresh_ids.learn(node, recorded)
            if self.replayer.schedule.disturbed:
                self.replayer.substituter.ended(self, node)
        if state in ("cancelled", "closed"):
            self.replayer.pumps.counted()  # An event like any other, though nothing waited for it.
        if node.parent_id is None and not all(n.was_cancelled for n in self.replayer.unanswered):
            self.replayer.fail(self.replayer.unanswered[0].finding)
        if node.kind not in EXECUTING_KINDS:
            made = self.choice.substitute
            spoilt = self.source == "fault" and made is not None and not made.is_recorded
            self._set_backoff(stub is not None and (node.failed or spoilt))
        if stub is not None and self.choice.substitute is not None:
            return node
        if recorded is None or (stub and stub.ended_as_recorded) or self.replayer.finding:
            return node
        node = self.replayer.comparison.unmasked(node, recorded)
        # The root is judged at the close, once it is known what it left unused.
        if self.parent is not None and (finding := self.replayer.comparison.judge(node, recorded)):
            self.replayer.fail(finding)
        return node

    def remarks(self) -> tuple[Remark, ...]:
        return self._stub.played.remarks if self._stub else super().remarks()

    def _set_backoff(self, failed: bool) -> None:
        # The lane that sleeps may be the one that started the lane that called.
        lane: Lane | None = self.lane
        while lane is not None:
            lane.backoff, lane = "" if failed else None, lane.parent

    def read(self, source: str, function: str, real: Callable[[], Json], *, clock: bool) -> Json:
        node_id = self.recorded.id if self.recorded else ""
        lane = current_lane().path_in(self.id)
        value = self.replayer.entropy.read(node_id, lane, source, function, real, clock=clock)
        self.remember(source, function, value)
        return self.replayer.privacy.bindings.served(value) if isinstance(value, str) else value

    def spawn(self, name: str) -> Lane:
        self.replayer.schedule.concurrent = True
        return super().spawn(name)

    def sync_point(self, site: str, *, yields: bool = False) -> Callable[[], None]:
        again = super().sync_point(site)
        if self.recorded is None:
            return again
        key = "point", self.recorded.id, current_lane().path_in(self.id), site
        return paced_point(self.replayer.pumps, again, key, yields=yields)

    def job(self, lane: Lane, *, application: bool) -> Job:
        again = super().job(lane, application=application)
        self.replayer.schedule.threaded = True
        if self.recorded is None:
            return again
        replayer, where = self.replayer, (self.recorded.id, lane.path)
        run_end = replayer.run_end() if where in replayer.left_behind else None
        return PacedJob(replayer.pumps, again, self.recorded.id, lane, run_end)

    def timer(self, site: str, delay: float, *, sleep: bool) -> Timer:
        replayer, lane = self.replayer, current_lane()
        key = "timer", self.recorded.id if self.recorded else "", lane.path_in(self.id), site
        return PacedTimer(
            replayer.pumps,
            super().timer(site, delay, sleep=sleep),
            key,
            lane,
            delay,
            sleep=sleep,
            others_live=lambda: bool(replayer.live_nodes - self.live_above),
            check=replayer.check_stuck,
        )
