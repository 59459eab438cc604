"""`playhead stats`."""

from typing import Annotated

import typer

from playhead.cli import filters, terminal
from playhead.cli.base import Command
from playhead.cli.options import Json, Logs, option
from playhead.cli.terminal import print_stderr
from playhead.runtime.sources.filters import RunFilter
from playhead.runtime.sources.search import search

_EPILOG = """Examples:
  # The last week
  playhead stats --since 7d
  # For each value of the tag `task`, with pass^k
  playhead stats --by task

Exit status:
  0  The runs were counted, however many failed.
  1  The log or bundle has been tampered with.
  2  It could not be done. The message says why, and what to do.

More: docs/guides/inspect.md"""

app = typer.Typer()


@app.command(cls=Command, epilog=_EPILOG)
def stats(
    context: typer.Context,
    sources: filters.Sources = None,
    by: Annotated[
        str | None,
        option(
            "TAG", "Group runs by this tag, and give pass^k: the chance that k of a group all pass."
        ),
    ] = None,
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
    limit: Annotated[int | None, option("N", "Count only the newest N runs.", min=1)] = None,
    linked: Annotated[
        bool, option("--linked", "Count linked runs, such as those of child processes, too.")
    ] = False,
    log: Logs = None,
    wants_json: Json = False,
) -> None:
    """Say how often runs fail and how, and what they cost.

    A run fails if it ends in an error or has a failed check. Failures are grouped by signature.
    """
    from playhead.analysis.stats.totals import count
    from playhead.cli.reports import stats_report

    wanted = filters.chosen(context)
    found = search([*(sources or ()), *(log or ())], wanted, limit)
    counted = count(found, by, linked=linked)
    if wants_json:
        terminal.print_json(stats_report.as_json(counted))
    elif counted.total.runs or counted.left_out:
        stats_report.show(counted)
    else:
        print_stderr("The log has no runs yet." if wanted == RunFilter() else "No run matches.")
