"""Decides, for each call in a replay, whether it is served, runs, or is a divergence."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import replace
from typing import NoReturn

import playhead_semconv as semconv
from playhead.boundary import callers
from playhead.boundary.lanes import Lane, current_lane
from playhead.boundary.logged import logger
from playhead.boundary.scope import Call, Crossing, Passport, Scope, Turn, Unwind
from playhead.envelope import digest, values
from playhead.envelope.difference import first_difference
from playhead.envelope.node import EXECUTING_KINDS, Mark, Node, Source
from playhead.envelope.recording import Recording
from playhead.envelope.selectors import Selector, series
from playhead.record import facts, skipping
from playhead.record.intake import Intake, take_in
from playhead.record.open_node import Home, RunHasEnded
from playhead.record.run import Run
from playhead.record.sink import MemorySink
from playhead.replay.divergence import Divergence, Finding
from playhead.replay.entropy import ServedEntropy
from playhead.replay.explaining import Explainer
from playhead.replay.hosts import AllowedHosts, Unreachable
from playhead.replay.ignoring import Ignoring
from playhead.replay.matching import Matcher, fits_mask
from playhead.replay.options import Options
from playhead.replay.replayed_node import ReplayedNode
from playhead.replay.rescue import Rescue
from playhead.replay.schedule import Schedule
from playhead.replay.slots import expected_slots
from playhead.replay.waiting import Pumps, SlotTurn


class Replayer(Home):
    """It is also the scope of the replay's block, outside the root."""

    offline = True

    def __init__(self, recording: Recording, options: Options, children: Passport) -> None:
        """`children` says how calls are treated in the processes that the program starts."""
        self.recording, self.options, self._children = recording, options, children
        self._live = [Selector.parse(text) for text in options.live]
        self.live_ids = {
            node.id
            for selector in self._live
            for node in selector.require(recording.nodes, options.spell("live"))
        }
        self.ignoring = Ignoring(recording, options)
        self.matcher = Matcher(recording, self.ignoring)
        self.explain = Explainer(recording, options, self.matcher)
        self.entropy = ServedEntropy(recording)
        slots = expected_slots(recording, self.executes, self.ignoring.left_out)
        self.schedule = Schedule(recording, slots)
        self.pumps = Pumps(self.schedule)
        self.recorded_seconds = sum(slot.gap for slot in slots)
        self.sink = MemorySink()
        self.run = Run(self.sink, lambda: facts.of_process(facts.git_build_id()))
        self.root: ReplayedNode | None = None
        self.counterparts: dict[str, Node] = {}
        """The recorded node for each node of the result."""
        self.live_nodes: set[str] = set()
        self.finding: Finding | None = None
        self.changes: list[str] = []
        self.hints: list[str] = []
        self.notes: dict[str, None] = {}
        self.unchecked: dict[str, None] = {}
        self.closed = False
        self.on_divergence: Callable[[Divergence], None] | None = None
        self.block_lane = current_lane()
        self.rescue = Rescue(self.block_lane)
        self._skip = (*recording.root.attributes.get(semconv.RUN_SKIP, ()), *options.skip)
        self._hosts = AllowedHosts(options.allow_hosts)
        self._block_root_free = self.root_form == "block"

    @property
    def root_form(self) -> str:
        return str(self.recording.root.attributes.get(semconv.RUN_ROOT, "function"))

    def executes(self, recorded: Node) -> bool:
        return recorded.kind in EXECUTING_KINDS or recorded.id in self.live_ids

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

    def passport(self) -> Passport:
        return self._children

    def passport_from(self, run: Run) -> Passport:
        return self._children

    def watch(self, call: Call) -> None:
        """A thread or task that the replay did not start is making a call, for real."""
        if call.kind in EXECUTING_KINDS or call.kind == "http" or self.run.pid != os.getpid():
            return
        name = series(call.kind, call.name)
        what = f"{name} was called from a thread or task that began before the replay"
        advice = "Start that worker inside the run, or hand it work through an executor."
        if name in self.recording.root.attributes.get(semconv.RUN_STRAYS, ()):
            lines = f"{what}.", "The same happened outside the recorded run, so it has no answer."
            self.fail(Finding(name, name, lines, (advice,), callers.call_site()))
            raise self.divergence()
        note = f"{what}, so it ran for real. {advice}"
        if note not in self.notes:
            logger.warning("playhead: %s", note)
        self.notes[note] = None

    # Calls.

    def admit(self, parent: ReplayedNode | None, call: Call) -> ReplayedNode:
        self.check()
        if parent is not None and parent is self.root and self._is_root_again(call):
            return parent
        intake = self._take_in(call, parent)
        lane = current_lane().path_in(parent.id) if parent else ""
        with self.run.lock:
            recorded, source, intake = self._choose(parent, intake, lane)
            node = ReplayedNode(self, parent, call, intake, recorded, source)
            try:
                node.register()
            except RunHasEnded:
                self.enter_after(call, self.run)
            if recorded is not None:
                self.matcher.used.add(recorded.id)
                self.counterparts[node.id] = recorded
                self._note_opaque(recorded, intake.data, "input")
            if parent is None:
                self.root = node
                self.rescue.lanes.append(node.lane)
                node.attributes.update(self._root_facts(call))
        return node

    def _root_facts(self, call: Call) -> dict[str, object]:
        stated = self.recording.root.attributes
        kept = {key: stated[key] for key in (semconv.RUN_ROOT, semconv.RUN_SKIP) if key in stated}
        return {**facts.of_root(call), **kept}

    def _is_root_again(self, call: Call) -> bool:
        """Whether this is the recorded `run()`, inside a block that already stands for it."""
        root = self.recording.root
        if not (self._block_root_free and call.tags is not None and call.name == root.name):
            return False
        if any(
            node.name == root.name and node.kind == "agent" for node in self.matcher.siblings(root)
        ):
            return False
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

    def _choose(
        self, parent: ReplayedNode | None, call: Intake, lane: str
    ) -> tuple[Node | None, Source, Intake]:
        # A live `@llm` function is live only if its request is.
        inherits = bool(parent and parent.source == "live" and semconv.DIALECT in call.attributes)
        inherits = inherits and call.kind == "http"
        anywhere = inherits or any(
            each.ordinal is None and each.covers(call.kind, call.name) for each in self._live
        )
        above = parent.recorded if parent else None
        if parent is not None and above is None:
            if anywhere or call.kind in EXECUTING_KINDS:
                return None, "live" if anywhere else "recorded", call
            line = "The live call around it was not recorded, so there is no answer to serve."
            self.diverge(self.explain.new_call(call, callers.call_site(), [line]))
        if (match := self.matcher.equal(above, call, lane)) is not None:
            node = match.node
            if match.masked:
                self.unchecked[f"{node.selector}: a credential or an upload in its input"] = None
                call = replace(
                    call, data=node.input_data, fingerprint=digest.fingerprint(node.input_data)
                )
            return node, "live" if inherits or node.id in self.live_ids else "recorded", call
        expected = self.matcher.next(above, call, lane)
        site = callers.call_site()
        if expected is None:
            if anywhere and parent is not None:
                self.changes.append(
                    f"{series(call.kind, call.name)} ran live, and was not recorded."
                )
                return None, "live", call
        elif expected.id in self.ignoring.left_out and expected.id not in self.live_ids:
            return expected, "recorded", call
        elif (live := inherits or expected.id in self.live_ids) or self.options.match == "order":
            self.changes.append(self.explain.changed_input(expected, call, site).text())
            stale: Source = "recorded" if call.kind in EXECUTING_KINDS else "stale"
            return expected, "live" if live else stale, call
        self.diverge(self.explain.unmatched(above, call, lane, site))

    def turn(self, mark: Mark | None, *, in_flight: bool = False) -> Turn | None:
        slot = self.schedule.slot(mark)
        return None if slot is None else SlotTurn(self.pumps, slot, in_flight)

    def compare(self, node: Node, recorded: Node | None) -> Node:
        """Set a node that has ended against the recording. The root is judged at the close."""
        if recorded is None or recorded.late or recorded.state == "open" or self.finding:
            return node
        if recorded.id in self.ignoring.left_out:
            return node
        self._note_opaque(recorded, node.output_data, "output")
        before, now = (self.ignoring.outcome(each, recorded) for each in (recorded, node))
        if digest.fingerprint(before).hash == digest.fingerprint(now).hash:
            return node
        if first_difference(before, now, fits_mask) is None:
            self.unchecked[f"{recorded.selector}: a credential in its output"] = None
            return replace(node, output_data=recorded.output_data, error_data=recorded.error_data)
        if node.parent_id is not None or node.source == "live":
            self.changed(recorded, node)
        return node

    def changed(self, recorded: Node, node: Node) -> None:
        before, now = (self.ignoring.outcome(each, recorded) for each in (recorded, node))
        if (difference := first_difference(before, now, fits_mask)) is None:
            return
        finding = self.explain.changed_outcome(recorded, node, difference)
        if node.source == "live":
            ended = (
                f"raised {node.error_text[:200]}"
                if node.error_text
                else "returned a different value"
            )
            self.hints.append(f"{recorded.selector} ran live and {ended}.")
        if node.source == "live" or self.options.match == "order":
            self.changes.append(finding.text())
        else:
            self.fail(finding)

    def _note_opaque(self, recorded: Node, data: object, side: str) -> None:
        if recorded.shape != "exchange":
            for name in values.opaque_types(data):
                self.unchecked[f"{recorded.selector}: a {name} in its {side}, by type only"] = None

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
        return self.finding.divergence([*self.hints[-3:], *ran_out[:3], *list(self.notes)[:3]])

    def fail(self, finding: Finding) -> None:
        with self.run.lock:
            if self.finding is not None:
                return
            self.finding, self.schedule.abandoned = finding, True
        if self.on_divergence is not None:
            self.on_divergence(self.divergence())
        if not self.closed:
            self.rescue.start()
