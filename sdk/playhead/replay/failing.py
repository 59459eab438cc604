"""How a replay fails closed: what it refuses, and what it then says."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import NoReturn

from playhead.boundary import callers, crash_reports
from playhead.boundary.lanes import Lane, current_lane
from playhead.boundary.scope import Passport, Scope, Unwind
from playhead.envelope.node import Node
from playhead.envelope.recording import Recording
from playhead.record import facts, skipping
from playhead.record.open_node import Home
from playhead.record.run import Run
from playhead.record.sink import MemorySink
from playhead.replay.choosing import Chooser
from playhead.replay.comparing import Comparison
from playhead.replay.divergence import Divergence, Finding
from playhead.replay.entropy import ServedEntropy
from playhead.replay.explaining import Explainer
from playhead.replay.hosts import AllowedHosts, Unreachable
from playhead.replay.ignoring import Ignoring
from playhead.replay.matching import Matcher
from playhead.replay.options import Options
from playhead.replay.privacy import Privacy
from playhead.replay.replayed_node import ReplayedNode
from playhead.replay.rescue import Rescue
from playhead.replay.schedule import Schedule
from playhead.replay.slots import expected_slots
from playhead.replay.unanswered import Unanswered


class FailsClosed(Home):
    """The first finding stands, and nothing is served or run after it."""

    offline = True

    def __init__(self, recording: Recording, options: Options, children: Passport) -> None:
        """`children` says how calls are treated in the processes that the program starts."""
        self.recording, self.options, self._children = recording, options, children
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
        self.rescue = Rescue(self.block_lane)
        self._skip = options.all_skipped(recording)
        self._hosts = AllowedHosts(options.allow_hosts)

    def _begin_run(self) -> None:
        self.sink = MemorySink()
        self.run = Run(
            self.sink,
            lambda: facts.of_process(facts.git_build_id()),
            self.privacy.redaction,
            format=self.recording.format,
        )
        self.root: ReplayedNode | None = None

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

    def check_network(self, host: str, port: int | None, client: str = "") -> None:
        self.guard(host, port, None, client)

    def unchecked(self, what: str) -> None:
        self.comparison.unchecked[what] = None

    def misfit(self, reason: str) -> None:
        root = self.recording.root
        lines = (f"Replay cannot go on, because {reason}.", "A tool might run for real.")
        advice = "Install a version that docs/integrations.md lists, or upgrade Playhead."
        self.refuse(Finding(root.selector, root.title, lines, (advice,)), current_lane())

    def guard(self, host: str, port: int | None, inside: Node | None, client: str) -> None:
        if self._hosts.allow(host, port):
            return
        if self.run.pid != os.getpid():
            self._children.scope().check_network(host, port)
        where = inside or self.recording.root
        finding = self.explain.connection(where, host, port, callers.call_site(), client)
        self.refuse(finding, current_lane())

    def is_foreground(self, lane: Lane) -> bool:
        return lane is self.block_lane or (self.root is not None and lane is self.root.lane)

    def refuse(self, finding: Finding, lane: Lane) -> NoReturn:
        """Stop a call. Background work that outlives the run was no part of its recording."""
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
