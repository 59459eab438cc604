"""Finding the runs that carry on the work of others."""

import sqlite3
from collections import defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path

import playhead_semconv as semconv
from playhead_exporter.log import store
from playhead_exporter.log.entries import Kind
from playhead_exporter.log.index import read_facts, summarise
from playhead_exporter.log.records import RunSummary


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


def _link_of(database: sqlite3.Connection, run: store.StoredRun) -> str | None:
    spans = (x.body for x in store.run_entries(database, run) if x.leaf.kind == Kind.SPAN)
    # Few spans hold the attribute's name, and looking for it is far cheaper than parsing.
    likely = (body for body in spans if semconv.RUN_LINK.encode() in body)
    return next(filter(None, (read_facts(x).texts.get(semconv.RUN_LINK) for x in likely)), None)
