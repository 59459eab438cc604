"""Chooses the runs that `playhead erase` is to erase."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence

from playhead.runtime.conditions import STATUSES, Tag, age_in_ns
from playhead.runtime.places import log_paths
from playhead.runtime.refs import Logs
from playhead.runtime.sources import resolve
from playhead_exporter import log as signed_log
from playhead_exporter.errors import PlayheadError
from playhead_exporter.log import RunSummary

_KEPT = [status for status in STATUSES if status != "erased"]


def choose(
    log: Logs,
    refs: Sequence[str],
    older_than: str | None,
    tags: Sequence[str],
    *,
    linked: bool,
) -> list[RunSummary]:
    """The runs that meet every condition and are not yet erased, newest first.

    With `linked`, so are the runs that carry on their work, which hold the same data. An age
    alone brings in none of those: they come of age by themselves.
    """
    if not (refs or tags or older_than is not None):
        raise PlayheadError("Name what to erase: a run, --older-than 90d, or --tag NAME=VALUE.")
    before = None if older_than is None else time.time_ns() - age_in_ns(older_than, "--older-than")
    wanted = [Tag(text) for text in tags]
    for ref in filter(os.path.isfile, refs):
        raise PlayheadError(f"{ref} is a file, and only a log's runs can be erased. Delete it.")
    logs = list(map(signed_log.Log.open, log_paths(log)))
    named = [resolve(ref, log) for ref in refs]
    # A run that ended before then had started by then.
    started = range(2**63 if before is None else before)
    found = [
        run
        for each in logs
        for run in (
            map(each.summary, filter(each.ids, named)) if refs else each.newest(_KEPT, started)
        )
        if all(tag.is_on(run) for tag in wanted)
        and (before is None or (run.ended_ns or run.started_ns) < before)
    ]
    if linked and (refs or tags):
        # The work of a child process has a trace of its own, so it may be in another log.
        found += logs[0].linked_to({run.id for run in found}, *logs[1:])
    # A run that has entries in two logs or siblings is listed by each.
    return list({run.id: run for run in found if run.status != "erased"}.values())
