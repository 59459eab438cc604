"""`playhead keep`."""

from __future__ import annotations

import os
import shlex
from typing import Annotated

import typer

from playhead.cli import terminal
from playhead.cli.commands import given_command
from playhead.cli.options import Json, Logs, Run
from playhead.runtime import keeping


def keep(
    context: typer.Context,
    run: Run,
    name: Annotated[
        str, typer.Argument(metavar="NAME", help="A name for the recording and its test.")
    ],
    trust: Annotated[
        bool,
        typer.Option(
            "--trust",
            help="List someone else's key in playhead.keys. All that it signs may then run "
            "commands in this project.",
        ),
    ] = False,
    force: Annotated[
        bool, typer.Option("--force", help="Overwrite a recording and a test of that name.")
    ] = False,
    log: Logs = None,
    as_json: Json = False,
) -> None:
    """Make a run a pytest test that needs no log, no key and no network.

    It writes tests/recordings/NAME.playhead and tests/test_NAME.py, and lists the signer in
    playhead.keys. The recording holds every prompt and result, so read it before you commit it.
    """
    kept = keeping.keep(run, name, log, given_command(context), trusting=trust, force=force)
    written, test = list(map(os.path.relpath, kept.written)), os.path.relpath(kept.test)
    if as_json:
        files = {"recording": os.path.relpath(kept.recording), "test": test, "written": written}
        terminal.print_json({"id": kept.id, **files, "warnings": kept.warnings})
        return
    terminal.say("\n  ".join([f"Kept run {kept.id[:12]}. Commit these files:", *written]))
    for warning in kept.warnings:
        terminal.say(f"warning: {warning}")
    terminal.say(f"Run the test with: pytest {shlex.quote(test)}")
