"""Aggregates runs one at a time, keeping only a few numbers from each."""

from __future__ import annotations

import json
import math
from array import array
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple

import playhead_semconv as semconv
from playhead.analysis.stats.failures import FailureSignature, signatures
from playhead.analysis.stats.tokens import Tokens, tokens_of
from playhead.envelope import values
from playhead.envelope.recording import Recording
from playhead.runtime.sources.search import FoundRun
from playhead_exporter.errors import PlayheadError

FLAG_PERCENT = 3
_MAX_K = 10
_MAX_EXAMPLES = 3
_MAX_TAGS_NAMED = 20


@dataclass
class Tally:
    """Totals for a set of runs that are known to have passed or failed."""

    runs: int = 0
    failed: int = 0
    tokens: Tokens = field(default_factory=Tokens)
    seconds: array[float] = field(default_factory=lambda: array("d"))

    def add(self, failed: bool, tokens: Tokens, seconds: float | None) -> None:
        self.runs += 1
        self.failed += failed
        self.tokens += tokens
        if seconds is not None:
            self.seconds.append(seconds)

    @property
    def failure_rate(self) -> float | None:
        return self.failed / self.runs if self.runs else None

    def latency(self, percentile: int) -> float | None:
        """Return a percentile of the durations in seconds, by nearest rank, or None if none."""
        if not self.seconds:
            return None
        return sorted(self.seconds)[math.ceil(len(self.seconds) * percentile / 100) - 1]


@dataclass
class FailureGroup:
    signature: FailureSignature
    runs: int = 0
    examples: list[str] = field(default_factory=list)
    """The ids of the newest few runs that failed in this way."""


class PassK(NamedTuple):
    k: int
    chance: float
    groups: int
    """How many groups have at least k runs."""


@dataclass
class Stats:
    """Totals over runs: overall, by kind of failure, and by the value of the tag `by`."""

    by: str | None
    total: Tally = field(default_factory=Tally)
    groups: dict[str, Tally] = field(default_factory=dict)
    failures: dict[FailureSignature, FailureGroup] = field(default_factory=dict)
    left_out: Counter[str] = field(default_factory=Counter)
    """The number of runs not counted, by reason: `incomplete`, `erased`, `linked`, `unreadable`."""
    linked_failed: int = 0
    spent: Tokens = field(default_factory=Tokens)
    """The tokens of all runs, including the incomplete and linked ones in `left_out`."""

    @property
    def untagged(self) -> int:
        grouped = sum(group.runs for group in self.groups.values())
        return 0 if self.by is None else self.total.runs - grouped

    def failures_by_frequency(self) -> list[FailureGroup]:
        return sorted(self.failures.values(), key=lambda each: (-each.runs, each.signature))

    def is_flagged(self, failure: FailureGroup) -> bool:
        return 100 * failure.runs >= FLAG_PERCENT * self.total.runs

    def pass_k(self) -> list[PassK]:
        """Estimate the chance that k runs of a group all pass, as C(passed, k) / C(runs, k)."""
        found = []
        for k in range(1, _MAX_K + 1):
            chances = [
                math.comb(group.runs - group.failed, k) / math.comb(group.runs, k)
                for group in self.groups.values()
                if group.runs >= k
            ]
            if chances:
                found.append(PassK(k, fmean(chances), len(chances)))
        return found


def count(runs: Iterable[FoundRun], by: str | None = None, *, linked: bool = False) -> Stats:
    """Aggregate runs, grouped by the tag `by`. With `linked`, linked child runs count as well."""
    stats = Stats(by)
    tags: dict[str, None] = {}
    for run in runs:
        if (recording := run.recording) is None:
            stats.left_out["erased" if run.summary.status == "erased" else "unreadable"] += 1
            continue
        failures, tokens = signatures(recording), tokens_of(recording)
        stats.spent += tokens
        if semconv.RUN_LINK in recording.root.attributes and not linked:
            stats.left_out["linked"] += 1
            stats.linked_failed += bool(failures)
        elif recording.status == "incomplete" and not failures:
            stats.left_out["incomplete"] += 1
        else:
            _add(stats, recording, failures, tokens)
            if len(tags) < _MAX_TAGS_NAMED:
                tags.update(dict.fromkeys(recording.tags))
    if by is not None and stats.total.runs and not stats.groups:
        others = f"They have {', '.join(sorted(tags))}." if tags else "They have no tags."
        raise PlayheadError(
            f"None of the runs has the tag {by!r}. {others} A run gets one from "
            "`with playhead.run(name, tags={...}):`."
        )
    return stats


def _add(
    stats: Stats, recording: Recording, failures: list[FailureSignature], tokens: Tokens
) -> None:
    root, tags = recording.root, recording.tags
    seconds = max(root.end_ns - root.start_ns, 0) / 1e9 if root.end_ns else None
    stats.total.add(bool(failures), tokens, seconds)
    if stats.by in tags:
        value = values.plain(tags[stats.by])
        label = value if isinstance(value, str) else json.dumps(value, sort_keys=True)
        stats.groups.setdefault(label, Tally()).add(bool(failures), tokens, seconds)
    for signature in failures:
        failure = stats.failures.setdefault(signature, FailureGroup(signature))
        failure.runs += 1
        if len(failure.examples) < _MAX_EXAMPLES:
            failure.examples.append(recording.id)
