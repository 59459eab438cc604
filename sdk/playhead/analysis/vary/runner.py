"""Runs a plan: first the control replay, with nothing live, and then each layer."""

import itertools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from playhead.analysis.gate.verdicts import replay_problem
from playhead.analysis.vary import attempts
from playhead.analysis.vary.plan import Layer, VaryPlan
from playhead.analysis.vary.results import LayerResult, Trial, Variation
from playhead.analysis.vary.trajectory import Trajectory
from playhead.analysis.vary.verdicts import judge
from playhead.process.pool import ReplayJob, ReplayPool
from playhead.replayer.matching.ignore import IgnoreRules
from playhead.replayer.options import Options
from playhead_exporter.errors import PlayheadError

_MAX_ERRORS = 3
_REPLAY_ADVICE = re.compile(r"\n  To .*--(?:match|override|live|fallback)\b.*")
"""Matches the advice in a divergence message, which applies to `replay` but not to `vary`."""


def measure(
    plan: VaryPlan,
    command: Sequence[str],
    progress: Callable[[float], None],
    *,
    jobs: int,
    timeout: float,
    fork: bool,
) -> Variation:
    """Carry out a plan. `progress` gets the fraction done, and a run may take `timeout` seconds."""
    shares = (done / (plan.runs * len(plan.layers)) for done in itertools.count(1))
    with ReplayPool(jobs, timeout, fork=fork) as runner:
        experiment = _Experiment(plan, tuple(command), jobs, runner, lambda: progress(next(shares)))
        control = experiment.control()
        layers = tuple(experiment.run_layer(layer, control) for layer in plan.layers)
    return Variation(plan, layers, control.failed)


@dataclass(frozen=True)
class _Experiment:
    plan: VaryPlan
    command: tuple[str, ...]
    jobs: int
    runner: ReplayPool
    progress: Callable[[], None]

    def control(self) -> Trajectory:
        """Replay with nothing live, as the reference for other runs. Raise if that fails."""
        recording = self.plan.recording
        done = self.runner.submit(self._job(self.plan.control)).result()
        if done.problem is not None:
            raise PlayheadError(done.problem)
        if (reason := replay_problem(done)) is not None or (result := done.report.result) is None:
            raise PlayheadError(
                f"Run {recording.id[:12]} does not replay with nothing freed, so no change could "
                "be put down to a layer. No live call was made. Go back to the code and settings "
                f"that made it, or record it again.\n{_REPLAY_ADVICE.sub('', reason or '')}"
            )
        if recording.foreign and recording.select("tool") and not result.select("tool"):
            raise PlayheadError(
                "No hook served the tools of these spans, so a live model could have any of them "
                "run. No live call was made. Mark them with @playhead.tool."
            )
        recorded = {node.selector: node for node in recording.nodes}
        ignoring = IgnoreRules(recording, self.plan.control)
        return Trajectory(attempts.without_retries(result), ignoring, recorded)

    def run_layer(self, layer: Layer, control: Trajectory) -> LayerResult:
        trials: list[Trial] = []
        while (left := self.plan.runs - len(trials)) and not _keeps_failing(trials):
            # Start the first run alone, since a wrong API key or address would fail them all.
            count = min(left, self.jobs) if trials else 1
            for future in [self.runner.submit(self._job(layer.options)) for _ in range(count)]:
                trials.append(judge(future.result(), control, layer))
                self.progress()
        return LayerResult(layer, tuple(trials))

    def _job(self, options: Options) -> ReplayJob:
        # Use one hash seed for all runs, or set ordering would look like a layer's effect.
        return ReplayJob(self.plan.recording, options, self.command, hash_seed=0)


def _keeps_failing(trials: list[Trial]) -> bool:
    return bool(trials) and all(trial.error for trial in trials[-_MAX_ERRORS:])
