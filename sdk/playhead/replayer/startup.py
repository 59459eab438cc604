"""Serves a process's start-up runs: what it did as it started, imported modules and connected.

They are replayed beside the run that lists them, by a second `Replayer` with the state and matcher
below. None of their calls has to be made, and their order is not kept.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NoReturn

import playhead_semconv as semconv
from playhead.boundary.lanes import current_lane
from playhead.boundary.scope import Unwind
from playhead.boundary.system import crash_reports
from playhead.envelope.node import Node
from playhead.envelope.recording import STARTUP_ROOT, Recording
from playhead.envelope.selectors import Selector, with_selectors
from playhead.replayer.divergence import Finding
from playhead.replayer.matching import queries
from playhead.replayer.matching.call_matcher import Choice, IncomingCall
from playhead.replayer.matching.context import MatchContext
from playhead.replayer.matching.tree_matcher import TreeMatcher
from playhead.replayer.options import Options
from playhead.replayer.state import ReplayState

_WHERE = "This was in the start-up of the process, an import, or the set-up of a connection."
_NOT_RECORDED = (
    "Queries outside the run are recorded only with a whole command, or with `--per-request`."
)
_SHARED_ATTRIBUTES = (
    *(semconv.RUN_FORMAT, semconv.RUN_REDACTION, semconv.RUN_PSEUDONYM_KEY_ID),
    semconv.RUN_SKIP,
)


class StartupState(ReplayState):
    """The state of the start-up's replay. A divergence in it is one of the `main` replay."""

    is_in_a_child = True
    keeps_order = False

    def __init__(self, main: ReplayState) -> None:
        recording = _merged(main.recording)
        super().__init__(recording, _options_for(main.options, recording), main.child_setup)
        self._main, self.variables = main, main.variables
        self.run.clock.counts_turns = False
        self.privacy.offer(main.privacy.redaction.rules, main.privacy.bindings.keyed)
        self.run.redactor.add(self.privacy.redaction)

    def fail(self, finding: Finding) -> None:
        if self.finding is None:
            self.finding = replace(finding, lines=(*finding.lines, _WHERE, *self._missing_runs()))
            self.schedule.abandoned = True
            self._main.fail(self.finding)

    def diverge(self, finding: Finding) -> NoReturn:
        """Diverge, unless the call is by a task that the start-up left running, or the shutdown."""
        main, lane = self._main, current_lane()
        if main.root is not None:
            is_the_runs = lane is main.root.lane or lane.node_id in main.counterparts
            if main.run.ended or not is_the_runs:
                main.note(f"{finding.title} was called outside the request, and was stopped.")
                crash_reports.filter_interpreter_hooks()
                raise Unwind
        self.fail(finding)
        main.diverge(finding)

    def check(self) -> None:
        self._main.check()

    @property
    def unwinding(self) -> bool:
        return self._main.unwinding

    def check_aborting(self) -> None:
        self._main.check_aborting()

    def report_to_main(self) -> None:
        """Add this replay's findings to the main one's, as that closes."""
        self.closed = self.schedule.abandoned = True
        self.aborter.stop()
        main, comparison = self._main.matching.comparison, self.matching.comparison
        main.changes += [f"In the start-up, {each}" for each in comparison.changes]
        for each in (*comparison.unchecked, *self.disk.unchecked):
            main.unchecked[text := f"in the start-up, {each}"] = None
            main.exempt.update([text] if each in comparison.exempt else [])
        self._main.notes |= self.notes | self.disk.notes

    def _missing_runs(self) -> list[str]:
        recording = self._main.recording
        found = {run.id for run in recording.startup_runs}
        listed = recording.root.attributes.get(semconv.RUN_STARTUP, ())
        return [f"The start-up run {each} was not found." for each in listed if each not in found]


class StartupMatcher(TreeMatcher):
    """Like `TreeMatcher`, except that a call which sets up a connection is never used up."""

    def __init__(self, context: MatchContext, *, is_whole: bool) -> None:
        """`is_whole` says that all of the start-up was recorded, as it is for a request or job."""
        super().__init__(context)
        self._is_whole = is_whole
        self._served: Node | None = None

    def choose(self, incoming: IncomingCall) -> Choice | Finding:
        if self._served is not None:
            self._index.mark_unused(self._served)
        choice = super().choose(incoming._replace(lane=""))
        call = incoming.captured
        if isinstance(choice, Finding) and queries.needs_no_answer(call):
            # The recorded process may have set its connections up before it began to record.
            choice = queries.succeeding(call)
        elif isinstance(choice, Finding) and call.kind == "db" and not self._is_whole:
            outside = replace(choice, lines=(*choice.lines, _NOT_RECORDED))
            choice = queries.as_part_of_starting(call) or outside
        recorded = choice.recorded if isinstance(choice, Choice) else None
        self._served = recorded if recorded and _is_setup(recorded) else None
        return choice


def _merged(recording: Recording) -> Recording:
    """Return the run's start-up runs as one recording, with all their calls under one root."""
    runs, own = recording.startup_runs, recording.root
    roots = [run.root for run in runs if run.form == STARTUP_ROOT]
    stated = {key: own.attributes[key] for key in _SHARED_ATTRIBUTES if key in own.attributes}
    for root in roots:
        stated |= root.attributes
    pseudonyms = (x for run in runs for x in run.root.attributes.get(semconv.RUN_PSEUDONYMS, ()))
    stated |= {semconv.RUN_ROOT: STARTUP_ROOT, semconv.RUN_PSEUDONYMS: tuple(pseudonyms)}
    root = Node(
        id="startup",
        parent_id=None,
        kind="agent",
        name="start-up",
        state="returned",
        input_data={},
        attributes=stated,
        entropy=tuple(draws._replace(lane="") for each in roots for draws in each.entropy),
        files=tuple(state for each in roots for state in each.files),
        trusted=all(each.trusted for each in (own, *roots)),
    )
    old_roots = {each.id for each in roots}
    calls = [
        replace(node, parent_id=root.id, lane="") if node.parent_id in {None, *old_roots} else node
        for run in runs
        for node in run.nodes
        if node.id not in old_roots
    ]
    # Of two answers to one set-up call, the later is served.
    setup = [node for node in reversed(calls) if _is_setup(node)]
    ordered = [root, *(node for node in calls if not _is_setup(node)), *setup]
    return Recording(recording.id, tuple(with_selectors(ordered)))


def _is_setup(node: Node) -> bool:
    return bool(node.attributes.get(semconv.NODE_SETUP))


def _options_for(options: Options, recording: Recording) -> Options:
    """Return the options that reach the start-up. A real connection needs its real set-up."""
    named = [each for each in (*options.live, *options.fallback) if "#" not in each]
    is_live = "db" in options.live and any(node.kind == "db" for node in recording.nodes)
    live = ("db",) if is_live else ()
    fallback = tuple(dict.fromkeys(each for each in named if each not in live))
    paths = options.without_selectors(lambda x: bool(x.ordinal) or not x.pick(recording.nodes))
    return replace(
        paths,
        live=live,
        fallback=tuple(each for each in fallback if Selector.parse(each).kind != "agent"),
        override={},
        faults=(),
        varying=False,
    )
