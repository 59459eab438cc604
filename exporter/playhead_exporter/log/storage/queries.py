"""Lists runs from the index: by parent run, or newest first in time independent of log size."""

import heapq
import sqlite3
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import playhead_semconv as semconv
from playhead_exporter.log.format.entries import EntryKind
from playhead_exporter.log.format.index import read_facts, summarise
from playhead_exporter.log.storage import store
from playhead_exporter.log.types import RunSummary

_LARGEST = 2**63 - 1
_FIRST_PAGE, _LARGEST_PAGE = 64, 2048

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


def newest(files: Sequence[Path], wanted: RunFilter) -> Iterator[RunSummary]:
    """Lazily yield the matching runs of all these databases, newest first."""
    merged = heapq.merge(*(_walk(file, wanted) for file in files), key=_sort_key, reverse=True)
    return (summarise(run.id, run.row) for run in merged)


def _walk(file: Path, wanted: RunFilter) -> Iterator[store.StoredRun]:
    """Yield one database's runs a page at a time, so that a slow reader holds no snapshot open.

    Each page covers all the statuses, so a run that ends meanwhile is not missed.
    """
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


def linked_to(run_ids: Collection[str], files: Sequence[Path]) -> list[RunSummary]:
    """Return the runs that `run_ids` started, directly or through other runs.

    The index does not name a run's parent, so every linked run is read once.
    """
    followers: defaultdict[str | None, list[RunSummary]] = defaultdict(list)
    for file in files if run_ids else ():
        with store.reading(file) as database:
            for run in list(store.select_runs(database, "WHERE linked = 1")):
                followers[_link_of(database, run)].append(summarise(run.id, run.row))
    found, ahead = {}, list(run_ids)
    while ahead:
        for each in followers.pop(ahead.pop(), ()):
            found[each.id] = each
            ahead.append(each.id)
    return [each for each in found.values() if each.id not in run_ids]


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
