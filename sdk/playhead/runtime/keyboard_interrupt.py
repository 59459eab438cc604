"""Preserves the exit status of a program that was ended by Ctrl-C.

CPython remembers an uncaught `KeyboardInterrupt` so that it can finally die by SIGINT, but forgets
it as soon as `exec` runs any source text. Importing a dataclass during the final flush does that.
"""

import atexit
import contextlib
import functools
import sys


@functools.cache
def preserve_exit_status() -> None:
    """Register the exit handler that restores the status. Call it first, so that it runs last."""
    atexit.register(_restore_interrupt_flag)


def _restore_interrupt_flag() -> None:
    interactive = sys.flags.inspect or hasattr(sys, "ps1")
    if getattr(sys, "last_type", None) is KeyboardInterrupt and not interactive:
        with contextlib.suppress(KeyboardInterrupt):
            exec("raise KeyboardInterrupt")
