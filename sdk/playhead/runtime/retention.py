"""Chooses the runs that `playhead erase` is to erase, and finds the project's copies of them."""

from __future__ import annotations

import contextlib
import os
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from playhead.runtime.conditions import STATUSES, Filter, age_in_ns
from playhead.runtime.journals import Journals
from playhead.runtime.keeping_names import project_root
from playhead.runtime.kept_options import SUFFIX
from playhead.runtime.places import Bundle, Place, log_paths, places
from playhead.runtime.refs import Logs
from playhead.runtime.searching import Found, found_by_id, search_in
from playhead.runtime.settings import current_folder
from playhead.runtime.sources import resolve
from playhead_exporter import log as signed_log
from playhead_exporter.errors import PlayheadError
from playhead_exporter.log import RunSummary
from playhead_exporter.log.journal.reading import live_runs

_KEPT = tuple(status for status in STATUSES if status != "erased")
_NOT_THE_PROJECTS = ("node_modules", "site-packages", "__pycache__")


def choose(
    log: Logs,
    refs: Sequence[str],
    older_than: str | None,
    tags: Sequence[str],
    texts: Sequence[str],
    *,
    linked: bool,
) -> list[RunSummary]:
    """The runs that meet every condition and are not yet erased, newest first.

    With `linked`, so are the runs that carry on their work, which hold the same data. An age
    alone brings in none of those: they come of age by themselves.
    """
    if not (refs or tags or texts or older_than is not None):
        raise PlayheadError(
            "Name what to erase: a run, --older-than 90d, --tag NAME=VALUE or --text TEXT."
        )
    if not all(map(str.strip, texts)):
        raise PlayheadError("--text is empty, which every run would match. Give the text to erase.")
    before = None if older_than is None else time.time_ns() - age_in_ns(older_than, "--older-than")
    wanted = replace(Filter.parse(tags=tags, texts=texts, statuses=_KEPT), thorough=True)
    for ref in filter(os.path.isfile, refs):
        raise PlayheadError(f"{ref} is a file, and only a log's runs can be erased. Delete it.")
    logs = list(map(signed_log.Log.open, log_paths(log)))
    where = places(log)
    alive = {run_id for each in logs for run_id in live_runs(each.path)}
    found = [
        run.summary
        for run in _candidates(where, [resolve(ref, log) for ref in refs], wanted, before)
        if before is None or _ended_before(run, before, alive)
    ]
    if linked and (refs or tags or texts):
        found += _linked_to({run.id for run in found}, logs, where)
    # A run that has entries in two logs or siblings is listed by each.
    return list({run.id: run for run in found if run.status != "erased"}.values())


def kept_copies(log: Logs, refs: Sequence[str], chosen: Sequence[RunSummary]) -> list[Path]:
    """The bundles in the project that hold one of these runs, or were derived from one."""
    ids = {run.id for run in chosen} | {resolve(ref, log) for ref in refs}
    here, found = current_folder(), []
    for file in _bundles_below(project_root(here) or here) if ids else ():
        with contextlib.suppress(PlayheadError):
            bundle = Bundle(file)
            held = [bundle.read(run_id) for run_id in bundle.ids("")]
            if any(ids & {run.id, run.derived_from} for run in held):
                found.append(Path(os.path.relpath(file, here)))
    return found


def _candidates(
    where: Sequence[Place], named: Sequence[str], wanted: Filter, before: int | None
) -> Iterator[Found]:
    if not named:  # A run that ended before then had started by then.
        return search_in(
            where, replace(wanted, started=range(2**63 if before is None else before)), None
        )
    return (run for run_id in named if (run := found_by_id(run_id, where)).fits(wanted))


def _ended_before(run: Found, before: int, alive: set[str]) -> bool:
    """A run that never ended counts from its last event, unless its process is alive."""
    if run.summary.id in alive or (run.summary.ended_ns or run.summary.started_ns) >= before:
        return False
    nodes = run.recording.nodes if run.summary.ended_ns is None and run.recording else ()
    return all((node.end_ns or node.start_ns) < before for node in nodes)


def _linked_to(
    run_ids: set[str], logs: Sequence[signed_log.Log], where: Sequence[Place]
) -> list[RunSummary]:
    # The work of a child process has a trace of its own, so it may be in another log.
    found = logs[0].linked_to(run_ids, *logs[1:])
    family = run_ids | {run.id for run in found}
    unsealed = (x for place in where if isinstance(place, Journals) for x in place.links(range(0)))
    if more := {run_id for run_id, link in unsealed if link in family} - family:
        found += (found_by_id(run_id, where).summary for run_id in more)
        found += _linked_to(family | more, logs, where)
    return found


def _bundles_below(top: Path) -> Iterator[Path]:
    for folder, folders, names in os.walk(top):
        folders[:] = sorted(x for x in folders if x[0] != "." and x not in _NOT_THE_PROJECTS)
        yield from (Path(folder, name) for name in sorted(names) if name.endswith(SUFFIX))
