"""The `playhead` command line. It parses arguments and prints; the layers below do the work.

`main` is the entry point. `commands/` has one module for each command, `reports/` formats the
longer outputs, and `base`, `options` and `terminal` hold what the commands share.

To add a command:

1. Copy `commands/checkpoint.py` to `commands/NAME.py`, and rename its function to NAME. Keep
   `--log` and `--json`. The docstring is its help, and `_EPILOG` has its examples and exit
   statuses. Help is ASCII, and at most 80 columns wide.
2. Add a line for it to `_COMMANDS` below.
3. In `docs/reference/commands.md`, add a link at the top, and a `## NAME` section with the exact
   usage line, a table of flags and the JSON keys. Add it to the JSON test in
   `tests/cli/test_reference.py`, and run `.venv/bin/python -m tests.interface.surface`.
"""

import os
import sys
import warnings
from collections.abc import Iterable
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

import typer

from playhead.cli.base import Group
from playhead.cli.options import DEFAULT_LOG, option
from playhead.cli.terminal import EXIT_ERROR, EXIT_FAILED, print_stderr
from playhead.recorder.constants import VERSION
from playhead_exporter.errors import PlayheadError
from playhead_exporter.log import TamperedError
from playhead_exporter.log.storage.folder_lock import without_user_code

_ABOUT = """Record an AI agent into a signed log, and replay it offline.

A run is a tree of nodes: agents, model calls, tools. Its recording is kept in the log, and a bundle
is one signed run in a file. A replay runs your code again against a recording, and any call that
differs is a divergence.

\b
Start here:
  # Record a program, unchanged
  playhead record -- python agent.py
  # See what it did
  playhead show last
  # Run it again, with no network and no API key
  playhead replay last
  # Make that a pytest test
  playhead keep last refund
"""

_EPILOG = """Exit status:
  0  It was done, and what it checked holds.
  1  A divergence, a difference, a failed gate, or tampering.
  2  It could not be done. The message says why, and what to do.

`playhead COMMAND --help` has each command's arguments and examples. Settings
come from PLAYHEAD_* variables and [tool.playhead] in pyproject.toml: see
docs/reference/settings.md."""

# By heading of `playhead --help`: each command, named as its module is, and its summary.
_COMMANDS = {
    "Record and replay": {
        "record": "Run a Python program, and record it",
        "replay": "Run the program again, offline, against a recording",
        "doctor": "Check that recording will work here",
    },
    "Look at runs": {
        "runs": "List runs, newest first",
        "show": "Print a run as a tree, or some nodes with their envelopes",
        "view": "Look at runs in a browser, or save one as an HTML file",
        "stats": "Add up failures, tokens and latency",
    },
    "Find out why runs differ": {
        "diff": "Find where two runs first differ, and name the cause",
        "vary": "Measure whether the model, a tool or the clock makes a run vary",
    },
    "Turn runs into tests": {
        "keep": "Make a run a pytest test",
        "gate": "Replay kept recordings under faults, and score the agent",
    },
    "Move runs in and out": {
        "export": "Write a run to a bundle or a span file",
        "collect": "Receive spans over OTLP, and sign them into the log",
        "serve": "Serve a recording as a model endpoint, for any language",
    },
    "Look after the log": {
        "verify": "Check that a log or a bundle is as it was signed",
        "checkpoint": "Print the log's signed checkpoint, to keep elsewhere",
        "keys": "Print the log's verifier key, or rotate the key",
        "erase": "Erase runs for good",
    },
}
_NAMES = [name for section in _COMMANDS.values() for name in section]


class _Root(Group):
    trailing_usage = ("COMMAND [ARGUMENTS]",)

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        """List the commands from `_COMMANDS`, so that none has to be imported."""
        for heading, summaries in _COMMANDS.items():
            with formatter.section(heading):
                formatter.write_dl(list(summaries.items()))


def build(names: Iterable[str] = _NAMES) -> typer.Typer:
    """Return the application with just these commands. Importing all would slow every start."""
    app = typer.Typer(
        cls=_Root,
        help=_ABOUT,
        epilog=_EPILOG,
        context_settings={"help_option_names": ["--help", "-h"]},
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        # Rich's panels cut off long values at 80 columns, and read `[tool.playhead]` as markup.
        rich_markup_mode=None,
    )
    app.callback()(_before_any_command)
    for name in names:
        app.add_typer(import_module(f"{__name__}.commands.{name}").app)
    return app


def __getattr__(name: str) -> typer.Typer:
    """Provide `app`, the application with all of its commands."""
    if name != "app":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return build()


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"playhead {VERSION}")
        raise typer.Exit


def _before_any_command(
    log: Annotated[Path | None, option("PATH", "The log, for any command.", DEFAULT_LOG)] = None,
    version: Annotated[
        bool, option("--version", "Print the version.", callback=_print_version)
    ] = False,
) -> None:
    if log is not None:
        os.environ["PLAYHEAD_LOG"] = str(log.absolute())


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    print_stderr(f"warning: {message}")


def _commands_to_import(words: list[str]) -> Iterable[str]:
    if words in ([], ["--help"], ["-h"], ["--version"]):
        return ()
    return set(words[:1]).intersection(_NAMES) or _NAMES


def main() -> None:
    warnings.showwarning = _show_warning
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    words = [*sys.argv[2:], "--help"] if sys.argv[1:2] == ["help"] else sys.argv[1:]
    try:
        with without_user_code():
            build(_commands_to_import(words))(words, prog_name="playhead")
    except PlayheadError as error:
        print_stderr(f"playhead: {error}")
        sys.exit(EXIT_FAILED if isinstance(error, TamperedError) else EXIT_ERROR)
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        print_stderr(
            f"playhead: {where}{error.strerror or error}. Check the path and its permissions."
        )
        sys.exit(EXIT_ERROR)
