"""The options that commands share, and how they print."""

from __future__ import annotations

import json
import sys
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console

from playhead.envelope.difference import printable

HOLDS, DOES_NOT_HOLD, COULD_NOT = 0, 1, 2

UNSIGNED = "  The recording is unsigned: nothing shows that it is as it was made."
STATUS_STYLES = {"ok": "green", "error": "red", "incomplete": "yellow", "erased": "dim"}

Run = Annotated[
    str,
    typer.Argument(
        metavar="RUN",
        help="A run id or its prefix, `last`, or the path of a bundle or of span files.",
    ),
]
Log = Annotated[
    Path | None,
    typer.Option(metavar="PATH", help="The log. The default is PLAYHEAD_LOG, else .playhead/."),
]
Logs = Annotated[
    list[Path] | None,
    typer.Option(
        "--log",
        metavar="PATH",
        help="A log, a span file, or a folder of either. Repeat it to read several. "
        "The default is PLAYHEAD_LOG, else .playhead/.",
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Redact = Annotated[
    list[str] | None,
    typer.Option(
        "--redact",
        metavar="RULE",
        help="Personal data to remove, beside credentials and what the settings name: email, "
        "phone, card, iban, field:PATH or pattern:REGEX. Repeat it for more.",
    ),
]
Skip = Annotated[
    list[str] | None, typer.Option(metavar="PATTERN", help="Leave out requests to these URLs.")
]


def console() -> Console:
    # Recorded text is never markup. A pipe has no width to fit.
    width = None if sys.stdout.isatty() else 200
    return Console(markup=False, emoji=False, highlight=False, width=width)


def say(text: str) -> None:
    """Report on standard error."""
    print("\n".join(map(printable, text.split("\n"))), file=sys.stderr)


def print_json(data: Any) -> None:
    print(json.dumps(data, indent=2))


def timestamp(nanoseconds: int | None) -> str | None:
    if not nanoseconds:
        return None
    return datetime.fromtimestamp(nanoseconds / 1e9, UTC).isoformat(timespec="milliseconds")


def duration(start_ns: int, end_ns: int | None) -> str:
    if not end_ns:
        return ""
    seconds = (end_ns - start_ns) / 1e9
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:.1f} s"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" + ("" if count == 1 else "s")
