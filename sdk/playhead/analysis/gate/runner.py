"""Runs the gate: replays each recording three times without faults, then once for each scenario."""

import os
import threading
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import playhead_semconv as semconv
from playhead.analysis.gate import plan, recordings, verdicts
from playhead.analysis.gate.plan import ScenarioKey
from playhead.analysis.gate.recordings import KeptRecording
from playhead.analysis.gate.results import GateResult, Row, Scenario
from playhead.analysis.gate.rules import GateRules
from playhead.envelope.recording import Recording
from playhead.process.pool import JobResult, ReplayJob, ReplayPool, usable_cores
from playhead.process.replay_command import stored_command
from playhead.replayer.options import Options
from playhead.runtime import kept_recordings, replay_session
from playhead.runtime.sources.load import load
from playhead_exporter.errors import PlayheadError

REPLAYS = 3

_FLAKY_ADVICE = (
    "It may depend on the order of a set, or on a file that a replay writes. If it prepares for an "
    "import or acts at exit, try --no-fork."
)


def run_gate(
    folder: Path,
    rules: GateRules,
    command: Sequence[str],
    app: str | None,
    progress: Callable[[float], None],
    note: Callable[[str], None],
) -> GateResult:
    """Run the gate on a folder. `command` and `app`, if given, replace each recording's own.

    `progress` is called with the fraction of the work that is done, and `note` with user messages.
    """
    survivors = plan.baseline_survivors(rules.baseline) if rules.baseline else {}
    found = list(recordings.find(folder, command, app))
    rows = [each for each in found if isinstance(each, Row)]
    # The working folder and environment are process-wide, so run one group of equal ones at a time.
    groups: dict[object, list[KeptRecording]] = {}
    for each in found:
        if isinstance(each, KeptRecording):
            place = each.kept.folder, each.kept.pythonpath, frozenset(each.kept.env.items())
            groups.setdefault(place, []).append(each)
    for group in groups.values():
        with group[0].kept.in_place():  # Trust depends on the project's `playhead.keys`.
            group[:] = [turn for each in group for turn in each.turns()]
    shares = {(each.path, each.name): 0.0 for group in groups.values() for each in group}
    lock = threading.Lock()

    def reached(source: KeptRecording, share: float) -> None:
        with lock:  # Each recording counts as an equal part of the work.
            shares[source.path, source.name] = share
            progress(sum(shares.values()) / len(shares))

    # Use one more job than cores, since retries and delays leave a core idle.
    jobs = rules.jobs or min(usable_cores() + 1, 16)
    for group in groups.values():
        with group[0].kept.in_place():
            replay_session.import_custom_faults()
            with (
                ThreadPoolExecutor(jobs) as threads,
                ReplayPool(jobs, rules.timeout, fork=rules.fork) as runner,
            ):
                checks = [
                    _RecordingCheck(each, rules, runner, survivors.get(each.name, ()), reached)
                    for each in group
                ]
                rows += threads.map(_RecordingCheck.row, checks)
        for reason in sorted(set(runner.unforkable.values())):
            note(f"A program got a fresh process for each replay, because {reason}.")
    if gone := sorted({name for name in survivors if survivors[name]} - {r.name for r in rows}):
        note(f"The baseline has recordings that are now gone: {', '.join(gone)}.")
    return GateResult(rules, tuple(sorted(rows, key=lambda row: row.name)))


@dataclass(frozen=True)
class _RecordingCheck:
    """Replays one recording without faults and then with each, and builds its result `Row`."""

    source: KeptRecording
    rules: GateRules
    runner: ReplayPool
    survivors: Collection[ScenarioKey]
    reached: Callable[[KeptRecording, float], None]

    @property
    def options(self) -> Options:
        return self.source.kept.options

    def row(self) -> Row:
        row = Row(self.source.name, "broken")
        try:
            row = replace(row, command=self.source.shell_command(self.options))
            return self._check(row, self.source.turn or load(self.source.path))
        except (PlayheadError, OSError) as error:
            return replace(row, reason=str(error))
        except Exception as error:  # One bad file must not stop the others.
            return replace(row, reason=f"Playhead could not judge it: {error!r}")
        finally:
            self.reached(self.source, 1)

    def _check(self, row: Row, recording: Recording) -> Row:
        if "pytest" in recording.tags and not self.source.kept.command:
            return Row(row.name, "skipped", "It is the body of a test, which only pytest can run.")
        # Run the first replay alone: it shows what to preload for the others, and may hang.
        replays = [self.runner.submit(self._job(recording, self.options)).result()]
        if (reason := verdicts.replay_problem(first := replays[0])) is not None:
            return replace(row, reason=reason)
        later = [self._job(recording, self.options, attempt) for attempt in range(2, REPLAYS + 1)]
        replays += [future.result() for future in list(map(self.runner.submit, later))]
        for attempt, done in enumerate(replays[1:], 2):
            if (reason := verdicts.replay_problem(done)) is not None:
                reason = f"Replay 1 held, but not {attempt}. {reason}\n{_FLAKY_ADVICE}"
                return replace(row, reason=reason)
        if (reason := verdicts.disagreement(recording, self.options, replays)) is not None:
            return replace(row, reason=reason)
        if not (reason := verdicts.failure(first)):
            return self._with_faults(recording, first)
        if not verdicts.failed_as_recorded(recording):
            return replace(row, reason=f"It was recorded as a success, and now fails: {reason}")
        if self.options.live or self.options.match == "order":
            reason = f"Its options test a fix, and it fails even so: {reason}"
        return replace(row, status="still_fails", reason=reason, regressed=bool(self.survivors))

    def _with_faults(self, recording: Recording, plain: JobResult) -> Row:
        source, rules = self.source, self.rules
        keys = plan.all_scenarios(recording, self.options, plain.report.unused)
        scored = plan.sample(keys, source.name, rules.seed, rules.limit)
        chosen = [key for key in keys if key in scored or key in self.survivors]
        futures = [self.runner.submit(self._job(recording, self._faulted(c))) for c in chosen]
        scenarios = []
        for count, key in enumerate(chosen, 1):
            outcome, reason = verdicts.outcome(futures.pop(0).result(), key.name)
            command = source.shell_command(self._faulted(key))
            regressed = key in self.survivors and outcome != "survived"
            scenarios.append(Scenario(*key, outcome, reason, command, key in scored, regressed))
            self.reached(source, (REPLAYS + count) / (REPLAYS + len(chosen)))
        command = source.shell_command(self.options)
        return Row(source.name, "holds", "", command, tuple(scenarios), len(keys))

    def _faulted(self, key: ScenarioKey) -> Options:
        return replace(self.options, match="order", faults=(*self.options.faults, key.name))

    def _job(self, recording: Recording, options: Options, attempt: int = 1) -> ReplayJob:
        """Build a job with hash seed `attempt` (or PYTHONHASHSEED), to expose set-order bugs."""
        seed = None if os.environ.get("PYTHONHASHSEED", "").isdigit() else attempt
        command = self.source.kept.command
        if not command and semconv.RUN_COMMAND in recording.root.attributes:
            # Run it as its kept test does.
            command = kept_recordings.in_this_environment(stored_command(recording, options))
        return ReplayJob(recording, options, command, seed)
