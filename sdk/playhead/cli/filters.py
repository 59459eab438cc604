"""The options by which `runs` and `stats` choose runs."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer


def _option(flag: str, metavar: str, help: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(flag, metavar=metavar, help=help)
    return option


Strings = list[str] | None

Sources = Annotated[
    list[Path] | None,
    typer.Argument(metavar="[PATH]...", help="Logs, bundles or span files to read instead."),
]
Failed = Annotated[
    bool, typer.Option("--failed", help="Only runs with an error, and incomplete ones.")
]
Names = Annotated[Strings, _option("--name", "NAME", "Only runs of this name. * is a wildcard.")]
Tags = Annotated[Strings, _option("--tag", "NAME=VALUE", "Only runs with this tag.")]
Tools = Annotated[Strings, _option("--tool", "NAME", "Only runs that called this tool.")]
Statuses = Annotated[
    Strings, _option("--status", "STATUS", "Only runs that are ok, error, incomplete or erased.")
]
Since = Annotated[
    str | None,
    _option("--since", "TIME", "Only runs that started since an age (2h), an ISO date or time."),
]
Until = Annotated[
    str | None, _option("--until", "TIME", "Only runs that started before. A date is included.")
]
Texts = Annotated[
    Strings,
    _option("--text", "TEXT", "Only runs with this in an input, output, error, note or tag."),
]
