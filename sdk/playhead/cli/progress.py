"""A progress bar on standard error, which appears only if the work takes a while."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_QUIET_SECONDS = 0.5


@contextmanager
def bar(label: str, *, wanted: bool = True) -> Iterator[Callable[[float], None]]:
    """Yield a function to call with the fraction that is done. Only a terminal shows the bar."""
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
