"""The filter options that `runs` and `stats` share."""

from inspect import signature
from pathlib import Path
from typing import Annotated, Any

import typer

from playhead.cli.options import Strings, option
from playhead.runtime.sources.filters import RunFilter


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
