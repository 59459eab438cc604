"""Keeps the exit status of a program that Ctrl-C ended.

CPython remembers an uncaught `KeyboardInterrupt`, so as to die by SIGINT in the end, and forgets it
as soon as any text is executed. An import during the final flush does that, by making a dataclass.
"""

from __future__ import annotations

import atexit
import contextlib
import functools
import sys


@functools.cache
def keep_exit_status() -> None:
    """Call this before registering any exit handler, so that its own runs after them."""
    atexit.register(_remind_the_interpreter)


def _remind_the_interpreter() -> None:
    interactive = sys.flags.inspect or hasattr(sys, "ps1")
    if getattr(sys, "last_type", None) is KeyboardInterrupt and not interactive:
        with contextlib.suppress(KeyboardInterrupt):
            exec("raise KeyboardInterrupt")
