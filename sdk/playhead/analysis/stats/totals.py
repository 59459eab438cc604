"""Adds runs up one at a time, keeping only a few numbers of each."""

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
from playhead.analysis.stats.failures import Signature, signatures
from playhead.analysis.stats.tokens import Tokens, tokens_of
from playhead.envelope import values
from playhead.envelope.recording import Recording
from playhead.runtime.sources.search import Found
from playhead_exporter.errors import PlayheadError

FLAG_PERCENT = 3
HIGHEST_K = 10
_EXAMPLES = 3
_TAGS_NAMED = 20


@dataclass
class Tally:
    """Of the runs that are known to have passed or failed."""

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
        """By nearest rank, so it is a time that some run took."""
        if not self.seconds:
            return None
        return sorted(self.seconds)[math.ceil(len(self.seconds) * percentile / 100) - 1]


@dataclass
class Failure:
    signature: Signature
    runs: int = 0
    examples: list[str] = field(default_factory=list)
    """The ids of the newest few."""


class PassK(NamedTuple):
    k: int
    chance: float
    groups: int
    """How many groups have as many as k runs."""


@dataclass
class Stats:
    by: str | None
    total: Tally = field(default_factory=Tally)
    groups: dict[str, Tally] = field(default_factory=dict)
    failures: dict[Signature, Failure] = field(default_factory=dict)
    left_out: Counter[str] = field(default_factory=Counter)
    """The runs that are `incomplete`, `erased`, `linked` or `unreadable`."""
    linked_failed: int = 0
    spent: Tokens = field(default_factory=Tokens)
    """By all runs, those left out included."""

    @property
    def untagged(self) -> int:
        grouped = sum(group.runs for group in self.groups.values())
        return 0 if self.by is None else self.total.runs - grouped

    def commonest(self) -> list[Failure]:
        return sorted(self.failures.values(), key=lambda each: (-each.runs, each.signature))

    def is_flagged(self, failure: Failure) -> bool:
        return 100 * failure.runs >= FLAG_PERCENT * self.total.runs

    def pass_k(self) -> list[PassK]:
        """The chance that k runs of one group all pass, estimated as C(passed, k) / C(runs, k)."""
        found = []
        for k in range(1, HIGHEST_K + 1):
            chances = [
                math.comb(group.runs - group.failed, k) / math.comb(group.runs, k)
                for group in self.groups.values()
                if group.runs >= k
            ]
            if chances:
                found.append(PassK(k, fmean(chances), len(chances)))
        return found


def count(runs: Iterable[Found], by: str | None = None, *, linked: bool = False) -> Stats:
    """With `linked`, a run that did part of another's work counts as a run of its own."""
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
            if len(tags) < _TAGS_NAMED:
                tags.update(dict.fromkeys(recording.tags))
    if by is not None and stats.total.runs and not stats.groups:
        others = f"They have {', '.join(sorted(tags))}." if tags else "They have no tags."
        raise PlayheadError(
            f"None of the runs has the tag {by!r}. {others} A run gets one from "
            "`with playhead.run(name, tags={...}):`."
        )
    return stats


def _add(stats: Stats, recording: Recording, failures: list[Signature], tokens: Tokens) -> None:
    root, tags = recording.root, recording.tags
    seconds = max(root.end_ns - root.start_ns, 0) / 1e9 if root.end_ns else None
    stats.total.add(bool(failures), tokens, seconds)
    if stats.by in tags:
        value = values.plain(tags[stats.by])
        label = value if isinstance(value, str) else json.dumps(value, sort_keys=True)
        stats.groups.setdefault(label, Tally()).add(bool(failures), tokens, seconds)
    for signature in failures:
        failure = stats.failures.setdefault(signature, Failure(signature))
        failure.runs += 1
        if len(failure.examples) < _EXAMPLES:
            failure.examples.append(recording.id)
