"""`playhead checkpoint`."""

from __future__ import annotations

import sys
from dataclasses import asdict

from playhead.cli import terminal
from playhead.cli.options import Json, SignedLogs
from playhead.runtime.sources.locations import caught_up
from playhead_exporter import log as signed_log


def checkpoint(log: SignedLogs = None, as_json: Json = False) -> None:
    """Print the log's signed checkpoint, which holds none of its content.

    Keep it where the log's writers cannot change it. `verify --checkpoint` then shows that
    nothing up to here was cut off or rewritten. A log with siblings has one for each.
    """
    heads = [head for path in caught_up(log) for head in signed_log.Log.open(path).heads()]
    if as_json:
        terminal.print_json([asdict(head) for head in heads])
        return
    # A checkpoint is UTF-8, whatever the terminal's encoding.
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(encoding="utf-8")
    print("".join(head.checkpoint for head in heads), end="")
