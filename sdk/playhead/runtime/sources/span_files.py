"""Reads runs from span files of any size, keeping only the requested runs' spans in memory."""

import warnings
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import playhead_semconv as semconv
from playhead.envelope.recording import STARTUP_ROOT, Recording
from playhead.replayer.reader import InvalidRecordingError, read_run
from playhead_exporter import otlp
from playhead_exporter.log import RunSummary

# Files of up to about this many characters are cached whole. Larger ones are read again as needed.
_MAX_CACHED_CHARACTERS = 48 << 20
_CHARACTERS_PER_SPAN = 2_000
_MAX_IDS = 4


@dataclass(slots=True)
class _RunTally:
    """A summary of one run in a span file, kept in memory so that its spans need not be."""

    started_ns: int
    spans: int = 0
    by_playhead: bool = False
    link: str | None = None
    in_child: bool = False
    is_startup: bool = False
    has_error: bool = False
    declared_nodes: int | None = None
    characters: int = 0

    def add(self, span: otlp.SpanData) -> None:
        attributes = span.attributes
        self.started_ns = min(self.started_ns, span.start_ns)
        self.spans += attributes.get(semconv.NODE_STATE) != "open"
        self.by_playhead |= semconv.NODE_KIND in attributes
        if semconv.RUN_LINK in attributes:
            self.link = str(attributes[semconv.RUN_LINK])
        self.in_child |= semconv.RUN_STARTED_BY in attributes
        self.is_startup |= attributes.get(semconv.RUN_ROOT) == STARTUP_ROOT
        self.has_error |= span.status_code == otlp.StatusCode.ERROR
        self.has_error |= attributes.get(semconv.RUN_STATUS, "ok") != "ok"
        self.declared_nodes = attributes.get(semconv.RUN_NODE_COUNT, self.declared_nodes)
        texts = (value for value in attributes.values() if isinstance(value, str))
        self.characters += _CHARACTERS_PER_SPAN + sum(map(len, texts))

    @property
    def may_have_failed(self) -> bool:
        return self.has_error or not self.by_playhead or self.declared_nodes != self.spans


@dataclass
class SpanFiles:
    paths: Sequence[Path]
    _cache: dict[str, list[otlp.SpanData]] = field(default_factory=dict)

    def newest(self, statuses: Sequence[str], started: range) -> Iterator[RunSummary]:
        ids = [
            run_id
            for run_id, tally in self._tallies.items()
            if tally.started_ns < started.stop and ("ok" in statuses or tally.may_have_failed)
        ]
        for run in self._summaries(ids):
            if run.started_ns < started.start:
                return
            yield run

    def holds(self, run_id: str) -> bool:
        return run_id in self._tallies

    def ids(self, prefix: str) -> list[str]:
        found: dict[str, list[otlp.SpanData]] = {}
        self._cache = found
        for run_id, span in self._stream(prefix):
            if run_id.startswith(prefix):
                found.setdefault(run_id, []).append(span)
                if len(found) == _MAX_IDS:
                    self._cache = {}
                    break
        return list(found)

    def last(self) -> RunSummary | None:
        main = self.main_ids()
        unlinked = (id for id in main if self._tallies[id].link is None)
        return next(self._summaries([*unlinked, *main][:1]), None)

    def main_ids(self) -> list[str]:
        """Return the ids of the top-level runs, newest first.

        If Playhead recorded any run, other instrumentation's traces are left out. So is a
        start-up run, and a child process's run whose parent is here.
        """
        tallies = self._tallies
        own = [
            run_id
            for run_id, tally in tallies.items()
            if tally.by_playhead
            and not (tally.is_startup or (tally.in_child and tally.link in tallies))
        ]
        return own or list(tallies)

    def links(self, started: range) -> Iterable[tuple[str, str]]:
        return [(id, each.link) for id, each in self._tallies.items() if each.link is not None]

    def read(self, run_id: str) -> Recording:
        return read_run(run_id, self.spans(run_id))

    def spans(self, run_id: str) -> Sequence[otlp.SpanData]:
        self.prefetch([run_id])
        return self._cache[run_id]

    @cached_property
    def _tallies(self) -> dict[str, _RunTally]:
        """A summary of each run by id, newest first, from one pass over the files."""
        tallies: dict[str, _RunTally] = {}
        held: defaultdict[str, list[otlp.SpanData]] = defaultdict(list)
        characters = 0
        for run_id, span in self._stream(None):
            tally = tallies.get(run_id) or tallies.setdefault(run_id, _RunTally(span.start_ns))
            characters -= tally.characters
            tally.add(span)
            characters += tally.characters
            if characters <= _MAX_CACHED_CHARACTERS:
                held[run_id].append(span)
            else:
                held.clear()
        self._cache = dict(held)
        return dict(sorted(tallies.items(), key=lambda item: item[1].started_ns, reverse=True))

    def _summaries(self, run_ids: Sequence[str]) -> Iterator[RunSummary]:
        for index, run_id in enumerate(run_ids):
            if run_id not in self._cache:
                self.prefetch(set(self._next_batch(run_ids[index:])))
            try:
                yield summary_of(self.read(run_id))
            except InvalidRecordingError as error:
                warnings.warn(str(error), stacklevel=1)
                tally = self._tallies[run_id]
                yield RunSummary(
                    run_id, "", "incomplete", None, tally.started_ns, None, tally.spans, {}
                )

    def _next_batch(self, run_ids: Sequence[str]) -> Iterator[str]:
        characters = 0
        for run_id in run_ids:
            yield run_id
            characters += self._tallies[run_id].characters
            if characters > _MAX_CACHED_CHARACTERS:
                return

    def prefetch(self, run_ids: Collection[str]) -> None:
        """Cache the spans of these runs in one pass over the files, replacing what was cached."""
        if self._cache.keys() >= set(run_ids):
            return
        self._cache = {run_id: [] for run_id in run_ids}
        for run_id, span in self._stream(min(run_ids) if len(run_ids) == 1 else None):
            if run_id in self._cache:
                self._cache[run_id].append(span)

    def _stream(self, containing: str | None) -> Iterator[tuple[str, otlp.SpanData]]:
        for path in self.paths:
            for span in otlp.read_spans(path, containing=containing):
                yield otlp.run_id_of(span), span


def summary_of(run: Recording) -> RunSummary:
    return RunSummary(
        *(run.id, run.name, run.status, run.digest, run.root.start_ns, run.root.end_ns),
        node_count=len(run.nodes),
        tags=run.tags,
        sealed=run.origin != "unsealed",
        derived_from=run.derived_from,
        is_startup=run.form == STARTUP_ROOT,
    )
