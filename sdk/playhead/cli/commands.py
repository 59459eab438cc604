"""Lets a command whose arguments are optional take `-- CMD...` as well."""

from __future__ import annotations

from typing import Any

import typer

from playhead.cli.help_pages import Command

_KEY = "playhead.command"


class TakesCommand(Command):
    """Sets aside all that follows `--`, which would otherwise fill the command's own arguments."""

    trailing_usage = ("[-- CMD...]",)

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if "--" in args:
            split = args.index("--")
            args, ctx.meta[_KEY] = args[:split], tuple(args[split + 1 :])
        return super().parse_args(ctx, args)


def given_command(context: typer.Context) -> tuple[str, ...]:
    return tuple(context.meta.get(_KEY, ()))
