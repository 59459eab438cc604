"""Files and SQLite connections that were opened before a replay began, such as a log's.

Writing to such a file is diverted like any other write. A connection cannot be given another file,
so its writes are refused.
"""

from __future__ import annotations

import _io
import contextlib
import fcntl
import functools
import gc
import os
import stat
import subprocess
import sys
from collections.abc import Callable, Sequence
from typing import Any

from playhead.boundary import descriptors
from playhead.boundary.scope import Unwind, active
from playhead.isolation import older_children
from playhead.isolation.policy import is_within
from playhead.record import file_rules

real_open = _io.open

_FILE_TYPES = (_io.TextIOWrapper, _io.BufferedWriter, _io.BufferedRandom, _io.FileIO)
_METHODS = ("write", "writelines", "truncate")
_OK, _DENY, _ATTACH = 0, 1, 24
# SQLite's codes for what a statement does: from CREATE_INDEX to INSERT, UPDATE, and so on.
_CHANGES = frozenset({1, 2, 7, 8, 9, 10, 11, 16, 17, 18, 23, 26, 27, 28, 29, 30})


def guard(stack: contextlib.ExitStack, spared: Sequence[str]) -> None:
    """Watch what is open for writing now, outside the `spared` folders, until `stack` is closed."""
    writable = {fd: path for fd, path in _writable_files().items() if not is_within(path, spared)}
    # Later children are watched as they start. So nearly no replay has to look at all objects.
    has_children = not _Seen.children and older_children.is_a_child(None)
    _Seen.children = True
    if not (writable or has_children):
        return
    connection = getattr(sys.modules.get("_sqlite3"), "Connection", subprocess.Popen)
    kinds = {*_FILE_TYPES, *_with_subclasses(connection), *_with_subclasses(subprocess.Popen)}
    ids = set(map(id, kinds))  # Hashing a class may run its metaclass's code.
    for each in [each for each in gc.get_objects() if id(type(each)) in ids]:
        with contextlib.suppress(Exception):  # It is closed, or belongs to another thread.
            if isinstance(each, subprocess.Popen):
                older_children.watch(each, None, None)
            elif isinstance(each, connection):
                _refuse_changes(each, stack)
            elif each.writable() and each.fileno() in writable:
                _divert(each, writable[each.fileno()], stack)


class _Seen:
    children = False


def _with_subclasses(cls: type) -> list[type]:
    return [cls, *(each for below in cls.__subclasses__() for each in _with_subclasses(below))]


def guard_attachments(connection: Any) -> None:
    """For a connection that the replay has opened on a copy. `ATTACH` would reach the disk."""
    connection.set_authorizer(functools.partial(_authorize, ""))


def _writable_files() -> dict[int, str]:
    found = {}
    for descriptor, status in descriptors.all_open():
        if descriptor > 2 and stat.S_ISREG(status.st_mode) and status.st_nlink:
            with contextlib.suppress(OSError):
                if fcntl.fcntl(descriptor, fcntl.F_GETFL) & (os.O_WRONLY | os.O_RDWR):
                    found[descriptor] = descriptors.path_of(descriptor)
    return {fd: path for fd, path in found.items() if not file_rules.is_playheads(path)}


def _divert(file: Any, path: str, stack: contextlib.ExitStack) -> None:
    if not vars(file).keys().isdisjoint(_METHODS):
        return  # Another replay is at work, and its methods serve this one too.
    file.flush()
    is_text = type(file) is _io.TextIOWrapper
    options = {"encoding": file.encoding, "errors": file.errors} if is_text else {}
    appends = fcntl.fcntl(file.fileno(), fcntl.F_GETFL) & os.O_APPEND
    copies: dict[object, Any] = {}

    def method(name: str, original: Callable[..., Any], *args: Any) -> Any:
        if (scope := active()) is None or not scope.diverts(path):
            return original(*args)
        if (copy := copies.get(scope.files)) is None:
            mode = ("a" if appends else "r+") + ("" if is_text else "b")
            copy = copies[scope.files] = stack.enter_context(open(path, mode, **options))  # noqa: SIM115
            copy.seek(0, os.SEEK_END) if appends else copy.seek(
                os.lseek(file.fileno(), 0, os.SEEK_CUR)
            )
        result = getattr(copy, name)(*args)
        copy.flush()
        return result

    for name in _METHODS:
        setattr(file, name, functools.partial(method, name, getattr(file, name)))
        stack.callback(vars(file).pop, name, None)


def _refuse_changes(connection: Any, stack: contextlib.ExitStack) -> None:
    def release() -> None:
        with contextlib.suppress(Exception):
            connection.set_authorizer(None)

    path = connection.execute("PRAGMA database_list").fetchone()[2]
    connection.set_authorizer(functools.partial(_authorize, path))
    stack.callback(release)


def _authorize(path: str, action: int, first: str | None, _: Any, schema: Any, __: Any) -> int:
    """`path` is the connection's own file, if that is on the disk."""
    if action == _ATTACH and first not in ("", ":memory:"):
        path, how = first or "(a parameter)", "SQLite's ATTACH"
    elif action in _CHANGES and path and schema != "temp":
        how = "a SQLite connection that was opened before the replay"
    else:
        return _OK
    try:
        if (scope := active()) is not None:
            scope.check_write(os.path.abspath(path), how)
    except (Unwind, AssertionError):
        return _DENY  # The replay has failed, whatever the program makes of SQLite's error.
    return _OK
