"""Iterates lazily over the runs in logs, bundles and span files, newest first."""

import heapq
import sys
import warnings
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from playhead.envelope.recording import Recording
from playhead.replayer.reader import InvalidRecordingError
from playhead.runtime.sources.filters import STATUSES, RunFilter
from playhead.runtime.sources.journals import Journals
from playhead.runtime.sources.locations import LogSource, RunSource, open_sources, read_merged
from playhead.runtime.sources.refs import Logs
from playhead.runtime.sources.span_files import summary_of
from playhead_exporter.errors import PlayheadError
from playhead_exporter.log import ErasedRunError, RunSummary, TamperedError
from playhead_exporter.log.format.terms import Term


@dataclass(frozen=True)
class FoundRun:
    """A search result: a run's summary, and the sources from which it can be loaded."""

    summary: RunSummary
    holders: Sequence[RunSource]

    def matches(self, wanted: RunFilter) -> bool:
        if not wanted.matches_summary(self.summary):
            return False
        if not wanted.needs_content:
            return True
        return self.recording is not None and wanted.matches_content(self.recording)

    @cached_property
    def recording(self) -> Recording | None:
        """The run, or None if erased or unreadable. Read it before the next result, for speed."""
        if self.summary.status == "erased":
            return None
        try:
            return read_merged(self.summary.id, self.holders)[0]
        except ErasedRunError:
            return None
        except TamperedError:
            raise
        except PlayheadError as error:
            # An unreadable run in a span file is listed without a name, and was warned of then.
            if self.summary.name or not isinstance(error, InvalidRecordingError):
                warnings.warn(str(error), stacklevel=1)
            return None


def search(log: Logs, wanted: RunFilter, limit: int | None = None) -> Iterator[FoundRun]:
    """Yield the matching runs. A run is loaded only if the filter needs it, or it is in parts."""
    return search_in(open_sources(log), wanted, limit)


def search_in(
    sources: Sequence[RunSource], wanted: RunFilter, limit: int | None
) -> Iterator[FoundRun]:
    found = (run for run in candidates(sources, wanted) if run.matches(wanted))
    return islice(found, limit and min(limit, sys.maxsize))


def found_by_id(run_id: str, sources: Sequence[RunSource]) -> FoundRun:
    """Return the result for a run that is known to be in one of these logs or their journals."""
    logs = [x for x in sources if isinstance(x, LogSource | Journals) and x.ids(run_id)]
    summaries = (log.summary(run_id) for log in logs)
    summary = min(summaries, key=lambda run: run.status == "erased")
    return _with_all_parts(FoundRun(summary, logs[:1]), sources)


def referring_to(
    run_ids: Collection[str], attributes: Sequence[str], sources: Sequence[RunSource]
) -> Iterator[tuple[str, str, RunSummary]]:
    """Yield (attribute, run id, run) for each run of a log whose root names one of these runs."""
    terms = {Term(name, run_id) for name in attributes for run_id in run_ids}
    for source in sources:
        if isinstance(source, LogSource | Journals):
            found = (source.log if isinstance(source, LogSource) else source).with_terms(terms)
            yield from ((*term, run) for term, run in found)


def candidates(sources: Sequence[RunSource], wanted: RunFilter) -> Iterator[FoundRun]:
    """Yield the runs that may match, newest first, without checking them."""
    # Each part of a run that is spread over several sources looks incomplete by itself.
    spread = ("incomplete",) if len(sources) > 1 else ()
    statuses = [each for each in STATUSES if each in (*wanted.statuses, *spread)]

    def runs_of(source: RunSource) -> Iterator[FoundRun]:
        if isinstance(source, LogSource):
            runs = source.log.newest(statuses, wanted.started, wanted.terms(source.log))
        else:
            runs = source.newest(statuses, wanted.started)
        return (FoundRun(run, [source]) for run in runs)

    seen: set[str] = set()
    for run in heapq.merge(*map(runs_of, sources), key=lambda run: -run.summary.started_ns):
        if run.summary.id not in seen:
            seen.add(run.summary.id)
            yield _with_all_parts(run, sources) if spread else run


def _with_all_parts(run: FoundRun, sources: Sequence[RunSource]) -> FoundRun:
    """Return `run` with a summary of the whole run, if its spans are in several sources."""
    if run.summary.digest:
        return run
    holders = [source for source in sources if source.holds(run.summary.id)]
    if not holders or holders == run.holders:
        return run
    try:
        return FoundRun(summary_of(read_merged(run.summary.id, holders)[0]), holders)
    except TamperedError:
        raise
    except PlayheadError:  # The part that could be read is still worth listing.
        return run
