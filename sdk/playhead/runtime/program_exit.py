"""Observes how the program ends, and preserves its exit status after Ctrl-C."""

import atexit
import contextlib
import functools
import os
import sys
from collections.abc import Callable

_OUTERMOST = ("<module>", "_run_module_as_main")


def call_at_exit(finish: Callable[[BaseException | None], object]) -> None:
    """Call `finish` with the uncaught exception or None, after the program's own exit handlers."""
    pid = os.getpid()

    def at_exit() -> None:
        if os.getpid() == pid:
            finish(_uncaught())

    preserve_exit_status()
    atexit.register(at_exit)


def _uncaught() -> BaseException | None:
    """Return the exception that ended the program, if any, without relying on `sys.excepthook`."""
    error: BaseException | None = getattr(sys, "last_value", None)
    trace = getattr(sys, "last_traceback", None)
    # A test runner or a debugger sets these too, for an exception that it has caught.
    return error if trace is not None and trace.tb_frame.f_code.co_name in _OUTERMOST else None


@functools.cache
def preserve_exit_status() -> None:
    """Register an exit handler that keeps the exit status of a program ended by Ctrl-C.

    Call this before registering other handlers, so that it runs last. CPython remembers an uncaught
    `KeyboardInterrupt` so that it can finally die by SIGINT, but forgets it once `exec` runs any
    source text, as importing a dataclass in the final flush does.
    """
    atexit.register(_restore_interrupt_flag)


def _restore_interrupt_flag() -> None:
    interactive = sys.flags.inspect or hasattr(sys, "ps1")
    if getattr(sys, "last_type", None) is KeyboardInterrupt and not interactive:
        with contextlib.suppress(KeyboardInterrupt):
            exec("raise KeyboardInterrupt")
