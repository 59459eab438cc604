"""A replay under way: it takes in each call, and fails closed."""

from __future__ import annotations

import os
from collections.abc import Callable
from time import monotonic
from typing import NoReturn

import playhead_semconv as semconv
from playhead.boundary import callers
from playhead.boundary.http import HttpRequest
from playhead.boundary.lanes import Lane, current_lane, running_task
from playhead.boundary.scope import Call, Crossing, Passport, Scope, Turn, Unwind
from playhead.envelope.node import Mark, Node
from playhead.envelope.recording import Recording
from playhead.envelope.selectors import series
from playhead.record import facts, skipping
from playhead.record.intake import Intake, take_in
from playhead.record.open_node import Home, OpenNode, RunHasEnded
from playhead.record.run import Run
from playhead.record.sink import MemorySink
from playhead.replay import placeholders
from playhead.replay.aligning import outline
from playhead.replay.allowance import Allowance
from playhead.replay.choosing import Choice, Chooser
from playhead.replay.comparing import Comparison
from playhead.replay.divergence import Divergence, Finding
from playhead.replay.entropy import ServedEntropy
from playhead.replay.explaining import Explainer
from playhead.replay.fresh_ids import FreshIds
from playhead.replay.hosts import AllowedHosts, Unreachable
from playhead.replay.ignoring import Ignoring
from playhead.replay.matching import Matcher
from playhead.replay.options import BadOption, Options
from playhead.replay.outsiders import Outsiders
from playhead.replay.privacy import Privacy
from playhead.replay.replayed_node import ReplayedNode
from playhead.replay.rescue import Rescue
from playhead.replay.schedule import Schedule
from playhead.replay.slots import expected_slots
from playhead.replay.substituting import Substituter
from playhead.replay.unanswered import LeftBehind, Unanswered
from playhead.replay.waiting import Pumps, SlotTurn, Until


class Replayer(Home):
    """It is also the scope of the replay's block, outside the root."""

    offline = True

    def __init__(self, recording: Recording, options: Options, children: Passport) -> None:
        """`children` says how calls are treated in the processes that the program starts."""
        self.recording, self.options, self._children = recording, options, children
        self.ignoring = Ignoring(recording, options)
        self.matcher = Matcher(recording, self.ignoring)
        self.explain = Explainer(recording, options, self.matcher)
        self.privacy = Privacy(recording)
        self.comparison = Comparison(
            self.ignoring, self.explain, self.privacy.bindings, options.strict
        )
        self.chooser = Chooser(recording, options, self.matcher, self.comparison)
        self.plan = self.chooser.plan
        self.substituter = Substituter(self)
        self.entropy = ServedEntropy(recording, options.fresh_entropy)
        self.fresh_ids, self._allowance = FreshIds(), Allowance(options.most_live)
        slots = expected_slots(recording, self.chooser.executes, self.ignoring.left_out)
        self.schedule = Schedule(recording, slots)
        self.pumps = Pumps(self.schedule)
        self.recorded_seconds = sum(slot.gap for slot in slots)
        self._begin_run()
        self.counterparts: dict[str, Node] = {}
        """The recorded node for each node of the result."""
        self.live_nodes: set[str] = set()
        self.unanswered: list[Unanswered] = []
        self.finding: Finding | None = None
        self.bad_option: BadOption | None = None
        """What proved wrong only at a call. It stops the replay as a divergence does."""
        self.notes = dict.fromkeys(f"The recording has a gap: {gap}." for gap in recording.gaps)
        self.closed = False
        self.on_divergence: Callable[[Divergence], None] | None = None
        self.outsiders = Outsiders(self)
        self.block_lane = current_lane()
        self.rescue = Rescue(self.block_lane)
        self._skip = options.all_skipped(recording)
        self.left_behind = {
            (moment.owner or node.id, moment.lane)
            for node in recording.nodes
            for moment in node.moments
            if moment.kind == "left"
        }
        self._hosts = AllowedHosts(options.allow_hosts)
        self._block_root_free = self.root_form == "block"

    def _begin_run(self) -> None:
        self.sink = MemorySink()
        self.run = Run(
            self.sink, lambda: facts.of_process(facts.git_build_id()), self.privacy.redaction
        )
        self.root: ReplayedNode | None = None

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

    def enter(self, call: Call) -> Crossing | None:
        root = self.root
        if (
            root
            and root.ended
            and root.source == "fault"
            and not (self.matcher.used or self.closed)
        ):
            self._begin_run()  # The run is one call, and this is its retry.
        if self.root is None and not self.closed and self.run.pid == os.getpid():
            return self.admit(None, call)
        return self.enter_after(call, self.run)

    def enter_after(self, call: Call, run: Run) -> Crossing | None:
        if run.pid != os.getpid():
            return self._children.scope().enter(call)
        lane = current_lane()
        finding = self.explain.after_the_end(self._take_in(call, None), callers.call_site())
        self.refuse(finding, lane)

    def skips(self, url: str) -> bool:
        return skipping.matches(self._skip, url)

    def aside(self, url: str) -> Scope:
        shown = self.run.redactor.url(url).partition("?")[0]

        def note(host: str) -> None:
            self.notes[
                f"A request to {shown} is skipped, and found no network. "
                f"{self.options.spell('allow_hosts', host)} would let it through."
            ] = None

        return Unreachable(self._hosts, note)

    def check_network(self, host: str, port: int | None) -> None:
        self.guard(host, port, None)

    def misfit(self, reason: str) -> None:
        root = self.recording.root
        lines = (f"Replay cannot go on, because {reason}.", "A tool might run for real.")
        advice = "Install a version that docs/integrations.md lists, or upgrade Playhead."
        self.refuse(Finding(root.selector, root.title, lines, (advice,)), current_lane())

    def passport(self) -> Passport:
        return self._children

    def passport_from(self, run: Run) -> Passport:
        return self._children

    # Calls.

    def admit(self, parent: ReplayedNode | None, call: Call) -> OpenNode:
        self.check()
        if parent is not None and parent is self.root and self._is_root_again(call):
            return parent
        intake = self._take_in(call, parent)
        lane = current_lane().path_in(parent.id) if parent else ""
        with self.run.lock:
            choice = self.choose(parent, call, self.fresh_ids.as_recorded(intake), lane)
            if isinstance(choice, Finding):
                return self._unanswered(parent, call, intake, choice)
            if self.options.varying:
                choice = self.fresh_ids.as_made(choice)
            try:
                choice = self.substituter.substituted(choice, call)
                if choice.source == "live" and isinstance(call.input, HttpRequest):
                    self._require_key(call.input, intake)
            except BadOption as error:
                self.bad_option = self.bad_option or (None if self.finding else error)
                self.diverge(Finding(intake.kind, intake.kind, (str(error),)))
            if choice.source == "live":
                self._count_live(parent, intake)
            if choice.source == "live" and (
                note := self.privacy.live_note(intake, choice.recorded)
            ):
                self.notes[note] = None
            node = ReplayedNode(self, parent, call, choice)
            try:
                node.register()
            except RunHasEnded:
                self.enter_after(call, self.run)
            if (recorded := choice.recorded) is not None:
                self.matcher.used.add(recorded.id)
                self.counterparts[node.id] = recorded
                self.comparison.note_opaque(recorded, intake.data, "input")
                self.substituter.admitted(node)
            if parent is None:
                self.root = node
                self.rescue.lanes.append(node.lane)
                node.attributes.update(self.root_facts(call))
        if call.at_hand is not None and recorded is not None:
            self.privacy.bind_result(call.at_hand, recorded, self.run.redactor)
        return node

    def _count_live(self, parent: ReplayedNode | None, intake: Intake) -> None:
        is_model = parent is not None and (parent.source, parent.intake.kind) == ("live", "llm")
        if finding := self._allowance.refusal(intake, parent.id if parent and is_model else None):
            self.diverge(finding)

    def _require_key(self, request: HttpRequest, intake: Intake) -> None:
        if (variable := placeholders.missing_key(request)) is None:
            return
        what = f"A call of {series(intake.kind, intake.name)} is to run live"
        if not placeholders.is_local(request):
            raise BadOption(f"{what}, but {variable} is not set. Set it: nothing was sent.")
        self.notes[f"{what}, and {variable} is not set, so it carries a placeholder."] = None

    def passes(self, call: Call) -> bool:
        """Whether a call is to be no node, and run as unmarked code does."""
        return False

    def choose(
        self, parent: ReplayedNode | None, call: Call, intake: Intake, lane: str
    ) -> Choice | Finding:
        return self.chooser.choose(parent.choice if parent else None, intake, lane)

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
        self, parent: ReplayedNode | None, call: Call, intake: Intake, finding: Finding
    ) -> Unanswered:
        if (
            parent is not None
            and parent.recorded
            and (parent.recorded.id, current_lane().path_in(parent.id)) in self.left_behind
        ):
            return LeftBehind(self, parent, call, intake, finding)
        racing = self.schedule.concurrent or self.schedule.timers
        # While it waits the other tasks go on, and a live one must not act on a failed replay.
        acts = self.options.live or self.options.fallback
        if parent is None or running_task() is None or not racing or acts:
            self.diverge(finding)
        self.unanswered.append(node := Unanswered(self, parent, call, intake, finding))
        return node

    def take_back(self, node: ReplayedNode) -> None:
        with self.run.lock:
            self.run.open.pop(node.id, None)
            if (recorded := self.counterparts.pop(node.id, None)) is not None:
                self.matcher.take_back(recorded)

    def root_facts(self, call: Call) -> dict[str, object]:
        stated = self.recording.root.attributes
        kept = {key: stated[key] for key in (semconv.RUN_ROOT, semconv.RUN_SKIP) if key in stated}
        return {**facts.of_root(call), **kept}

    def _is_root_again(self, call: Call) -> bool:
        """Whether this is the recorded `run()`, inside a block that already stands for it."""
        root = self.recording.root
        if not self._block_root_free or call.tags is None:
            return False
        if outline(name := self.run.redactor.text(call.name)) != outline(root.name):
            return False
        if any(
            (node.kind, node.name, node.input_data) == ("agent", root.name, {})
            for node in self.matcher.siblings(root)
        ):
            return False
        bindings = self.privacy.bindings
        proposal = bindings.by_place(root.name, name)
        if bindings.applied(name, proposal) != root.name:
            return False
        bindings.bind(proposal, root, "name")
        self._block_root_free = False
        if len(self.matcher.used) == 1:
            self.entropy.rewind()  # What the block read before the run was not recorded.
        return True

    def _take_in(self, call: Call, parent: ReplayedNode | None) -> Intake:
        try:
            return take_in(call, self.run.redactor, parent.intake.kind if parent else None)
        except Exception as error:
            line = f"Playhead could not read this call ({type(error).__name__}) to match it."
            self.diverge(Finding(call.kind, call.kind, (line,), site=callers.call_site()))

    def run_end(self) -> Until:
        """A wait for the root to end, which gives up once nothing has happened for too long."""

        def over() -> bool:
            idle = monotonic() - self.schedule.progress
            return self.run.ended or self.schedule.abandoned or idle > self.recorded_seconds + 1

        return Until(self.schedule, over)

    def turn(self, mark: Mark | None, *, in_flight: bool = False) -> Turn | None:
        slot = self.schedule.slot(mark)
        return None if slot is None else SlotTurn(self.pumps, slot, in_flight)

    # Failing closed.

    def guard(self, host: str, port: int | None, inside: Node | None) -> None:
        if self._hosts.allow(host, port):
            return
        if self.run.pid != os.getpid():
            self._children.scope().check_network(host, port)
        where = inside or self.recording.root
        self.refuse(self.explain.connection(where, host, port, callers.call_site()), current_lane())

    def is_foreground(self, lane: Lane) -> bool:
        return lane is self.block_lane or (self.root is not None and lane is self.root.lane)

    def refuse(self, finding: Finding, lane: Lane) -> NoReturn:
        """Stop a call. Background work that outlives the run was no part of its recording."""
        if self.closed:
            raise finding.divergence(["The replay that this thread or task began in has ended."])
        if self.run.ended and not self.is_foreground(lane) and lane.node_id and not self.finding:
            self.notes[f"{finding.title} came after the run had ended, and was stopped."] = None
            raise Unwind
        self.diverge(finding)

    def diverge(self, finding: Finding) -> NoReturn:
        self.fail(finding)
        raise Unwind(finding.title)

    def check(self) -> None:
        """Nothing more is served, and nothing more runs, once the replay has failed."""
        if self.finding is not None:
            raise Unwind(self.finding.title)

    def check_stuck(self) -> None:
        if self.rescue.under_way:
            self.check()

    def divergence(self) -> Divergence:
        assert self.finding is not None
        ran_out = [
            f"{function} read {source} more often than was recorded."
            for source, function in self.entropy.ran_out
        ]
        hints = [*self.comparison.causes[-3:], *ran_out[:3], *list(self.notes)[:3]]
        hints += self.privacy.hints(self.finding)
        root = self.recording.root
        if root.state == "cancelled" or root.error_text.startswith("KeyboardInterrupt"):
            hints.append("The recorded run was cancelled or interrupted from outside.")
        return self.finding.divergence(hints)

    def fail(self, finding: Finding) -> None:
        with self.run.lock:
            if self.finding is not None:
                return
            # A call that found no answer is the likeliest cause of whatever went wrong after it.
            self.finding = self.unanswered[0].finding if self.unanswered else finding
            self.schedule.abandoned = True
        if self.on_divergence is not None:
            self.on_divergence(self.divergence())
        if not self.closed:
            self.rescue.start()
