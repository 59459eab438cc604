"""The `playhead` command. Each command formats what the layers below return."""

from __future__ import annotations

import os
import sys
import warnings
from pathlib import Path
from typing import Annotated, Any

import typer

from playhead.cli import (
    checkpoint,
    collect,
    diff,
    doctor,
    erase,
    export,
    gate,
    keep,
    keys,
    record,
    replay,
    runs,
    serve,
    show,
    stats,
    vary,
    verify,
    view,
)
from playhead.cli.commands import TakesCommand
from playhead.cli.terminal import COULD_NOT, DOES_NOT_HOLD, say
from playhead.record.facts import VERSION
from playhead_exporter.errors import PlayheadError
from playhead_exporter.log import Tampered

app = typer.Typer(
    help="Record an AI agent into a signed log, and replay it offline.",
    epilog="Exit status: 0 it holds, 1 it does not (diverged, tampered), 2 it could not be done.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command(context_settings={"allow_interspersed_args": False})(record.record)
app.command()(runs.runs)
app.command()(show.show)
app.command()(view.view)
app.command()(stats.stats)
app.command(cls=TakesCommand)(vary.vary)
app.command()(replay.replay)
app.command()(diff.diff)
app.command(cls=TakesCommand)(serve.serve)
app.command(cls=TakesCommand)(gate.gate)
app.command()(export.export)
app.command(cls=TakesCommand)(keep.keep)
app.command(cls=TakesCommand)(verify.verify)
app.command()(checkpoint.checkpoint)
app.add_typer(keys.app, name="keys")
app.command()(erase.erase)
app.command()(collect.collect)
app.command()(doctor.doctor)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"playhead {VERSION}")
        raise typer.Exit


@app.callback()
def _before_any_command(
    log: Annotated[Path | None, typer.Option(help="The log, for any command.")] = None,
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version)
    ] = False,
) -> None:
    if log is not None:
        os.environ["PLAYHEAD_LOG"] = str(log.absolute())


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    say(f"warning: {message}")


def main() -> None:
    warnings.showwarning = _show_warning
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="playhead")
    except PlayheadError as error:
        say(f"playhead: {error}")
        sys.exit(DOES_NOT_HOLD if isinstance(error, Tampered) else COULD_NOT)
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        say(f"playhead: {where}{error.strerror or error}. Check the path and its permissions.")
        sys.exit(COULD_NOT)
