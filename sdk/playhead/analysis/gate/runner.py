"""Takes each recording through the gate: three replays, then its scenarios."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import playhead_semconv as semconv
from playhead.analysis.gate import baseline, plan, recordings, verdicts
from playhead.analysis.gate.plan import Cell
from playhead.analysis.gate.recordings import Subject
from playhead.analysis.gate.results import Row, Scenario, Verdict
from playhead.analysis.gate.rules import Rules
from playhead.envelope.recording import Recording
from playhead.process.pool import Done, Job, Runner, usable_cores
from playhead.process.replay_command import stored_command
from playhead.replayer.options import Options
from playhead.runtime import kept_recordings, replay_session
from playhead.runtime.sources.load import load
from playhead_exporter.errors import PlayheadError

REPLAYS = 3

_UNSTEADY = (
    "It may depend on the order of a set, or on a file that a replay writes. If it prepares for an "
    "import or acts at exit, try --no-fork."
)


@dataclass(frozen=True)
class Listener:
    progress: Callable[[float], None] = lambda share: None
    """Told the share of the work that is done."""
    note: Callable[[str], None] = lambda text: None


def run_gate(folder: Path, rules: Rules, command: Sequence[str], listener: Listener) -> Verdict:
    """A `command` is run for every recording, in place of what it or its options name."""
    survivors = baseline.survivors(rules.baseline) if rules.baseline else {}
    found = list(recordings.find(folder, command))
    rows = [each for each in found if isinstance(each, Row)]
    # The folder and the variables are the whole process's, so those that differ take turns.
    groups: dict[object, list[Subject]] = {}
    for each in found:
        if isinstance(each, Subject):
            place = each.kept.folder, each.kept.pythonpath, frozenset(each.kept.env.items())
            groups.setdefault(place, []).append(each)
    meter = _Meter(len(found) - len(rows), listener.progress)
    # Back-off and delays leave a core idle.
    jobs = rules.jobs or min(usable_cores() + 1, 16)
    for group in groups.values():
        with group[0].kept.in_place():
            replay_session.import_custom_faults()
            with (
                ThreadPoolExecutor(jobs) as threads,
                Runner(jobs, rules.timeout, fork=rules.fork) as runner,
            ):
                trials = [
                    _Trial(each, rules, runner, survivors.get(each.name, ()), meter)
                    for each in group
                ]
                rows += threads.map(_Trial.row, trials)
        for reason in sorted(set(runner.unforkable.values())):
            listener.note(f"A program got a fresh process for each replay, because {reason}.")
    if gone := sorted({name for name in survivors if survivors[name]} - {r.name for r in rows}):
        listener.note(f"The baseline has recordings that are now gone: {', '.join(gone)}.")
    return Verdict(rules, tuple(sorted(rows, key=lambda row: row.name)))


class _Meter:
    """Each recording is an equal part of the work."""

    def __init__(self, parts: int, tell: Callable[[float], None]) -> None:
        self._parts, self._tell = parts, tell
        self._done: dict[Path, float] = {}
        self._lock = threading.Lock()

    def reached(self, subject: Subject, share: float) -> None:
        with self._lock:
            self._done[subject.path] = share
            self._tell(sum(self._done.values()) / self._parts)


@dataclass(frozen=True)
class _Trial:
    subject: Subject
    rules: Rules
    runner: Runner
    survivors: Collection[Cell]
    meter: _Meter

    @property
    def options(self) -> Options:
        return self.subject.kept.options

    def row(self) -> Row:
        row = Row(self.subject.name, "broken")
        try:
            row = replace(row, command=self.subject.shell_command(self.options))
            return self._judged(row, load(self.subject.path))
        except (PlayheadError, OSError) as error:
            return replace(row, reason=str(error))
        except Exception as error:  # Whatever one file holds, the others are still to be judged.
            return replace(row, reason=f"Playhead could not judge it: {error!r}")
        finally:
            self.meter.reached(self.subject, 1)

    def _judged(self, row: Row, recording: Recording) -> Row:
        if "pytest" in recording.tags and not self.subject.kept.command:
            return Row(row.name, "skipped", "It is the body of a test, which only pytest can run.")
        # The first shows what to import for the others, and spares them if it hangs.
        replays = [self.runner.submit(self._job(recording, self.options)).result()]
        if (reason := verdicts.objection(first := replays[0])) is not None:
            return replace(row, reason=reason)
        later = [self._job(recording, self.options, turn) for turn in range(2, REPLAYS + 1)]
        replays += [future.result() for future in list(map(self.runner.submit, later))]
        for turn, done in enumerate(replays[1:], 2):
            if (reason := verdicts.objection(done)) is not None:
                return replace(row, reason=f"Replay 1 held, but not {turn}. {reason}\n{_UNSTEADY}")
        if (reason := verdicts.disagreement(recording, self.options, replays)) is not None:
            return replace(row, reason=reason)
        if not (reason := verdicts.failure(first)):
            return self._with_faults(recording, first)
        if not verdicts.failed_as_recorded(recording):
            return replace(row, reason=f"It was recorded as a success, and now fails: {reason}")
        if self.options.live or self.options.match == "order":
            reason = f"Its options test a fix, and it fails even so: {reason}"
        return replace(row, status="still_fails", reason=reason, regressed=bool(self.survivors))

    def _with_faults(self, recording: Recording, plain: Done) -> Row:
        subject, rules = self.subject, self.rules
        cells = plan.possible(recording, self.options, plain.report.unused)
        scored = plan.sample(cells, subject.name, rules.seed, rules.limit)
        chosen = [cell for cell in cells if cell in scored or cell in self.survivors]
        futures = [self.runner.submit(self._job(recording, self._faulted(c))) for c in chosen]
        scenarios = []
        for count, cell in enumerate(chosen, 1):
            outcome, reason = verdicts.outcome(futures.pop(0).result(), f"{cell.fault}@{cell.node}")
            command = subject.shell_command(self._faulted(cell))
            regressed = cell in self.survivors and outcome != "survived"
            scenarios.append(Scenario(*cell, outcome, reason, command, cell in scored, regressed))
            self.meter.reached(subject, (REPLAYS + count) / (REPLAYS + len(chosen)))
        command = subject.shell_command(self.options)
        return Row(subject.name, "holds", "", command, tuple(scenarios), len(cells))

    def _faulted(self, cell: Cell) -> Options:
        faults = *self.options.faults, f"{cell.fault}@{cell.node}"
        return replace(self.options, match="order", faults=faults)

    def _job(self, recording: Recording, options: Options, turn: int = 1) -> Job:
        """Where nothing fixes the hash seed, each turn has another, to expose the order of sets."""
        seed = None if os.environ.get("PYTHONHASHSEED", "").isdigit() else turn
        command = self.subject.kept.command
        if not command and semconv.RUN_COMMAND in recording.root.attributes:
            command = kept_recordings.local(stored_command(recording))  # As its kept test runs it.
        return Job(recording, options, command, seed)
