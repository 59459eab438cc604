"""Runs the `playhead` command in this process, for tests that run it hundreds of times."""

import contextlib
import functools
import io

import typer.main

from playhead.cli import app

_command = functools.cache(lambda: typer.main.get_command(app))


def command(*arguments):
    """The exit status and the output. What would be an error message is raised."""
    with contextlib.redirect_stdout(output := io.StringIO()), contextlib.redirect_stderr(output):
        status = _command().main(list(map(str, arguments)), standalone_mode=False)
    return status or 0, output.getvalue()
