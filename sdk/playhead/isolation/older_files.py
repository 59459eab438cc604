"""Guards the files and SQLite connections that were opened before a replay, such as a log file.

Writes to such a file are diverted like any others. A connection cannot be moved to another file, so
its writes are refused.
"""

from __future__ import annotations

import _io
import contextlib
import functools
import gc
import os
import stat
import subprocess
import sys
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

from playhead.boundary.native import fcntl
from playhead.boundary.scope import Unwind, active_scope
from playhead.boundary.system import descriptors
from playhead.isolation import older_children
from playhead.isolation.policy import is_within
from playhead.recorder.files import file_rules

real_open = _io.open

_Key = tuple[int, int]
"""A descriptor and its inode."""

_FILE_TYPES = (_io.TextIOWrapper, _io.BufferedWriter, _io.BufferedRandom, _io.FileIO)
_METHODS = ("write", "writelines", "truncate")
_OK, _DENY, _ATTACH = 0, 1, 24
# SQLite's authorizer action codes that change a database, such as CREATE_INDEX and INSERT.
_CHANGES = frozenset({1, 2, 7, 8, 9, 10, 11, 16, 17, 18, 23, 26, 27, 28, 29, 30})


def guard(stack: contextlib.ExitStack, spared: Sequence[str]) -> None:
    """Divert or refuse writes to already open files outside `spared`, until `stack` is closed."""
    writable = {key: path for key, path in _writable_files().items() if not is_within(path, spared)}
    # Scanning all objects is slow, so the result is cached.
    has_children = not _ScanCache.has_scanned and older_children.is_a_child(None)
    if has_children or not all(map(_ScanCache.is_known, writable)):
        _scan_objects(writable, stack)
    _ScanCache.has_scanned = True
    for key, path in writable.items():
        for file in filter(None, (reference() for reference in _ScanCache.files.get(key, ()))):
            with contextlib.suppress(OSError, ValueError):  # It has been closed meanwhile.
                _divert(file, path, stack)


class _ScanCache:
    has_scanned = False
    """Whether existing child processes were searched for. Later ones are hooked as they start."""
    files: ClassVar[dict[_Key, list[weakref.ref[Any]]]] = {}

    @classmethod
    def is_known(cls, key: _Key) -> bool:
        found = (reference() for reference in cls.files.get(key, ()))
        return key in cls.files and all(each is not None and not each.closed for each in found)


def _scan_objects(writable: Mapping[_Key, str], stack: contextlib.ExitStack) -> None:
    connection = getattr(sys.modules.get("_sqlite3"), "Connection", subprocess.Popen)
    kinds = (*_FILE_TYPES, connection, subprocess.Popen)
    found: dict[_Key, list[weakref.ref[Any]]] = {key: [] for key in writable}
    by_descriptor, databases = {key[0]: found[key] for key in found}, set[str]()
    for each in [each for each in gc.get_objects() if issubclass(type(each), kinds)]:
        with contextlib.suppress(Exception):  # It is closed, or belongs to another thread.
            if isinstance(each, subprocess.Popen):
                older_children.watch(each, None, None)
            elif isinstance(each, connection):
                databases.add(_refuse_changes(each, stack))
            elif each.writable():
                by_descriptor.get(each.fileno(), []).append(weakref.ref(each))
    # A connection cannot be weakly referenced, so it is not cached.
    _ScanCache.files = {key: each for key, each in found.items() if writable[key] not in databases}


def guard_attachments(connection: Any) -> None:
    """Refuse SQL `ATTACH` on a connection to an overlay copy: it would open a real file."""
    connection.set_authorizer(functools.partial(_authorize, ""))


def _writable_files() -> dict[_Key, str]:
    found = {}
    for descriptor, status in descriptors.all_open():
        if descriptor > 2 and stat.S_ISREG(status.st_mode) and status.st_nlink:
            with contextlib.suppress(OSError):
                if fcntl.fcntl(descriptor, fcntl.F_GETFL) & (os.O_WRONLY | os.O_RDWR):
                    found[descriptor, status.st_ino] = descriptors.path_of(descriptor)
    return {key: path for key, path in found.items() if not file_rules.is_own_file(path)}


def _divert(file: Any, path: str, stack: contextlib.ExitStack) -> None:
    if not vars(file).keys().isdisjoint(_METHODS):
        return  # Another replay has patched this file, and its methods serve this one too.
    file.flush()
    is_text = type(file) is _io.TextIOWrapper
    options = {"encoding": file.encoding, "errors": file.errors} if is_text else {}
    appends = fcntl.fcntl(file.fileno(), fcntl.F_GETFL) & os.O_APPEND
    copies: dict[object, Any] = {}

    def method(name: str, original: Callable[..., Any], *args: Any) -> Any:
        if (scope := active_scope()) is None or not scope.diverts(path):
            return original(*args)
        if (copy := copies.get(scope.files)) is None:
            mode = ("a" if appends else "r+") + ("" if is_text else "b")
            copy = copies[scope.files] = stack.enter_context(open(path, mode, **options))  # noqa: SIM115
            offset = 0 if appends else os.lseek(file.fileno(), 0, os.SEEK_CUR)
            copy.seek(offset, os.SEEK_END if appends else os.SEEK_SET)
        result = getattr(copy, name)(*args)
        copy.flush()
        return result

    for name in _METHODS:
        setattr(file, name, functools.partial(method, name, getattr(file, name)))
        stack.callback(vars(file).pop, name, None)


def _refuse_changes(connection: Any, stack: contextlib.ExitStack) -> str:
    """Refuse a connection's writes until `stack` is closed, and return its database's path."""

    def release() -> None:
        with contextlib.suppress(Exception):
            connection.set_authorizer(None)

    path: str = connection.execute("PRAGMA database_list").fetchone()[2]
    if not file_rules.is_own_file(path):
        connection.set_authorizer(functools.partial(_authorize, path))
        stack.callback(release)
    return path


def _authorize(path: str, action: int, first: str | None, _: Any, schema: Any, __: Any) -> int:
    """SQLite's authorizer: deny an `ATTACH`, or a change to `path`, if the scope forbids it.

    `path` is "" for a connection to an overlay copy, which may be changed.
    """
    if action == _ATTACH and first not in ("", ":memory:"):
        path, how = first or "(a parameter)", "SQLite's ATTACH"
    elif action in _CHANGES and path and schema != "temp":
        how = "a SQLite connection that was opened before the replay"
    else:
        return _OK
    try:
        if (scope := active_scope()) is not None:
            scope.check_write(os.path.abspath(path), how)
    except (Unwind, AssertionError):
        return _DENY  # The replay has failed, even if the program swallows SQLite's error.
    return _OK
