"""The filter options that `runs` and `stats` share."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from playhead.cli.options import Strings


def _option(flag: str, metavar: str | None, help: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(
        flag, metavar=metavar, help=help, rich_help_panel="Only runs that"
    )
    return option


Sources = Annotated[
    list[Path] | None, typer.Argument(metavar="[PATH...]", help="The same as --log PATH.")
]
Failed = Annotated[bool, _option("--failed", None, "Have the status error or incomplete.")]
FailedChecks = Annotated[
    Strings, _option("--failed-check", "NAME", "Failed this check. * is a wildcard.")
]
Names = Annotated[Strings, _option("--name", "NAME", "Have this name. * is a wildcard.")]
Tags = Annotated[Strings, _option("--tag", "NAME=VALUE", "Have this tag.")]
Tools = Annotated[Strings, _option("--tool", "NAME", "Called this tool. * is a wildcard.")]
Statuses = Annotated[Strings, _option("--status", "STATUS", "Are ok, error, incomplete or erased.")]
Since = Annotated[
    str | None,
    _option("--since", "TIME", "Started since an age (30m, 2h, 7d), or an ISO date or time."),
]
Until = Annotated[
    str | None, _option("--until", "TIME", "Started before then. A date includes that day.")
]
Texts = Annotated[
    Strings,
    _option("--text", "TEXT", "Have this in a name, input, output, error, note or tag."),
]
