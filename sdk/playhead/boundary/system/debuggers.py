"""Keeps an editor's debugger out of the run. debugpy and PyCharm are both built on pydevd."""

from __future__ import annotations

import threading
from types import ModuleType
from typing import Any

from playhead.boundary.patches import Patches
from playhead.boundary.scope import MutedScope, active_scope, run_in


def is_debuggers_thread() -> bool:
    """Return whether this thread talks to the editor. It never runs the program's code."""
    return getattr(threading.current_thread(), "is_pydev_daemon_thread", False) is True


def install(patches: Patches, pydevd: ModuleType) -> None:
    # Its waits are no timers of the run. What is typed at a breakpoint stays under the guards.
    @patches.around(pydevd.PyDB, "do_wait_suspend")
    def stop_at_breakpoint(original: Any, /, *args: Any, **kwargs: Any) -> Any:
        scope = active_scope()
        return run_in(scope and MutedScope(scope), original, *args, **kwargs)
