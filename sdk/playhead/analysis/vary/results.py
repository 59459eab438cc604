"""The results of `playhead vary`: for one run, for a layer, and overall."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import NormalDist

from playhead.analysis.vary.plan import Layer, VaryPlan

CONFIDENCE = 0.95
_Z = NormalDist().inv_cdf((1 + CONFIDENCE) / 2)


@dataclass(frozen=True)
class Trial:
    """How one run differs from the fully stubbed control replay. None means that it is unknown."""

    live_calls: int
    error: str = ""
    """Why the run could not be compared, such as a timeout, or ""."""
    parts_at: str | None = None
    """The selector of the first node that differs in a way that matters."""
    path_changed: bool | None = None
    outcome_changed: bool | None = None
    failed: bool | None = None
    stopped: str = ""
    """Why the run stopped early, if it did."""
    capped: bool = False

    @property
    def differs(self) -> bool | None:
        return None if self.stopped and not self.parts_at else self.parts_at is not None


@dataclass(frozen=True)
class Share:
    """A proportion of runs: true in `count` of `known`, with `unknown` more undetermined."""

    count: int
    known: int
    unknown: int

    @classmethod
    def of(cls, answers: Iterable[bool | None]) -> Share:
        counts = Counter(answers)
        return cls(counts[True], counts[True] + counts[False], counts[None])

    @property
    def rate(self) -> float | None:
        return self.count / self.known if self.known else None

    @property
    def interval(self) -> tuple[float, float] | None:
        """The 95% Wilson confidence interval of `rate`, which suits few runs and extreme rates."""
        if not (runs := self.known):
            return None
        centre = self.count + _Z**2 / 2
        spread = _Z * math.sqrt(self.count * (runs - self.count) / runs + _Z**2 / 4)
        low, high = ((centre + side * spread) / (runs + _Z**2) for side in (-1, 1))
        return low if self.count else 0.0, high if self.count < runs else 1.0


@dataclass(frozen=True)
class LayerResult:
    layer: Layer
    trials: tuple[Trial, ...]

    @property
    def counted(self) -> list[Trial]:
        return [trial for trial in self.trials if not trial.error]

    @property
    def shares(self) -> dict[str, Share]:
        """The proportion of runs that differed at all, in tool path, or in outcome, or failed."""
        return {
            "differs": Share.of(trial.differs for trial in self.counted),
            "path": Share.of(trial.path_changed for trial in self.counted),
            "outcome": Share.of(trial.outcome_changed for trial in self.counted),
            "failed": Share.of(trial.failed for trial in self.counted),
        }

    @property
    def parts_at(self) -> list[tuple[str, int]]:
        return Counter(each.parts_at for each in self.counted if each.parts_at).most_common()

    @property
    def stops(self) -> list[tuple[str, int]]:
        return Counter(each.stopped for each in self.counted if each.stopped).most_common()

    @property
    def errors(self) -> list[tuple[str, int]]:
        return Counter(each.error for each in self.trials if each.error).most_common()

    @property
    def live_calls(self) -> int:
        return sum(trial.live_calls for trial in self.trials)


@dataclass(frozen=True)
class Variation:
    plan: VaryPlan
    layers: tuple[LayerResult, ...]
    recorded_failed: bool

    @property
    def live_calls(self) -> int:
        return sum(layer.live_calls for layer in self.layers)

    @property
    def has_errors(self) -> bool:
        return any(layer.errors for layer in self.layers)

    @property
    def varies(self) -> bool:
        """Whether some run called different tools or had a different outcome, or may have."""
        return any(
            trial.path_changed is not False or trial.outcome_changed is not False
            for layer in self.layers
            for trial in layer.counted
        )
