"""Calls an agent in this process for `rerun()`, from a sync or an async test."""

import inspect
from collections.abc import Callable
from typing import Any

from playhead.boundary.lanes import running_loop
from playhead.envelope.recording import Recording
from playhead.runtime.kept_recordings import KeptOptions

After = Callable[[BaseException | None], Recording]


def call_in_project(kept: KeptOptions, run: Callable[[], Any], after: After) -> Any:
    """Call `run` in the project's folder, and return `after(error or None)`. Await it if async."""
    if running_loop() is not None:
        return _awaited(kept, run, after)
    try:
        with kept.in_place():
            run()
    except BaseException as error:
        return after(error)
    return after(None)


async def _awaited(kept: KeptOptions, run: Callable[[], Any], after: After) -> Recording:
    try:
        with kept.in_place():
            if inspect.isawaitable(output := run()):
                await output
    except BaseException as error:
        return after(error)
    return after(None)
