"""Lays out `--help`. Typer's own layout changes between its releases, and has no examples."""

from __future__ import annotations

import inspect
import textwrap
from collections.abc import Iterable, Iterator
from typing import Any, cast, get_type_hints

from typer.core import TyperCommand, TyperGroup

from playhead.cli.topics import SELECTORS, TASKS, TOPICS, VARIABLES

_WIDEST_TERM = 22

Row = tuple[str, str]


class _LaidOut:
    trailing_usage: tuple[str, ...] = ()

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        names = [each.metavar for each in _parameters(ctx, "argument")]
        commands = [name for name in names if "CMD" in name]
        others = [name for name in names if name not in commands]
        return [*others, "[OPTIONS]", *commands, *self.trailing_usage]

    def format_help(self, ctx: Any, formatter: Any) -> None:
        blocks = ("\n".join(lines) for lines in _blocks(ctx, formatter.width))
        formatter.write("\n\n".join(filter(None, blocks)))


class Command(_LaidOut, TyperCommand):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # Click 8.5 blanks the help that Typer before 0.26 gives an argument.
        for each in cast("list[Any]", self.params):
            if each.help is None:
                annotation = get_type_hints(self.callback, include_extras=True)[each.name]
                each.help = annotation.__metadata__[0].help


class Root(_LaidOut, TyperGroup):
    trailing_usage = ("COMMAND [ARGUMENTS]",)


class Group(_LaidOut, TyperGroup):
    """A command that works by itself, and has others below it."""

    trailing_usage = ("[COMMAND]",)


def _blocks(context: Any, width: int) -> Iterator[Iterable[str]]:
    command, name = context.command, _name(context)
    topic = TOPICS[name]
    yield [" ".join(["Usage: playhead", *name.split(), *command.collect_usage_pieces(context)])]
    for paragraph in inspect.cleandoc(command.help or "").split("\n\n"):
        yield _wrapped(paragraph, width)
    yield ["Examples:" if name else "Start here:", *_examples(topic.examples)]
    for heading, rows in _sections(context):
        yield _table(heading, rows, width)
    if any("SELECTOR" in (each.metavar or "") for each in command.params):
        yield _wrapped(SELECTORS, width)
    yield _table("Environment", [(each, VARIABLES[each]) for each in topic.variables], width)
    yield _table("Exit status", list(topic.statuses.items()), width)
    yield _wrapped(topic.more, width)


def _name(context: Any) -> str:
    return f"{_name(context.parent)} {context.info_name}".strip() if context.parent else ""


def _examples(examples: dict[str, str]) -> Iterator[str]:
    for purpose, line in examples.items():
        yield from (f"  # {purpose}", f"  {line}")


def _sections(context: Any) -> Iterator[tuple[str, list[Row]]]:
    name = _name(context)
    if name:
        below = getattr(context.command, "commands", ())
        yield "Commands", [(each, TOPICS[f"{name} {each}"].summary) for each in below]
    else:
        for task, names in TASKS.items():
            yield task, [(each, TOPICS[each].summary) for each in names]
    arguments = [(x.metavar.strip("[]"), x.help) for x in _parameters(context, "argument")]
    if TOPICS[name].command:
        arguments.append(("-- CMD...", TOPICS[name].command))
    yield "Arguments", arguments
    panels: dict[str, list[Row]] = {}
    for option in _parameters(context, "option"):
        heading = getattr(option, "rich_help_panel", None) or "Options"
        panels.setdefault(heading, []).append((_flags(option), _meaning(option)))
    panels["Options"].append(("-h, --help", "Show this help."))
    yield from panels.items()


def _parameters(context: Any, kind: str) -> list[Any]:
    return [each for each in context.command.params if each.param_type_name == kind]


def _flags(option: Any) -> str:
    flags = ", ".join([*sorted(option.opts, key=lambda x: x[1] == "-"), *option.secondary_opts])
    return flags if option.is_flag else f"{flags} {option.metavar}"


def _meaning(option: Any) -> str:
    default = option.show_default
    if default is True and not option.is_flag:
        default = option.default
    words = [option.help, "Repeatable." * option.multiple, "Required." * option.required]
    if default is not None and not isinstance(default, bool):
        words.append(f"Default: {default}" + "." * (not str(default).endswith("/")))
    return " ".join(filter(None, words))


def _table(heading: str, rows: list[Row], width: int) -> Iterator[str]:
    if rows:
        yield f"{heading}:"
    shortest = 10 if heading in TASKS else 0
    column = 4 + max([shortest, *(len(x) for x, _ in rows if len(x) <= _WIDEST_TERM)])
    for term, meaning in rows:
        lines = _wrapped(meaning, width - column)
        fits = len(term) <= _WIDEST_TERM
        yield f"  {term}".ljust(column) + lines.pop(0) if fits else f"  {term}"
        yield from (" " * column + line for line in lines)


def _wrapped(text: str, width: int) -> list[str]:
    """A flag or a path is never split, so that it can be copied and searched for."""
    return textwrap.wrap(text, width, break_on_hyphens=False, break_long_words=False)
