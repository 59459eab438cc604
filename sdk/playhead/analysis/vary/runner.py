"""Runs a plan: a replay that frees nothing, and then each layer."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from playhead.analysis.gate.verdicts import objection
from playhead.analysis.vary import attempts
from playhead.analysis.vary.plan import Layer, Plan
from playhead.analysis.vary.results import Measured, Trial, Variation
from playhead.analysis.vary.trajectory import Course
from playhead.analysis.vary.verdicts import judge
from playhead.process.pool import Job, Runner
from playhead.replayer.matching.ignore import Ignoring
from playhead.replayer.options import Options
from playhead_exporter.errors import PlayheadError

_MAX_ERRORS = 3
_OTHERS_ADVICE = re.compile(r"\n  To .*--(?:match|override|live|fallback)\b.*")
"""What gets a replay past a divergence, but would not get `vary` past this one."""


@dataclass(frozen=True)
class Conditions:
    command: Sequence[str] = ()
    jobs: int = 1
    seconds: float = 300
    """The time limit of one run."""
    fork: bool = True


def measure(plan: Plan, conditions: Conditions, progress: Callable[[], None]) -> Variation:
    """`progress` is called after each run."""
    with Runner(conditions.jobs, conditions.seconds, fork=conditions.fork) as runner:
        experiment = _Experiment(plan, conditions, runner, progress)
        control = experiment.control()
        layers = tuple(experiment.free(layer, control) for layer in plan.layers)
    return Variation(plan, layers, control.failed)


@dataclass(frozen=True)
class _Experiment:
    plan: Plan
    conditions: Conditions
    runner: Runner
    progress: Callable[[], None]

    def control(self) -> Course:
        """Unless the code still does as recorded, a change could not be put down to a layer."""
        recording = self.plan.recording
        done = self.runner.submit(self._job(self.plan.control)).result()
        if done.problem is not None:
            raise PlayheadError(done.problem)
        if (reason := objection(done)) is not None or (result := done.report.result) is None:
            raise PlayheadError(
                f"Run {recording.id[:12]} does not replay with nothing freed, so no change could "
                "be put down to a layer. No live call was made. Go back to the code and settings "
                f"that made it, or record it again.\n{_OTHERS_ADVICE.sub('', reason or '')}"
            )
        if recording.foreign and recording.select("tool") and not result.select("tool"):
            raise PlayheadError(
                "No hook served the tools of these spans, so a live model could have any of them "
                "run. No live call was made. Mark them with @playhead.tool."
            )
        recorded = {node.selector: node for node in recording.nodes}
        ignoring = Ignoring(recording, self.plan.control)
        return Course(attempts.without_retries(result), ignoring, recorded)

    def free(self, layer: Layer, control: Course) -> Measured:
        trials: list[Trial] = []
        while (left := self.plan.runs - len(trials)) and not _is_hopeless(trials):
            # The first goes alone, since a wrong key or address would fail them all.
            count = min(left, self.conditions.jobs) if trials else 1
            for future in [self.runner.submit(self._job(layer.options)) for _ in range(count)]:
                trials.append(judge(future.result(), control, layer))
                self.progress()
        return Measured(layer, tuple(trials))

    def _job(self, options: Options) -> Job:
        # One hash seed for all, or the order of a set would pass for a layer's doing.
        return Job(self.plan.recording, options, tuple(self.conditions.command), hash_seed=0)


def _is_hopeless(trials: list[Trial]) -> bool:
    return bool(trials) and all(trial.error for trial in trials[-_MAX_ERRORS:])
