"""The `playhead` command. Each command formats what the layers below return."""

from __future__ import annotations

import os
import sys
import warnings
from collections.abc import Iterable
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

import typer

from playhead.cli.commands import TakesCommand
from playhead.cli.help_pages import Command, Root
from playhead.cli.options import DEFAULT_LOG
from playhead.cli.terminal import COULD_NOT, DOES_NOT_HOLD, say
from playhead.recorder.constants import VERSION
from playhead_exporter.errors import PlayheadError
from playhead_exporter.log import TamperedError
from playhead_exporter.log.storage.folder_lock import without_user_code

_ABOUT = """Record an AI agent into a signed log, and replay it offline.

A run is a tree of nodes: agents, model calls, tools. Its recording is kept in the log, and a bundle
is one signed run in a file. A replay runs your code again against a recording, and any call that
differs is a divergence.
"""

_WITH_COMMAND: dict[str, Any] = {"cls": TakesCommand}

# Each is the function, or the group, of that name in the module of that name.
_COMMANDS: dict[str, dict[str, Any]] = {
    "record": {"context_settings": {"allow_interspersed_args": False}},
    "runs": {},
    "show": {},
    "view": {},
    "replay": {},
    "diff": {},
    "vary": _WITH_COMMAND,
    "stats": {},
    "keep": _WITH_COMMAND,
    "gate": _WITH_COMMAND,
    "export": {},
    "serve": _WITH_COMMAND,
    "collect": {},
    "verify": _WITH_COMMAND,
    "checkpoint": {},
    "keys": {},
    "erase": {},
    "doctor": {},
}


def build(names: Iterable[str] = _COMMANDS) -> typer.Typer:
    """The command line with these commands. Importing the others would slow every start."""
    app = typer.Typer(
        cls=Root,
        help=_ABOUT,
        context_settings={"help_option_names": ["--help", "-h"]},
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    app.callback()(_before_any_command)
    for name in names:
        module = import_module(f"{__name__}.{name}")
        if isinstance(group := getattr(module, "app", None), typer.Typer):
            app.add_typer(group, name=name)
        else:
            app.command(**{"cls": Command, **_COMMANDS[name]})(getattr(module, name))
    return app


def __getattr__(name: str) -> typer.Typer:
    if name != "app":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return build()


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"playhead {VERSION}")
        raise typer.Exit


def _before_any_command(
    log: Annotated[
        Path | None,
        typer.Option(metavar="PATH", help="The log, for any command.", show_default=DEFAULT_LOG),
    ] = None,
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version)
    ] = False,
) -> None:
    if log is not None:
        os.environ["PLAYHEAD_LOG"] = str(log.absolute())


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    say(f"warning: {message}")


def _needed_for(words: list[str]) -> Iterable[str]:
    if words in ([], ["--help"], ["-h"], ["--version"]):
        return ()  # The first page of help is written from `topics.py`.
    return _COMMANDS.keys() & words[:1] or _COMMANDS


def main() -> None:
    warnings.showwarning = _show_warning
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    words = [*sys.argv[2:], "--help"] if sys.argv[1:2] == ["help"] else sys.argv[1:]
    try:
        with without_user_code():
            build(_needed_for(words))(words, prog_name="playhead")
    except PlayheadError as error:
        say(f"playhead: {error}")
        sys.exit(DOES_NOT_HOLD if isinstance(error, TamperedError) else COULD_NOT)
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        say(f"playhead: {where}{error.strerror or error}. Check the path and its permissions.")
        sys.exit(COULD_NOT)
