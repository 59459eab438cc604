"""The output functions and exit statuses that the commands share."""

from __future__ import annotations

import json
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from playhead.envelope.difference import printable

if TYPE_CHECKING:
    from rich.console import Console


EXIT_OK, EXIT_FAILED, EXIT_ERROR = 0, 1, 2

UNSIGNED = "  The recording is unsigned: nothing shows that it is as it was made."
ALL_DERIVED = "Each is derived from another run, and is not a run that happened."
STATUS_STYLES = {"ok": "green", "error": "red", "incomplete": "yellow", "erased": "dim"}
_QUIET_SECONDS = 0.5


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


@contextmanager
def progress_bar(label: str, *, wanted: bool = True) -> Iterator[Callable[[float], None]]:
    """Yield a function that takes the fraction done. A terminal shows a bar if the work is slow."""
    if not (wanted and sys.stderr and sys.stderr.isatty()):
        yield lambda done: None
        return
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    if not console.is_interactive:
        yield lambda done: None
        return
    progress = Progress(
        console=console, transient=True, refresh_per_second=4, redirect_stdout=False
    )
    task = progress.add_task(label, total=1)
    # Start it from a timer, since the work's first step may take long.
    showing = threading.Timer(_QUIET_SECONDS, progress.start)
    showing.start()
    try:
        yield lambda done: progress.update(task, completed=done)
    finally:
        showing.cancel()
        showing.join()
        if progress.live.is_started:
            progress.stop()
