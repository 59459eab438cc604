"""`playhead runs`."""

import json
from collections.abc import Sequence
from datetime import datetime
from typing import Annotated, Any

import typer
from rich.table import Table
from rich.text import Text

from playhead.cli import filters, terminal
from playhead.cli.base import Command
from playhead.cli.options import Json, Logs, option
from playhead.envelope.difference import printable
from playhead.runtime.sources.filters import RunFilter
from playhead.runtime.sources.locations import open_sources
from playhead.runtime.sources.search import search_in
from playhead.runtime.sources.span_files import SpanFiles
from playhead_exporter.log import RunSummary

_EPILOG = """Examples:
  # What went wrong in the last day
  playhead runs --failed --since 1d
  # Refunds that mention a lamp
  playhead runs --tool refund --text lamp

Exit status:
  0  The runs were listed, even if there are none.
  1  The log or bundle has been tampered with.
  2  It could not be done. The message says why, and what to do.

More: docs/guides/inspect.md"""

app = typer.Typer()


@app.command(cls=Command, epilog=_EPILOG)
def runs(
    context: typer.Context,
    sources: filters.Sources = None,
    names: filters.Names = None,
    users: filters.Users = None,
    sessions: filters.Sessions = None,
    tags: filters.Tags = None,
    tools: filters.Tools = None,
    statuses: filters.Statuses = None,
    failed: filters.Failed = False,
    failed_checks: filters.FailedChecks = None,
    since: filters.Since = None,
    until: filters.Until = None,
    texts: filters.Texts = None,
    limit: Annotated[int, option("N", "The most runs to list.", min=1)] = 50,
    log: Logs = None,
    wants_json: Json = False,
) -> None:
    """List the runs in the log, newest first.

    Other commands take a run's id, or as much of its start as is unique.
    """
    wanted = filters.chosen(context)
    where = open_sources([*(sources or ()), *(log or ())])
    found = [run.summary for run in search_in(where, wanted, limit)]
    if wants_json:
        terminal.print_json([as_json(run) for run in found])
    elif found:
        print_table(found)
        for files in (place.paths for place in where if isinstance(place, SpanFiles)):
            terminal.print_stderr(f"The runs in {' and '.join(map(str, files))} are unsigned.")
    elif wanted != RunFilter.parse(failed=failed):
        terminal.print_stderr("No run matches.")
    else:
        terminal.print_stderr("No run has failed." if failed else "The log has no runs yet.")


def as_json(run: RunSummary) -> dict[str, Any]:
    return {
        "id": run.id,
        "name": run.name,
        "status": run.status,
        "digest": run.digest,
        "started": terminal.timestamp(run.started_ns),
        "ended": terminal.timestamp(run.ended_ns),
        "node_count": run.node_count,
        "tags": run.tags,
        "sealed": run.sealed,
        "derived_from": run.derived_from,
    }


def print_table(found: Sequence[RunSummary]) -> None:
    table = Table(
        "RUN", "STARTED", "STATUS", "NODES", "TOOK", "NAME", "TAGS", box=None, pad_edge=False
    )
    for column in table.columns[:5]:
        column.no_wrap = True
    for run in found:
        tags = " ".join(f"{name}={json.dumps(value)}" for name, value in run.tags.items())
        table.add_row(
            run.id[:12],
            f"{datetime.fromtimestamp(run.started_ns / 1e9):%Y-%m-%d %H:%M:%S}",
            Text(run.status, terminal.STATUS_STYLES.get(run.status, ""))
            + ("" if run.sealed else ", unsealed"),
            str(run.node_count),
            terminal.duration(run.started_ns, run.ended_ns),
            printable(run.name) + (" (derived)" if run.derived_from else ""),
            printable(tags),
        )
    terminal.console().print(table)
