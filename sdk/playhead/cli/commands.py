"""Lets a command whose arguments are optional take `-- CMD...` as well."""

from __future__ import annotations

from typing import Any

import typer
from typer.core import TyperCommand

_KEY = "playhead.command"


class TakesCommand(TyperCommand):
    """Sets aside all that follows `--`, which would otherwise fill the command's own arguments."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if "--" in args:
            split = args.index("--")
            args, ctx.meta[_KEY] = args[:split], tuple(args[split + 1 :])
        return super().parse_args(ctx, args)

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- CMD...]"]


def given_command(context: typer.Context) -> tuple[str, ...]:
    return tuple(context.meta.get(_KEY, ()))
