"""`playhead export`."""

from __future__ import annotations

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from playhead.cli import terminal
from playhead.cli.options import Json, Logs, Run
from playhead.runtime import exporting


class Format(StrEnum):
    BUNDLE = "bundle"
    OTLP_JSON = "otlp-json"
    OTLP_PROTO = "otlp-proto"


def export(
    run: Run,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="The file to write.")
    ],
    format: Annotated[
        Format, typer.Option(metavar="FORMAT", help="bundle, otlp-json or otlp-proto.")
    ] = Format.BUNDLE,
    log: Logs = None,
    as_json: Json = False,
) -> None:
    """Write one run to a file, with every prompt and result.

    A bundle is signed and verifies alone. Making one needs the log's private key. The OTLP formats
    are span files, which are unsigned.
    """
    recording = exporting.export(run, log, output, format.value)
    for bare in (each for each in (recording, *recording.linked) if each.withheld):
        terminal.say(
            f"warning: Run {bare.id[:12]} was shipped without content, so the file has none "
            "and cannot be replayed. Export it from the log where it was recorded."
        )
    if as_json:
        terminal.print_json({"id": recording.id, "file": str(output), "format": format.value})
    else:
        linked = recording.linked
        more = f" and {terminal.counted(len(linked), 'linked run')}" if linked else ""
        terminal.say(f"Wrote run {recording.id[:12]}{more} to {output} ({format.value}).")
