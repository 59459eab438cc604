"""A replay under way: it takes in each call, and makes a node of it."""

from __future__ import annotations

import os
import sys
from dataclasses import replace
from typing import TYPE_CHECKING, NoReturn

import playhead_semconv as semconv
from playhead.boundary import callers
from playhead.boundary.http import HttpRequest
from playhead.boundary.lanes import current_lane, running_task
from playhead.boundary.real_time import monotonic
from playhead.boundary.scope import Call, CallScope, ChildContext, Scope, Waitable
from playhead.envelope.digest import fingerprint
from playhead.envelope.node import Mark, Node
from playhead.envelope.recording import Recording
from playhead.envelope.selectors import Selector
from playhead.envelope.values import Json
from playhead.isolation import audit
from playhead.recorder import run_metadata
from playhead.recorder.capture.input import CapturedCall, capture_call
from playhead.recorder.open_node import OpenNode, RunEndedError
from playhead.replayer.divergence import Finding
from playhead.replayer.isolation import Children
from playhead.replayer.live_calls import LiveCalls
from playhead.replayer.matching.id_map import FreshIds, renamed
from playhead.replayer.matching.policy import Choice
from playhead.replayer.matching.pseudonym_alignment import outline
from playhead.replayer.node import ReplayedNode
from playhead.replayer.options import InvalidOptionError, Options
from playhead.replayer.scheduler.waits import Pumps, SlotTurn, Until
from playhead.replayer.state import FailsClosed
from playhead.replayer.stray_calls import Outsiders
from playhead.replayer.stubs.injection import Substituter
from playhead.replayer.unmatched import LeftBehind, Unanswered

if TYPE_CHECKING:
    pass


class Replayer(FailsClosed):
    """It is also the scope of the replay's block, outside the root."""

    def __init__(self, recording: Recording, options: Options, children: Children) -> None:
        super().__init__(recording, options, children)
        self.plan = self.chooser.plan
        self.substituter = Substituter(self)
        self.fresh_ids = FreshIds(recording)
        self.pumps = Pumps(self.schedule)
        self.counterparts: dict[str, Node] = {}
        """The recorded node for each node of the result."""
        self.live_nodes: set[str] = set()
        self.bad_option: InvalidOptionError | None = None
        """What proved wrong only at a call. It stops the replay as a divergence does."""
        self.outsiders = Outsiders(self)
        self.left_behind = {
            (moment.owner or node.id, moment.lane)
            for node in recording.nodes
            for moment in node.moments
            if moment.kind == "left"
        }
        named = map(Selector.parse, (*options.live, *options.fallback))
        self.starts_programs = any(each.kind == "process" for each in named)
        """For an older recording, which has no nodes to name: whether its programs are to run."""
        self._live_calls, self._block_root = LiveCalls(self), BlockRoot(self)

    @property
    def root_form(self) -> str:
        return str(self.recording.root.attributes.get(semconv.RUN_ROOT, "function"))

    def open(self) -> Scope:
        """The scope for the block. Unless a function was recorded, the block is itself the root."""
        if self.root_form == "function":
            return self
        root = self.admit(None, Call("agent", self.recording.name, {}, tags=self.recording.tags))
        if (turn := self.turn(self.recording.root.start)) is not None:
            turn.wait()
        root.begin()
        return root

    # As a scope.

    def enter(self, call: Call) -> CallScope | None:
        root = self.root
        if (
            root
            and root.ended
            and root.source == "fault"
            and not (self.matcher.used or self.closed)
        ):
            self._begin_run()  # The run is one call, and this is its retry.
        if self.root is None and not self.closed and self.run.pid == os.getpid():
            return None if self.passes(call) else self.admit(None, call)
        return self.enter_after(call, None)

    def enter_after(self, call: Call, node: OpenNode | None) -> CallScope | None:
        if self.run.pid != os.getpid():
            recorded = node and self.counterparts.get(node.id)
            origin = f"{recorded.id if recorded else ''}/fork"
            return self.children.started_by(origin, is_live=False).scope().enter(call)
        lane = current_lane()
        finding = self.explain.after_the_end(self.capture_call(call, None), callers.call_site())
        self.refuse(finding, lane)

    def check_credentials(self, request: HttpRequest) -> None:
        try:
            self._live_calls.require_credentials(request, None)
        except InvalidOptionError as error:
            self._stop_for(error, "http")

    def child_context(self) -> ChildContext:
        return self.children

    def root_has_ended(self) -> None:
        """For a replay that has no block to end it."""

    @property
    def is_being_debugged(self) -> bool:
        return audit.Debugger.was_started or "pydevd" in sys.modules

    # Calls.

    def admit(self, parent: ReplayedNode | None, call: Call) -> OpenNode:
        self.check()
        if parent is not None and parent is self.root and self._block_root.is_entered_by(call):
            return parent
        captured = self.capture_call(call, parent)
        lane = current_lane().path_in(parent.id) if parent else ""
        with self.run.lock:
            choice = self.choose(parent, call, self.fresh_ids.as_recorded(captured), lane)
            if isinstance(choice, Finding):
                return self._unanswered(parent, call, captured, choice)
            if self.options.varying:
                choice = self.fresh_ids.as_made(choice)
            try:
                choice = self.substituter.substituted(choice, call)
                if choice.source == "live" and isinstance(call.input, HttpRequest):
                    self._live_calls.require_credentials(call.input, captured)
            except InvalidOptionError as error:
                self._stop_for(error, captured.kind)
            if choice.source == "live":
                self._check_live(call)
                self._live_calls.let_through(parent, captured, choice.recorded)
            node = ReplayedNode(self, parent, call, choice)
            try:
                node.register()
            except RunEndedError:
                self.enter_after(call, parent)
            if (recorded := choice.recorded) is not None:
                self.matcher.used.add(recorded.id)
                self.counterparts[node.id] = recorded
                self.comparison.note_opaque(recorded, captured.data, "input")
                self.substituter.admitted(node)
            if parent is None:
                self.root = node
                self.disk.start()
                self.rescue.lanes.append(node.lane)
                node.attributes.update(self.root_facts(call))
        if call.at_hand is not None and recorded is not None:
            self.privacy.bind_result(call.at_hand, recorded, self.run.redactor)
        return node

    def _check_live(self, call: Call) -> None:
        if (finding := self.found_elsewhere()) is not None:
            self.diverge(finding)
        if isinstance(call.input, HttpRequest):
            self.require_no_served_address(self.variables.source_in(call.input.url.split("/")[2]))
        elif call.shape == "process":
            self.require_no_served_address(
                self.variables.source_in(repr([call.input, call.context]))
            )
            self.let_through(f"the program {call.name}")

    def _stop_for(self, error: InvalidOptionError, kind: str) -> NoReturn:
        self.bad_option = self.bad_option or (None if self.finding else error)
        self.diverge(Finding(kind, kind, (str(error),)))

    def failed_next_in(self, parent: ReplayedNode, call: Call) -> bool:
        if parent.recorded is None:
            return False
        captured, lane = self.capture_call(call, parent), current_lane().path_in(parent.id)
        with self.run.lock:
            match = self.matcher.equal(parent.recorded, captured, lane)
            if match is None or match.node.state != "raised":
                return False
            siblings, used = self.matcher.siblings(parent.recorded), self.matcher.used
            due = (n for n in siblings if (n.shape, n.lane) == ("exchange", lane))
            return next((node for node in due if node.id not in used), None) is match.node

    def passes(self, call: Call) -> bool:
        """Whether a call is to be no node, and run as unmarked code does."""
        return call.shape == "process" and self.format == 1

    def choose(
        self, parent: ReplayedNode | None, call: Call, captured: CapturedCall, lane: str
    ) -> Choice | Finding:
        return self.chooser.choose(parent.choice if parent else None, captured, lane)

    def review(self, result: Recording) -> list[Node]:
        """Give the recorded nodes that were left unused, and fail if that is not allowed."""
        recording, used = self.recording, self.matcher.used | self.substituter.given_back
        ran = {
            node.id for node in recording.nodes if node.id in used and self.chooser.executes(node)
        }
        unused = [
            node
            for node in recording.nodes
            if node.parent_id in ran
            and node.id not in used
            and node.id not in self.ignoring.left_out
        ]
        # A new error explains the calls that did not follow, better than they explain it.
        crashed = result.root.state == "raised" and recording.root.state != "raised"
        if unused and self.options.strict and not crashed:
            self.fail(self.explain.unused(unused))
        return unused

    def _unanswered(
        self, parent: ReplayedNode | None, call: Call, captured: CapturedCall, finding: Finding
    ) -> Unanswered:
        if (
            parent is not None
            and parent.recorded
            and (parent.recorded.id, current_lane().path_in(parent.id)) in self.left_behind
        ):
            return LeftBehind(self, parent, call, captured, finding)
        racing = self.schedule.concurrent or self.schedule.timers
        # While it waits the other tasks go on, and a live one must not act on a failed replay.
        acts = self.options.live or self.options.fallback
        if parent is None or running_task() is None or not racing or acts:
            self.diverge(finding)
        self.unanswered.append(node := Unanswered(self, parent, call, captured, finding))
        return node

    def take_back(self, node: ReplayedNode) -> None:
        with self.run.lock:
            self.run.open.pop(node.id, None)
            if (recorded := self.counterparts.pop(node.id, None)) is not None:
                self.matcher.take_back(recorded)

    def root_facts(self, call: Call) -> dict[str, object]:
        stated = self.recording.root.attributes
        kept = {key: stated[key] for key in (semconv.RUN_ROOT, semconv.RUN_SKIP) if key in stated}
        return {**run_metadata.of_root(call), **kept}

    def capture_call(self, call: Call, parent: ReplayedNode | None) -> CapturedCall:
        try:
            parent_kind = parent.captured.kind if parent else None
            captured = capture_call(call, self.run.redactor, parent_kind, self.format)
            if self.isolation.overlay.is_empty:
                return captured
            data = self.without_scratch(captured.data)
            return (
                captured
                if data == captured.data
                else replace(captured, data=data, fingerprint=fingerprint(data))
            )
        except Exception as error:
            line = f"Playhead could not read this call ({type(error).__name__}) to match it."
            self.diverge(Finding(call.kind, call.kind, (line,), site=callers.call_site()))

    def without_scratch(self, data: Json) -> Json:
        """A temporary file is in the scratch area. In the recording it was in the folder itself."""
        return renamed(data, {self.isolation.overlay.root: ""})

    def run_end(self) -> Until:
        """A wait for the root to end, which gives up once nothing has happened for too long."""

        def over() -> bool:
            idle = monotonic() - self.schedule.progress
            return self.run.ended or self.schedule.abandoned or idle > self.recorded_seconds + 1

        return Until(self.schedule, over)

    def turn(self, mark: Mark | None, *, in_flight: bool = False) -> Waitable | None:
        slot = self.schedule.slot(mark)
        return None if slot is None else SlotTurn(self.pumps, slot, in_flight)


class BlockRoot:
    def __init__(self, replayer: Replayer) -> None:
        self._replayer, self._free = replayer, replayer.root_form == "block"

    def is_entered_by(self, call: Call) -> bool:
        """Whether this is the recorded `run()`, inside a block that already stands for it."""
        replayer, root = self._replayer, self._replayer.recording.root
        if not self._free or call.tags is None:
            return False
        if outline(name := replayer.run.redactor.text(call.name)) != outline(root.name):
            return False
        if any(
            (node.kind, node.name, node.input_data) == ("agent", root.name, {})
            for node in replayer.matcher.siblings(root)
        ):
            return False
        bindings = replayer.privacy.bindings
        proposal = bindings.by_place(root.name, name)
        if bindings.applied(name, proposal) != root.name:
            return False
        bindings.bind(proposal, root, "name")
        self._free = False
        if len(replayer.matcher.used) == 1:
            replayer.entropy.rewind()  # What the block read before the run was not recorded.
        return True
