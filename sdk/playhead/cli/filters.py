"""The filter options that `runs` and `stats` share."""

from inspect import signature
from pathlib import Path
from typing import Annotated, Any

import typer

from playhead.cli.options import Strings, option
from playhead.runtime.sources import groups, load
from playhead.runtime.sources.filters import RunFilter
from playhead.runtime.sources.refs import Logs
from playhead_exporter.errors import PlayheadError


def _only(usage: str, condition: str) -> Any:
    return option(usage, f"Only runs {condition}")


Sources = Annotated[
    list[Path] | None, typer.Argument(metavar="[PATH...]", help="The same as --log PATH.")
]
Failed = Annotated[bool, _only("--failed", "with the status error or incomplete.")]
FailedChecks = Annotated[
    Strings, _only("--failed-check NAME", "that failed this check. * is a wildcard.")
]
Names = Annotated[Strings, _only("--name NAME", "with this name. * is a wildcard.")]
Tags = Annotated[Strings, _only("--tag NAME=VALUE", "with this tag.")]
Users = Annotated[Strings, _only("--user ID", "of this user.")]
Sessions = Annotated[Strings, _only("--session ID", "of this session.")]
Tools = Annotated[Strings, _only("--tool NAME", "that called this tool. * is a wildcard.")]
Statuses = Annotated[Strings, _only("--status STATUS", "that are ok, error, incomplete or erased.")]
Since = Annotated[
    str | None, _only("--since TIME", "started since an age (30m, 2h, 7d), or an ISO date or time.")
]
Until = Annotated[
    str | None, _only("--until TIME", "started before then. A date includes that day.")
]
Texts = Annotated[
    Strings, _only("--text TEXT", "with this in a name, input, output, error, note or tag.")
]


def chosen(context: typer.Context) -> RunFilter:
    """Return the filter from a command's options, which are named as in `RunFilter.parse`."""
    names = signature(RunFilter.parse).parameters
    return RunFilter.parse(**{name: context.params[name] for name in names})


def chosen_runs(run: str | None, users: Strings, sessions: Strings, log: Logs) -> groups.RunGroup:
    """Return the runs that RUN names, or else those of `--user` and `--session`.

    With either flag, RUN can only be a file in which to look.
    """
    if not (users or sessions):
        if run is None:
            raise PlayheadError("Name a run, as in `last`, or give --session ID or --user ID.")
        return groups.named(run, log)
    if run is not None and load.is_run_ref(run):
        raise PlayheadError(f"{run} names one run. Leave it out, or else --session and --user.")
    group = groups.matching(RunFilter.parse(users=users, sessions=sessions), run or log)
    if not group.runs:
        named = ("session", sessions), ("user", users)
        wanted = " and ".join(f"the {name} {' or '.join(ids)}" for name, ids in named if ids)
        raise load.RecordingNotFoundError(
            f"No run has {wanted}. `playhead runs`, with the same --log, lists each run's tags."
        )
    return group
