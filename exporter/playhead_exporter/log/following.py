"""Finding the runs that carry on the work of others."""

import sqlite3
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import playhead_semconv as semconv
from playhead_exporter.log import store
from playhead_exporter.log.entries import Kind
from playhead_exporter.log.index import read_facts, summarise
from playhead_exporter.log.records import RunSummary

_LARGEST = 2**63 - 1


def linked_to(run_ids: Collection[str], files: Sequence[Path]) -> list[RunSummary]:
    """The index says that a run is linked, but not to which, so each such run is read once."""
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
    """Only the runs that started in that time are read, each as far as its link."""
    # With the statuses named, this is three stretches of `runs_by_start`.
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
    spans = (x.body for x in store.run_entries(database, run) if x.leaf.kind == Kind.SPAN)
    # Few spans hold the attribute's name, and looking for it is far cheaper than parsing.
    likely = (body for body in spans if semconv.RUN_LINK.encode() in body)
    return next(filter(None, (read_facts(x).texts.get(semconv.RUN_LINK) for x in likely)), None)
