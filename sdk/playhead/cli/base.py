"""The Typer classes that every command is built on."""

from typing import Any, cast, get_type_hints

import typer
from typer.core import TyperCommand, TyperGroup

_PROGRAM_KEY = "playhead.command"


class _HelpMixin:
    """Keeps the epilog as written, and the usage line the same in every release of Typer."""

    trailing_usage: tuple[str, ...] = ()

    def __init__(self, *, epilog: str, **kwargs: Any) -> None:
        # Typer does not rewrap a paragraph that starts with `\b`, so examples stay copyable.
        kwargs["epilog"] = "\n\n".join(f"\b\n{each}" for each in epilog.split("\n\n"))
        super().__init__(**kwargs)

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        names = [x.metavar for x in ctx.command.params if x.param_type_name == "argument"]
        program = [name for name in names if "CMD" in name]
        others = [name for name in names if name not in program]
        return [*others, "[OPTIONS]", *program, *self.trailing_usage]


class Group(_HelpMixin, TyperGroup):
    trailing_usage = ("[COMMAND]",)


class Command(_HelpMixin, TyperCommand):
    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        for each in cast("list[Any]", self.params):
            if each.help is None:  # Click 8.5 drops an argument's help under Typer before 0.26.
                annotation = get_type_hints(self.callback, include_extras=True)[each.name]
                each.help = annotation.__metadata__[0].help
            if each.multiple:
                each.help += " Repeatable."

    def format_arguments(self, ctx: Any, formatter: Any) -> None:
        """Do nothing: under Typer before 0.26, Click 8.5 would list the arguments twice."""


class CommandWithProgram(Command):
    """A command that also takes `-- CMD...`, which `given_command` returns.

    It removes those words before parsing, or they would fill the command's optional arguments.
    """

    trailing_usage = ("[-- CMD...]",)

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if "--" in args:
            split = args.index("--")
            args, ctx.meta[_PROGRAM_KEY] = args[:split], tuple(args[split + 1 :])
        return super().parse_args(ctx, args)


def given_command(context: typer.Context) -> tuple[str, ...]:
    """Return the words after `--` on the command line of a `CommandWithProgram`."""
    return tuple(context.meta.get(_PROGRAM_KEY, ()))
