"""An audit hook that refuses what bypasses the other hooks, such as `io.FileIO` or `os.exec`.

Python raises an audit event before each write or program start, however the function was reached.
An audit hook cannot redirect the operation, only stop it.
"""

from __future__ import annotations

import os
import sys
import threading
from types import ModuleType
from typing import Any

from playhead.boundary.patches import Patches
from playhead.boundary.scope import active_scope
from playhead.boundary.system import paths
from playhead.boundary.system.files import WRITE_FLAGS
from playhead.isolation import older_children

# For each event, the argument positions of each path and of its `dir_fd`.
_WRITES: dict[str, tuple[tuple[int, int | None], ...]] = {
    "open": ((0, None),),
    "os.chmod": ((0, 2),),
    "os.chown": ((0, 3),),
    "os.link": ((1, 3),),
    "os.mkdir": ((0, 2),),
    "os.remove": ((0, 1),),
    "os.removexattr": ((0, None),),
    "os.rename": ((0, 2), (1, 3)),
    "os.rmdir": ((0, 1),),
    "os.setxattr": ((0, None),),
    "os.symlink": ((1, 2),),
    "os.truncate": ((0, None),),
    "os.utime": ((0, 3),),
    "sqlite3.connect": ((0, None),),
}
_PROGRAMS = frozenset({"os.exec", "os.forkpty", "os.posix_spawn", "os.system", "subprocess.Popen"})
_SIGNALS = frozenset({"os.kill", "os.killpg"})


class _Thread(threading.local):
    depth = 0
    is_next_trusted = False


_thread = _Thread()


class Debugger:
    was_started = False
    """Whether `pdb` has been used in this process. What it prints is not the program's output."""


class trusted:
    """Exempts Playhead's own calls in a block from the audit hook; with `once`, just one `open`."""

    def __init__(self, *, once: bool = False) -> None:
        self._once = once

    def __enter__(self) -> None:
        if self._once:
            _thread.is_next_trusted = True
        else:
            _thread.depth += 1

    def __exit__(self, *_: object) -> None:
        if self._once:
            _thread.is_next_trusted = False
        else:
            _thread.depth -= 1


def install(patches: Patches, _: ModuleType) -> None:
    watched = frozenset({*_WRITES, *_PROGRAMS, *_SIGNALS, "pdb.Pdb", "pickle.find_class"})

    def audit(event: str, args: tuple[Any, ...]) -> None:
        # During shutdown this module's globals are set to None.
        if event in watched and _thread is not None and not _thread.depth:
            if event == "pdb.Pdb":
                Debugger.was_started = True
            elif event == "open" and _thread.is_next_trusted:
                _thread.is_next_trusted = False
            elif (scope := active_scope()) is not None and scope.files is not None:
                _check(scope, event, args)

    sys.addaudithook(audit)


def _check(scope: Any, event: str, args: tuple[Any, ...]) -> None:
    if event == "pickle.find_class":
        caller = str(sys._getframe(2).f_globals.get("__name__"))
        if not caller.startswith(("multiprocessing.", "playhead.")):
            scope.check_unpickling(*args)
        return
    if event in _PROGRAMS:
        scope.check_program(os.fsdecode(args[0] or "a program") if args else "a program", event)
        return
    if event in _SIGNALS:
        pid = abs(args[0])  # 0 is this process's own group.
        if args[1] and pid not in (0, os.getpid()) and not older_children.is_a_child(pid):
            scope.check_program(f"process {args[0]}", event)
        return
    if isinstance(args[0], int) or (event == "open" and not args[2] & WRITE_FLAGS):
        return
    for place, relative_to in _WRITES[event]:
        path = args[place]
        if event == "sqlite3.connect" and (path := paths.database_file(path, True)) is None:
            return
        folder = None if relative_to is None or args[relative_to] < 0 else args[relative_to]
        scope.check_write(paths.absolute(path, folder), "io.FileIO" if event == "open" else event)
