"""Replays a child process's calls. Each outermost call was recorded as a linked run of its own."""

from __future__ import annotations

import os
from collections import defaultdict
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import NoReturn

import playhead_semconv as semconv
from playhead.boundary.native import posix
from playhead.boundary.scope import NULL_SCOPE, Call, inside
from playhead.envelope.digest import fingerprint
from playhead.envelope.recording import Recording
from playhead.isolation import audit
from playhead.replayer.divergence import Finding
from playhead.replayer.isolation import ChildSetup
from playhead.replayer.matching.call_matcher import Choice, IncomingCall
from playhead.replayer.matching.tree_matcher import TreeMatcher
from playhead.replayer.options import Options
from playhead.replayer.replayer import Replayer
from playhead.replayer.report import NOT_THE_SAME
from playhead.replayer.state import ReplayState
from playhead.replayer.verdict import conclude
from playhead.runtime.ipc import IpcDirectory
from playhead.runtime.record_session import current_settings, give_rules_to_replay

_MAX_TRIED = 50


def share(recording: Recording, options: Options, folder: str) -> None:
    """Write a recording's linked runs into the scratch folder, where child processes read them."""
    if not recording.child_runs:
        return
    with inside(NULL_SCOPE):
        os.makedirs(folder, 0o700, exist_ok=True)
        os.makedirs(files := Path(folder, "linked"), exist_ok=True)
    nodes = [node for run in recording.child_runs for node in run.nodes]
    # A numbered selector refers to the parent's run.
    for_children = options.without_selectors(lambda x: bool(x.ordinal) or not x.pick(nodes))
    IpcDirectory(files).put("options", replace(for_children, faults=()).as_data())
    IpcDirectory(files).put_recordings("runs", recording.linked)


def parents_options(recording: Recording, options: Options) -> Options:
    """Return the options without the selectors that name only nodes of linked runs."""
    nodes = [node for run in recording.child_runs for node in run.nodes]
    return options.without_selectors(
        lambda each: not (each.ordinal or each.pick(recording.nodes)) and bool(each.pick(nodes))
    )


def replayer_for(call: Call, child_setup: ChildSetup) -> Replayer | None:
    """Return a replayer of an unused linked run: one that matches `call`, else one of its name."""
    with inside(NULL_SCOPE):
        runs = _linked_runs(child_setup.folder)
        return runs.replayer_for(call, child_setup) if runs else None


@lru_cache(maxsize=4)
def _linked_runs(folder: str) -> _LinkedRuns | None:
    files = IpcDirectory(Path(folder, "linked"))
    options = files.get("options")
    return None if options is None else _LinkedRuns(files, Options.from_data(options))


class _LinkedRuns:
    def __init__(self, files: IpcDirectory, options: Options) -> None:
        self._folder, self._options = files.folder, options
        self._linked = files.get_recordings("runs")
        self._runs = [run for run in self._linked if semconv.RUN_STARTED_BY in run.root.attributes]
        self._by_input: defaultdict[bytes, list[Recording]] = defaultdict(list)
        for run in self._runs:
            self._by_input[fingerprint(run.root.input_data).hash].append(run)
        self._taken: set[str] = set()

    def replayer_for(self, call: Call, child_setup: ChildSetup) -> Replayer | None:
        if not self._runs:
            return None
        captured = self._replayer(self._runs[0], child_setup).state.capture(call, None)
        wanted = captured.kind, captured.name

        def candidates(runs: list[Recording]) -> list[Recording]:
            similar = (run for run in runs if (run.root.kind, run.name) == wanted)
            return sorted(
                (run for run in similar if run.id not in self._taken),
                key=lambda run: run.root.attributes[semconv.RUN_STARTED_BY] != child_setup.origin,
            )

        for run in candidates(self._by_input[captured.fingerprint.hash]):
            if self._claim(run):
                return self._replayer(run, child_setup)
        others = [run for run in candidates(self._runs) if not self._is_claimed(run)]
        for run in others[:_MAX_TRIED]:
            trial = self._replayer(run, child_setup)
            choice = trial.matcher.choose(IncomingCall(trial.state.capture(call, None)))
            if isinstance(choice, Choice) and not trial.matcher.changes and self._claim(run):
                return self._replayer(run, child_setup)
        return next((self._replayer(run, child_setup) for run in others if self._claim(run)), None)

    def _replayer(self, run: Recording, child_setup: ChildSetup) -> _LinkedReplayer:
        options = self._options.without_selectors(lambda each: not each.pick(run.nodes))
        startup = run.root.attributes.get(semconv.RUN_STARTUP, ())
        below = tuple(
            each for each in self._runs if each.root.attributes.get(semconv.RUN_LINK) == run.id
        )
        below += tuple(each for each in self._linked if each.id in startup)
        state = _LinkedState(replace(run, linked=below), options, child_setup)
        replayer = _LinkedReplayer(state, TreeMatcher(state.matching))
        give_rules_to_replay(replayer, current_settings())
        return replayer

    def _is_claimed(self, run: Recording) -> bool:
        return posix.access(self._folder / run.id, os.F_OK)

    def _claim(self, run: Recording) -> bool:
        """Reserve a run for this process. Return False if another process has reserved it."""
        self._taken.add(run.id)
        try:
            with audit.trusted():
                posix.close(posix.open(self._folder / run.id, os.O_CREAT | os.O_EXCL, 0o600))
        except FileExistsError:
            return False
        return True


class _LinkedReplayer(Replayer):
    """Replays one linked run. It closes when its root ends, and posts its report to the parent."""

    def on_root_ended(self) -> None:
        with inside(NULL_SCOPE):
            report = conclude(self, None)
        state, matching = self.state, self.state.matching
        state.variables.release()
        used = (node for node in state.recording.nodes if node.id in matching.index.used)
        self.isolation.mailbox.post(
            replayed={
                "run": state.recording.id,
                "is_same": NOT_THE_SAME not in report.doubts,
                "changes": report.changes,
                "uncompared": [x for x in report.unchecked if x not in matching.comparison.exempt],
                "ran": [node.id for node in used if matching.plan.executes(node)],
            }
        )


class _LinkedState(ReplayState):
    """The state of a linked run's replay, which posts its divergence to the parent process."""

    is_in_a_child = True

    def fail(self, finding: Finding) -> None:
        if self.finding is None:
            line = "This was in a child process, which is answered from a linked run."
            self.finding = replace(finding, lines=(*finding.lines, line, *self.changed_inputs()))
            self.schedule.abandoned = True
            self.isolation.post(self.finding)

    def _unwind(self, finding: Finding) -> NoReturn:
        raise finding.divergence()  # A mere `BaseException` would kill a pool's worker.
