"""Detects input to a child program that was started before the run, such as an open shell.

Such a child is not a node of the run. A recording cannot hold its input, and a replay must not send
it any.
"""

from __future__ import annotations

import os
import weakref
from collections.abc import Callable
from typing import Any

from playhead.boundary.native import posix
from playhead.boundary.scope import active_scope


def watch(process: Any, run_id: str | None, written_by: Callable[[str], None] | None) -> None:
    """Hook a `Popen`'s stdin. `run_id` is the run that started the child, if any.

    A write from another run is unsupported, and a replay refuses it. A write from `run_id` calls
    `written_by` with the id of the writing node, or with "" if that node runs again in a replay.
    """
    if process.stdin is None or "write" in vars(process.stdin):
        return
    pipe, args = weakref.ref(process.stdin), process.args
    name = str(args if isinstance(args, str | bytes | os.PathLike) else args[0]).partition(" ")[0]

    def write(data: Any) -> Any:
        scope = active_scope()
        if scope is not None and (node := scope.node) is not None:
            if node.run_id != run_id:
                node.unsupported(f"{name}, a program that was started before the run")
                node.check_program(name, "the input of a program that is older than the replay")
            elif written_by is not None:
                written_by("" if node.executes else node.id)
        file = pipe()
        return type(file).write(file, data)  # type: ignore[union-attr]

    process.stdin.write = write


def is_a_child(pid: int | None) -> bool:
    """Return whether `pid` is a child of this process or, for None, whether there is any child."""
    try:
        posix.waitid(os.P_PID if pid else os.P_ALL, pid or 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except (OSError, AttributeError):
        return False
    return True
