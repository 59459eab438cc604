"""The gate's results, its score, and whether it passes. Nothing here depends on timing."""

from collections import Counter
from dataclasses import dataclass
from typing import Literal, get_args

from playhead.analysis.gate.rules import GateRules
from playhead.envelope.truncate import first_few

Outcome = Literal["survived", "failed", "inconclusive"]
Status = Literal["holds", "still_fails", "broken", "skipped"]
_MAX_NAMED = 5


@dataclass(frozen=True)
class Scenario:
    """The result of replaying a recording with one fault at one node."""

    node: str
    fault: str
    outcome: Outcome
    reason: str
    command: str
    """The shell command that repeats this replay."""
    scored: bool = True
    """Whether it counts in the score. False if it ran only to be compared with the baseline."""
    regressed: bool = False
    """Whether the agent survived this fault in the baseline report, and now does not."""

    @property
    def name(self) -> str:
        return f"{self.fault}@{self.node}"


@dataclass(frozen=True)
class Row:
    """The gate's result for one recording. It has scenarios only if it passes without faults."""

    name: str
    status: Status
    reason: str = ""
    command: str = ""
    scenarios: tuple[Scenario, ...] = ()
    possible: int = 0
    """How many scenarios the recording has, before `GateRules.limit` is applied."""
    regressed: bool = False
    """Whether the recording survived faults in the baseline report, and now fails without any."""

    @property
    def counts(self) -> Counter[Outcome]:
        return Counter(each.outcome for each in self.scenarios if each.scored)


@dataclass(frozen=True)
class GateResult:
    """The result of a whole gate: a row for each recording, judged against the rules."""

    rules: GateRules
    rows: tuple[Row, ...]

    @property
    def counts(self) -> Counter[Outcome]:
        return sum((row.counts for row in self.rows), Counter())

    @property
    def score(self) -> float | None:
        """Survived / (survived + failed) over the scenarios, or None if both counts are zero."""
        counts = self.counts
        conclusive = counts["survived"] + counts["failed"]
        return counts["survived"] / conclusive if conclusive else None

    @property
    def coverage(self) -> float:
        """The fraction of scenarios that survived or failed, rather than being inconclusive."""
        counts = self.counts
        return (counts["survived"] + counts["failed"]) / (counts.total() or 1)

    @property
    def regressions(self) -> list[str]:
        found = [row.name for row in self.rows if row.regressed]
        for row in self.rows:
            found += (f"{row.name} {each.name}" for each in row.scenarios if each.regressed)
        return found

    @property
    def objections(self) -> list[str]:
        """Why the gate does not pass. Empty if it does."""
        found, rules, score = [], self.rules, self.score
        if broken := [row.name for row in self.rows if row.status == "broken"]:
            found.append(f"These recordings do not replay: {first_few(broken, _MAX_NAMED)}.")
        if score is None:
            found.append(f"There is nothing to judge: {self._why_nothing()}.")
        elif score < rules.min_score:
            found.append(f"The score is {_rounded(score)}, and must be {rules.min_score:g}.")
        if score is not None and (coverage := self.coverage) < rules.min_coverage:
            found.append(f"Coverage is {_rounded(coverage)}, and must be {rules.min_coverage:g}.")
        if regressions := self.regressions:
            named = first_few(regressions, _MAX_NAMED)
            found.append(f"These survived in the baseline, and now do not: {named}.")
        return found

    @property
    def passed(self) -> bool:
        return not self.objections

    @property
    def summary(self) -> str:
        counts, possible = self.counts, sum(row.possible for row in self.rows)
        return (
            f"Score {_rounded(self.score)}, coverage {_rounded(self.coverage)}: "
            f"{format_counts(counts)} ({counts.total()} of {possible} scenarios, "
            f"seed {self.rules.seed})."
        )

    def _why_nothing(self) -> str:
        if self.counts.total():
            return "every scenario was inconclusive"
        if any(row.status == "holds" for row in self.rows):
            return "no fault applies to any stubbed node"
        if all(row.status == "skipped" for row in self.rows):
            return "there is no recording to run. `playhead keep RUN NAME` makes one"
        return "no recording replays without failing"


def format_counts(counts: Counter[Outcome]) -> str:
    """Return text such as `3 survived, 1 failed, 0 inconclusive`."""
    return ", ".join(f"{counts[name]} {name}" for name in get_args(Outcome))


def _rounded(value: float | None) -> str:
    """Format a fraction, rounded down so that a failing score never appears to pass."""
    return "none" if value is None else f"{int(value * 1000 + 1e-9) / 1000:.3f}"
