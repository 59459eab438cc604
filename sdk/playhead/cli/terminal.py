"""The output functions and exit statuses that the commands share."""

from __future__ import annotations

import json
import sys
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from playhead.envelope.difference import printable

if TYPE_CHECKING:
    from rich.console import Console

EXIT_OK, EXIT_FAILED, EXIT_ERROR = 0, 1, 2

UNSIGNED = "  The recording is unsigned: nothing shows that it is as it was made."
STATUS_STYLES = {"ok": "green", "error": "red", "incomplete": "yellow", "erased": "dim"}


def console() -> Console:
    from rich.console import Console

    # Never treat recorded text as markup. A pipe has no width, so allow long lines.
    width = None if sys.stdout.isatty() else 200
    return Console(markup=False, emoji=False, highlight=False, width=width)


def print_stderr(text: str) -> None:
    """Print to standard error, with control characters escaped."""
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


def derived_notice(source: str) -> str:
    """Return the phrase that describes a recording derived from the run with the id `source`."""
    return f"derived from run {source[:12]}, and is not a run that happened"


def pluralize(count: int, noun: str) -> str:
    return f"{count} {noun}" + ("" if count == 1 else "s")
