"""The state that the parts of one replay share, and how a replay fails closed."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from typing import NoReturn, Protocol

from playhead.boundary import callers
from playhead.boundary.lanes import Lane, current_lane
from playhead.boundary.real_time import monotonic
from playhead.boundary.scope import Call, Unwind, active_node
from playhead.boundary.system import crash_reports
from playhead.envelope.node import Node
from playhead.envelope.recording import Recording
from playhead.envelope.values import Json
from playhead.isolation import audit
from playhead.isolation.overlay import Overlay
from playhead.recorder import run_metadata
from playhead.recorder.background import Background
from playhead.recorder.capture.input import CapturedCall, capture_call
from playhead.recorder.open_node import OpenNode
from playhead.recorder.printed_text import PrintedText
from playhead.recorder.run import Run
from playhead.recorder.sinks.base import MemorySink
from playhead.replayer.divergence import Divergence, Finding
from playhead.replayer.inputs.entropy import ServedEntropy
from playhead.replayer.inputs.recorded_files import RecordedFiles
from playhead.replayer.inputs.recorded_variables import RecordedVariables
from playhead.replayer.isolation import ChildSetup, Isolation, findings_in
from playhead.replayer.matching.call_matcher import with_input
from playhead.replayer.matching.context import build_context
from playhead.replayer.matching.live_model_ids import replace_texts
from playhead.replayer.options import InvalidOptionError, Options
from playhead.replayer.redaction import ReplayRedaction
from playhead.replayer.scheduler.abort import Aborter
from playhead.replayer.scheduler.schedule import Schedule
from playhead.replayer.scheduler.slots import expected_slots
from playhead.replayer.scheduler.waits import Pacer, WaitUntil
from playhead.replayer.stubs.side_effects import StubEffects
from playhead_semconv import HTTP_RESPONSE_STATUS_CODE


class PendingCall(Protocol):
    """A call that matched nothing, and counts as a divergence unless it is cancelled."""

    finding: Finding

    def was_cancelled(self) -> bool: ...


class ReplayState:
    """One replay's recording, options, results so far and divergence, if any.

    A replay fails closed: its first `finding` is final, and nothing is served or run after it.
    `fail` stores a finding. `diverge` also raises `Unwind`, as `check` then does in other lanes.
    """

    is_in_a_child = False
    keeps_order = True
    has_served_untrusted_rows = False

    def __init__(self, recording: Recording, options: Options, child_setup: ChildSetup) -> None:
        self.recording, self.options, self.child_setup = recording, options, child_setup
        self.privacy = ReplayRedaction(recording)
        bindings = self.privacy.bindings
        self.matching = matching = build_context(recording, options, bindings)
        slots = expected_slots(recording, matching.plan.executes, matching.ignore.ignored_ids)
        self.schedule = Schedule(recording, slots if self.keeps_order else [])
        self.pacer = Pacer(self.schedule)

        # The replay is itself recorded, in memory. That recording is its result.
        self.begin_run()
        self.counterparts: dict[str, Node] = {}
        """Maps the id of each node of the replay to the recorded node that it matched."""
        self.live_nodes: set[str] = set()
        """The ids of the nodes that are running live at this moment."""

        # What the program finds outside itself.
        overlay, allowed = Overlay(child_setup.folder), child_setup.allow_writes
        self.disk = RecordedFiles(recording, overlay, allowed, bindings, self.refuse_access)
        self.isolation = Isolation(
            child_setup, options, self.disk, overlay, self.refuse_access, self.is_in_a_child
        )
        self.entropy = ServedEntropy(recording, options.fresh_entropy)
        self.variables = RecordedVariables(recording, bindings, options)
        self.effects = StubEffects(recording, self.disk, bindings)

        # What has been found.
        self.finding: Finding | None = None
        self.bad_option: InvalidOptionError | None = None
        """The error that stopped the replay, if an option turned out invalid during a call."""
        self.unmatched: list[PendingCall] = []
        self.notes = dict.fromkeys(f"The recording has a gap: {gap}." for gap in recording.gaps)
        self.on_divergence: Callable[[Divergence], None] | None = None
        self.closed = self._unwound = False
        self.block_lane = current_lane()
        self.aborter = Aborter(self.block_lane)

    def begin_run(self) -> None:
        """Start recording the replay itself in memory, discarding any earlier attempt."""
        self.sink = MemorySink()
        self.run = Run(
            self.sink,
            lambda: run_metadata.of_process(run_metadata.git_build_id()),
            self.privacy.redaction,
            format=self.recording.format,
        )
        self.root: OpenNode | None = None
        if self.recording.is_inbound:
            self.run.background = Background()
        if self.recording.has_stdout:
            self.run.printing = PrintedText()

    def set_root(self, node: OpenNode) -> None:
        self.root = node
        self.disk.start()
        self.aborter.lanes.append(node.lane)

    def capture(self, call: Call, parent: OpenNode | None) -> CapturedCall:
        """Encode and redact a call's input as the recorder does. Diverge if that fails."""
        try:
            parent_kind = parent.captured.kind if parent else None
            captured = capture_call(call, self.run.redactor, parent_kind, self.run.format)
            if self.isolation.overlay.is_empty:
                return captured
            data = self.without_scratch(captured.data)
            return captured if data == captured.data else with_input(captured, data)
        except Exception as error:
            line = f"Playhead could not read this call ({type(error).__name__}) to match it."
            self.diverge(Finding(call.kind, call.kind, (line,), site=callers.call_site()))

    def without_scratch(self, data: Json) -> Json:
        """Remove the scratch folder's prefix from paths, so that they equal the recorded ones."""
        return replace_texts(data, {self.isolation.overlay.root: ""})

    def is_foreground(self, lane: Lane) -> bool:
        """Whether `lane` is the thread or task that started the replay or its root node."""
        return lane is self.block_lane or (self.root is not None and lane is self.root.lane)

    def run_end(self) -> WaitUntil:
        """Return a wait for the root to end. It gives up once nothing has happened for too long."""
        schedule = self.schedule

        def is_over() -> bool:
            idle = monotonic() - schedule.last_event_time
            return self.run.ended or schedule.abandoned or idle > schedule.recorded_seconds + 1

        return WaitUntil(schedule, is_over)

    def note(self, text: str) -> None:
        self.notes[text] = None

    # Failing closed.

    def fail(self, finding: Finding) -> None:
        """Mark the replay as failed, unless it has failed already. Does not raise."""
        with self.run.lock:
            if self.finding is not None:
                return
            # A call that found no answer is the likeliest cause of whatever went wrong after it.
            unmatched = self.unmatched[0].finding if self.unmatched else None
            self.finding = self.external_finding() or unmatched or finding
            self.schedule.abandoned = True
        if self.on_divergence is not None:
            self.on_divergence(self.divergence())
        if not self.closed:
            self.aborter.start()

    def fail_if_strict(self, finding: Finding) -> None:
        """Fail a strict replay. In any other, report the finding as an allowed change."""
        if self.options.strict:
            self.fail(finding)
        else:
            self.matching.comparison.changes.append(finding.text())

    def diverge(self, finding: Finding) -> NoReturn:
        """Fail the replay, and raise `Unwind` to stop the calling code."""
        self.fail(finding)
        self._unwind(finding)

    def check(self) -> None:
        """Raise `Unwind` if the replay has failed."""
        if self.finding is not None:
            self._unwind(self.finding)

    def refuse(self, finding: Finding, lane: Lane) -> NoReturn:
        """Stop a call that is made in `lane`, and diverge unless the replay is already over.

        Background work that outlives the run is only stopped: it was no part of the recording.
        """
        if self.run.pid != os.getpid():
            self.isolation.refuse_in_child(finding)
        if self.closed:
            raise finding.divergence(["The replay that this thread or task began in has ended."])
        is_background = not self.is_foreground(lane) and (lane.node_id or self.recording.is_inbound)
        if self.run.ended and is_background and not self.finding:
            self.note(f"{finding.title} came after the run had ended, and was stopped.")
            crash_reports.filter_interpreter_hooks()
            raise Unwind
        self.diverge(finding)

    def reject_option(self, error: InvalidOptionError, kind: str) -> NoReturn:
        """Stop the replay, because an option cannot be applied to a call of this `kind`."""
        self.bad_option = self.bad_option or (None if self.finding else error)
        self.diverge(Finding(kind, kind, (str(error),)))

    def refuse_served_address(self, variable: str | None) -> None:
        """Refuse a connection to the address in `variable`, set from the recording, if given."""
        if variable is not None:
            line = (
                f"The program is about to connect for real to an address from {variable}, which is "
                "not set here and was served from the recording. That may be production."
            )
            advice = f"Set {variable} to the address that you mean."
            self.refuse_access((line, "Nothing was sent."), advice)

    def refuse_access(self, lines: tuple[str, ...], advice: str) -> NoReturn:
        """Refuse an operation such as a write, and attribute the finding to the current node."""
        node, site = active_node(), callers.call_site()
        where = (node and self.counterparts.get(node.id)) or self.recording.root
        finding = Finding(where.selector, where.title, lines, (advice,), site, unrecorded=True)
        self.refuse(finding, current_lane())

    def _unwind(self, finding: Finding) -> NoReturn:
        self._unwound = True
        crash_reports.filter_interpreter_hooks()
        raise Unwind(finding.title)

    @property
    def unwinding(self) -> bool:
        """Whether the replay has failed and begun to stop the program, as by raising `Unwind`."""
        return self._unwound or self.aborter.is_aborting

    def check_aborting(self) -> None:
        """Raise `Unwind` if the replay has failed and `aborter` is interrupting waits."""
        if self.aborter.is_aborting:
            self.check()

    def external_finding(self) -> Finding | None:
        """Return the first divergence in a child process or refusal by the kernel, if any."""
        if self.is_in_a_child:
            return None  # The parent collects them.
        return next(findings_in(self.isolation.mailbox, self.options, self.recording.root), None)

    def changed_inputs(self) -> list[str]:
        """Describe the files and variables that the program read, and that are not as recorded."""
        found = [*self.variables.differences, *self.disk.differences(self.run.redactor)]
        more = [f"{len(found) - 20} more files differ."] if len(found) > 20 else []
        return [*found[:20], *more]

    def divergence(self) -> Divergence:
        """Return the exception for the replay's finding, with hints at its cause."""
        assert self.finding is not None
        ran_out = [
            f"{function} read {source} more often than was recorded."
            for source, function in self.entropy.ran_out
        ]
        hints = [*self.matching.comparison.causes[-3:], *self.changed_inputs(), *ran_out[:3]]
        hints += [*list(self.notes)[:3], *self.privacy.hints(self.finding)]
        root = self.recording.root
        if self.recording.is_inbound and self._was_refused():
            hints.append(
                "The application refused the request, whose credentials are placeholders. If it "
                "tests one with ==, against a value in its source or a hash that it makes, use "
                "hmac.compare_digest: a replay serves that function's recorded verdict."
            )
        if root.state == "cancelled" or root.error_text.startswith("KeyboardInterrupt"):
            hints.append("The recorded run was cancelled or interrupted from outside.")
        return self.finding.divergence(hints)

    def _was_refused(self) -> bool:
        """Whether the application answered 401 or 403, and had not in the recording."""
        roots = self.recording.root, self.root and self.sink.nodes.get(self.root.id)
        then, now = (x and x.attributes.get(HTTP_RESPONSE_STATUS_CODE) for x in roots)
        return now in (401, 403) and now != then


def is_being_debugged() -> bool:
    return audit.Debugger.was_started or "pydevd" in sys.modules
