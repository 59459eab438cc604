"""Lists runs from the index: by tag or link, or newest first, in time independent of log size."""

import heapq
import sqlite3
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import playhead_semconv as semconv
from playhead_exporter.log.format.entries import EntryKind
from playhead_exporter.log.format.index import read_facts, summarise
from playhead_exporter.log.format.terms import Term
from playhead_exporter.log.storage import store, term_index
from playhead_exporter.log.types import RunSummary

_LARGEST = 2**63 - 1
_FIRST_PAGE, _LARGEST_PAGE = 64, 2048
# Past this many runs, a term is so common that walking from the newest run finds a page sooner.
_MOST_LOOKED_UP = 5000

# One range of the SQLite index `runs_by_start`, which is already in the order needed.
_RANGE_QUERY = (
    "SELECT started_ns, run FROM runs WHERE linked = ? AND status = ?"
    " AND started_ns BETWEEN ? AND ? AND (started_ns < ? OR run < ?)"
)
_ORDER = "ORDER BY started_ns DESC, run DESC"


@dataclass(frozen=True, slots=True)
class RunFilter:
    statuses: Sequence[str]
    started: range = range(_LARGEST + 1)
    linked: Sequence[int] = (0, 1)
    terms: Sequence[Collection[Term]] = ()
    """A hint: a run is of interest only if it has a term from each of these."""


def newest(files: Sequence[Path], wanted: RunFilter) -> Iterator[RunSummary]:
    """Lazily yield the matching runs of all these databases, newest first."""
    merged = heapq.merge(*(_walk(file, wanted) for file in files), key=_sort_key, reverse=True)
    return (summarise(run.id, run.row) for run in merged)


def _walk(file: Path, wanted: RunFilter) -> Iterator[store.StoredRun]:
    """Yield one database's runs a page at a time, so that a slow reader holds no snapshot open.

    Each page covers all the statuses, so a run that ends meanwhile is not missed.
    """
    if (looked_up := _look_up(file, wanted)) is not None:
        yield from sorted(looked_up, key=_sort_key, reverse=True)
        return
    after, size = (min(wanted.started.stop - 1, _LARGEST), _LARGEST), _FIRST_PAGE
    # A run's start time moves back when its root arrives, so it may be on a later page too.
    unfinished: set[int] = set()
    while wanted.statuses and wanted.started.start <= after[0]:
        with store.reading(file) as database:
            page = _page(database, wanted, after, size)
        yield from (run for run in page if run.key not in unfinished)
        if len(page) < size:
            return
        unfinished.update(run.key for run in page if run.row.status == "incomplete")
        after, size = _sort_key(page[-1]), min(2 * size, _LARGEST_PAGE)


def _look_up(file: Path, wanted: RunFilter) -> list[store.StoredRun] | None:
    """Return the runs with the rarest of the wanted terms, or None if it is quicker to walk."""
    if not wanted.terms:
        return None
    with store.reading(file) as database:
        if not term_index.is_present(database):
            return None
        found = (islice(term_index.runs_with(database, x), _MOST_LOOKED_UP) for x in wanted.terms)
        rarest = min(map(list, found), key=len)
        if len(rarest) == _MOST_LOOKED_UP:
            return None
        return [
            run
            for key in {key for _, key in rarest}
            for run in store.select_runs(database, "WHERE run = ?", key)
            if run.row.status in wanted.statuses
            and run.row.started_ns in wanted.started
            and run.row.linked in wanted.linked
        ]


def _page(
    database: sqlite3.Connection, wanted: RunFilter, after: tuple[int, int], size: int
) -> list[store.StoredRun]:
    """Return up to `size` runs that sort after `after`. SQLite stops reading at that limit."""
    bounds = wanted.started.start, after[0], *after
    # A repeated status would make a page look short, and so like the last.
    statuses = dict.fromkeys(wanted.statuses)
    ranges = [(link, status, *bounds) for link in wanted.linked for status in statuses]
    merged = " UNION ALL ".join([_RANGE_QUERY] * len(ranges))
    clauses = f"WHERE run IN (SELECT run FROM ({merged} {_ORDER} LIMIT ?)) {_ORDER}"
    values = [value for each in ranges for value in each]
    return list(store.select_runs(database, clauses, *values, size))


def _sort_key(run: store.StoredRun) -> tuple[int, int]:
    return run.row.started_ns, run.key


def with_terms(files: Sequence[Path], terms: Collection[Term]) -> Iterator[tuple[Term, RunSummary]]:
    """Yield each of these terms with each run that has it."""
    for file in files if terms else ():
        with store.reading(file) as database:
            found = [
                (term, summarise(run.id, run.row))
                for term, key in term_index.runs_with(database, terms)
                for run in store.select_runs(database, "WHERE run = ?", key)
            ]
        yield from found


def term_values(files: Sequence[Path], name: str) -> set[str]:
    found: set[str] = set()
    for file in files:
        with store.reading(file) as database:
            found.update(term_index.values_of(database, name))
    return found


def links(files: Sequence[Path], started: range) -> Iterator[tuple[str, str]]:
    """Yield (run id, parent run id) for each linked run whose start (ns) is in `started`."""
    # Naming the statuses lets SQLite use three ranges of `runs_by_start`.
    clauses = (
        "WHERE linked = 1 AND status IN ('ok', 'error', 'incomplete')"
        " AND started_ns BETWEEN ? AND ?"
    )
    bounds = [min(max(each, 0), _LARGEST) for each in (started.start, started.stop - 1)]
    for file in files:
        with store.reading(file) as database:
            runs = list(store.select_runs(database, clauses, *bounds))
            found = [(run.id.hex(), link) for run in runs if (link := _link_of(database, run))]
        yield from found


def _link_of(database: sqlite3.Connection, run: store.StoredRun) -> str | None:
    spans = (x.body for x in store.run_entries(database, run) if x.leaf.kind == EntryKind.SPAN)
    # Few spans hold the attribute's name, and looking for it is far cheaper than parsing.
    likely = (body for body in spans if semconv.RUN_LINK.encode() in body)
    return next(filter(None, (read_facts(x).texts.get(semconv.RUN_LINK) for x in likely)), None)
