"""`playhead checkpoint`."""

import sys
from dataclasses import asdict

import typer

from playhead.cli import terminal
from playhead.cli.base import Command
from playhead.cli.options import Json, SignedLogs
from playhead.runtime.sources.locations import sealed_log_paths
from playhead_exporter import log as signed_log

_EPILOG = """Examples:
  # For a later `verify --checkpoint`
  playhead checkpoint > kept/monday.txt

Exit status:
  0  It was printed.
  1  The log or bundle has been tampered with.
  2  It could not be done. The message says why, and what to do.

More: docs/guides/audit.md"""

app = typer.Typer()


@app.command(cls=Command, epilog=_EPILOG)
def checkpoint(log: SignedLogs = None, as_json: Json = False) -> None:
    """Print the log's signed checkpoint, which holds none of its content.

    Keep it where the log's writers cannot change it. `verify --checkpoint` then shows that
    nothing up to here was cut off or rewritten. A log with siblings has one for each.
    """
    heads = [head for path in sealed_log_paths(log) for head in signed_log.Log.open(path).heads()]
    if as_json:
        terminal.print_json([asdict(head) for head in heads])
        return
    # A checkpoint is UTF-8, whatever the terminal's encoding.
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(encoding="utf-8")
    print("".join(head.checkpoint for head in heads), end="")
