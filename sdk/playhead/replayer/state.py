"""How a replay fails closed: what it refuses, and what it then says."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from typing import NoReturn

from playhead.boundary import callers, crash_reports
from playhead.boundary.lanes import Lane, current_lane
from playhead.boundary.scope import Files, Scope, Unwind, active_node
from playhead.envelope.recording import Recording
from playhead.isolation.overlay import Overlay
from playhead.recorder import run_metadata, skip_rules
from playhead.recorder.open_node import RunOwner
from playhead.recorder.printed_text import Printing
from playhead.recorder.run import Run
from playhead.recorder.sinks.base import MemorySink
from playhead.replayer.divergence import Divergence, Finding
from playhead.replayer.inputs.entropy import ServedEntropy
from playhead.replayer.inputs.recorded_files import RecordedFiles
from playhead.replayer.inputs.recorded_variables import RecordedVariables
from playhead.replayer.isolation import Children, Isolation, findings_in
from playhead.replayer.matching.ignore import Ignoring
from playhead.replayer.matching.matcher import Matcher
from playhead.replayer.matching.outcomes import Comparison
from playhead.replayer.matching.policy import Chooser
from playhead.replayer.messages import Explainer
from playhead.replayer.network.hosts import Unreachable
from playhead.replayer.node import ReplayedNode
from playhead.replayer.options import Options
from playhead.replayer.redaction import Privacy
from playhead.replayer.scheduler.abort import Aborter
from playhead.replayer.scheduler.schedule import Schedule
from playhead.replayer.scheduler.slots import expected_slots
from playhead.replayer.stubs.side_effects import StubEffects
from playhead.replayer.unmatched import Unanswered


class FailsClosed(RunOwner):
    """The first finding stands, and nothing is served or run after it."""

    offline = True
    is_in_a_child = False

    def __init__(self, recording: Recording, options: Options, children: Children) -> None:
        """`children` says how calls are treated in the processes that the program starts."""
        self.recording, self.options, self.children = recording, options, children
        self.format = recording.format
        self.ignoring = Ignoring(recording, options)
        self.matcher = Matcher(recording, self.ignoring)
        self.explain = Explainer(recording, options, self.matcher)
        self.privacy = Privacy(recording)
        self.comparison = Comparison(
            self.ignoring, self.explain, self.privacy.bindings, options.strict
        )
        self.chooser = Chooser(recording, options, self.matcher, self.comparison)
        self.entropy = ServedEntropy(recording, options.fresh_entropy)
        slots = expected_slots(recording, self.chooser.executes, self.ignoring.left_out)
        self.schedule = Schedule(recording, slots)
        self.recorded_seconds = sum(slot.gap for slot in slots)
        self._begin_run()
        self.unanswered: list[Unanswered] = []
        self.finding: Finding | None = None
        self.notes = dict.fromkeys(f"The recording has a gap: {gap}." for gap in recording.gaps)
        self.closed = self._unwound = False
        self.on_divergence: Callable[[Divergence], None] | None = None
        self.block_lane = current_lane()
        self.rescue = Aborter(self.block_lane)
        self._skip = options.all_skipped(recording)
        overlay, bindings = Overlay(children.folder), self.privacy.bindings
        self.disk = RecordedFiles(recording, overlay, children.allow_writes, bindings, self._stop)
        self.isolation = Isolation(
            children, options, self.disk, overlay, self._stop, is_child=self.is_in_a_child
        )
        self.variables = RecordedVariables(recording, bindings)
        self.effects = StubEffects(recording, self.disk, bindings)

    def _begin_run(self) -> None:
        self.sink = MemorySink()
        self.run = Run(
            self.sink,
            lambda: run_metadata.of_process(run_metadata.git_build_id()),
            self.privacy.redaction,
            format=self.recording.format,
        )
        self.root: ReplayedNode | None = None
        if self.recording.has_stdout:
            self.run.printing = Printing()

    def skips(self, url: str) -> bool:
        return skip_rules.matches(self._skip, url)

    def skipped_scope(self, url: str) -> Scope:
        shown = self.run.redactor.url(url).partition("?")[0]

        def note(host: str) -> None:
            self.notes[
                f"A request to {shown} is skipped, and found no network. "
                f"{self.options.spell('allow_hosts', host)} would let it through."
            ] = None

        return Unreachable(self, self.isolation.hosts, note)

    @property
    def files(self) -> Files:
        return self.isolation.diverted

    def check_network(self, host: str, port: int | None, client: str = "") -> None:
        self.guard(host, port, client, is_live=False)

    def check_write(self, path: str, client: str) -> None:
        self.isolation.check_write(path, client, is_live=False)

    def check_program(self, program: str, client: str) -> None:
        self.isolation.check_program(program, client, is_live=False, has_nodes=self.format > 1)

    def diverts(self, path: str) -> bool:
        return self.isolation.diverts(path, is_live=False)

    def read_variable(self, name: str) -> None:
        if not self.closed:
            self.variables.read(name, self.run.redactor)

    def let_through(self, what: str) -> None:
        self.isolation.let_through(what)

    def child_environment(self, *, is_python: bool) -> Mapping[str, str | None]:
        return {**self.children.environment(joins=False), **dict.fromkeys(self.variables.served)}

    def unchecked(self, what: str) -> None:
        self.comparison.unchecked[what] = None

    def incompatible(self, reason: str) -> None:
        root = self.recording.root
        lines = (f"Replay cannot go on, because {reason}.", "A tool might run for real.")
        advice = "Install a version that docs/integrations.md lists, or upgrade Playhead."
        self.refuse(Finding(root.selector, root.title, lines, (advice,)), current_lane())

    def guard(self, host: str, port: int | None, client: str, *, is_live: bool) -> None:
        if is_live or self.isolation.hosts.allow(host, port):
            self.require_no_served_address(self.variables.source_of(host, port))
        self.isolation.check_network(host, port, client, is_live=is_live)

    def require_no_served_address(self, variable: str | None) -> None:
        if variable is not None:
            line = (
                f"The program is about to connect for real to an address from {variable}, which is "
                "not set here and was served from the recording. That may be production."
            )
            self._stop((line, "Nothing was sent."), f"Set {variable} to the address that you mean.")

    def _stop(self, lines: tuple[str, ...], advice: str) -> NoReturn:
        """Refuse something that is no call, in whichever node the program is."""
        node = active_node()
        where = (isinstance(node, ReplayedNode) and node.recorded) or self.recording.root
        site = callers.call_site()
        finding = Finding(where.selector, where.title, lines, (advice,), site, unrecorded=True)
        self.refuse(finding, current_lane())

    def is_foreground(self, lane: Lane) -> bool:
        return lane is self.block_lane or (self.root is not None and lane is self.root.lane)

    def refuse(self, finding: Finding, lane: Lane) -> NoReturn:
        """Stop a call. Background work that outlives the run was no part of its recording."""
        if self.run.pid != os.getpid():
            self.isolation.refuse_in_child(finding)
        if self.closed:
            raise finding.divergence(["The replay that this thread or task began in has ended."])
        if self.run.ended and not self.is_foreground(lane) and lane.node_id and not self.finding:
            self.notes[f"{finding.title} came after the run had ended, and was stopped."] = None
            crash_reports.filter_interpreter_hooks()
            raise Unwind
        self.diverge(finding)

    def diverge(self, finding: Finding) -> NoReturn:
        self.fail(finding)
        self._unwind(finding)

    def check(self) -> None:
        """Nothing more is served, and nothing more runs, once the replay has failed."""
        if self.finding is not None:
            self._unwind(self.finding)

    def _unwind(self, finding: Finding) -> NoReturn:
        self._unwound = True
        crash_reports.filter_interpreter_hooks()
        raise Unwind(finding.title)

    @property
    def unwinding(self) -> bool:
        return self._unwound or self.rescue.under_way

    def check_stuck(self) -> None:
        if self.rescue.under_way:
            self.check()

    def differences(self) -> list[str]:
        """The files and variables that the program has read, and that are not as recorded."""
        found = [*self.variables.differences, *self.disk.differences(self.run.redactor)]
        more = [f"{len(found) - 20} more files differ."] if len(found) > 20 else []
        return [*found[:20], *more]

    def found_elsewhere(self) -> Finding | None:
        """What the kernel has refused, or a child process has found."""
        if self.is_in_a_child:
            return None  # That is for the parent to collect.
        root = self.recording.root
        return next(findings_in(self.isolation.mailbox, self.options, root), None)

    def divergence(self) -> Divergence:
        assert self.finding is not None
        ran_out = [
            f"{function} read {source} more often than was recorded."
            for source, function in self.entropy.ran_out
        ]
        hints = [*self.comparison.causes[-3:], *self.differences(), *ran_out[:3]]
        hints += list(self.notes)[:3]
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
            unanswered = self.unanswered[0].finding if self.unanswered else None
            self.finding = self.found_elsewhere() or unanswered or finding
            self.schedule.abandoned = True
        if self.on_divergence is not None:
            self.on_divergence(self.divergence())
        if not self.closed:
            self.rescue.start()
