"""Observes the running program from inside its process: its arguments and how it ends."""

import atexit
import os
import sys
from collections.abc import Callable

from playhead.recorder.open_node import OpenNode
from playhead.runtime.keyboard_interrupt import preserve_exit_status

_OUTERMOST = ("<module>", "_run_module_as_main")


def learn_command_line_secrets(root: OpenNode) -> None:
    """Teach the run's redactor the command line's secrets, so it removes them elsewhere too."""
    root.run.redactor.command(sys.orig_argv)


def call_at_exit(finish: Callable[[BaseException | None], object]) -> None:
    """Call `finish` with the uncaught exception or None, after the program's own exit handlers."""
    pid = os.getpid()

    def at_exit() -> None:
        if os.getpid() == pid:
            finish(_uncaught())

    preserve_exit_status()
    atexit.register(at_exit)


def _uncaught() -> BaseException | None:
    """Return the exception that ended the program, even if it replaced `sys.excepthook`."""
    error: BaseException | None = getattr(sys, "last_value", None)
    trace = getattr(sys, "last_traceback", None)
    # A test runner or a debugger sets these too, for an exception that it has caught.
    return error if trace is not None and trace.tb_frame.f_code.co_name in _OUTERMOST else None
