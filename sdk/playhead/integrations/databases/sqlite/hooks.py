"""Replaces the methods of `sqlite3`'s types. Each passes on what is not to be recorded."""

from __future__ import annotations

import sqlite3
import sys
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

from playhead.boundary.patches import Patches
from playhead.boundary.scope import CallScope, active_node, active_scope
from playhead.boundary.system import files
from playhead.integrations.databases.sqlite import batches, connections, cursors, internals, scratch
from playhead.integrations.databases.sqlite.cursors import Reading, readings
from playhead.integrations.databases.sqlite.internals import CONNECTION, CURSOR
from playhead.integrations.databases.sqlite.selection import is_connection_setting, is_recorded

_next_row = CURSOR.__next__


def install(patches: Patches, _: ModuleType) -> None:
    internals.self_test()
    on_cursor: dict[str, Any] = {
        "execute": _execute,
        "executemany": _executemany,
        "executescript": _executescript,
        "fetchone": _fetchone,
        "fetchmany": _fetchmany,
        "fetchall": _fetchall,
        "__next__": _next,
    }
    on_connection: dict[str, Any] = {
        "__init__": _connect,
        "__exit__": _exit,
        **{name: _shortcut(name, hook) for name, hook in on_cursor.items() if "execute" in name},
        "backup": _backup,
        "set_trace_callback": _set_trace_callback,
        **{name: _ending(name) for name in ("commit", "rollback")},
        **{name: _attribute(name) for name in ("in_transaction", "total_changes")},
        **{
            name: _unsupported(name)
            for name in ("blobopen", "serialize")
            if name in vars(CONNECTION)
        },
    }
    for owner, hooks in ((sqlite3.Cursor, on_cursor), (sqlite3.Connection, on_connection)):
        for name, hook in hooks.items():
            internals.replace(patches, owner, name, hook)
    patches.replace(files, "records_statements", lambda: _recording_node() is not None)


def _recording_node() -> CallScope | None:
    """Return the current node, if what the calling hook was asked to do is to be recorded."""
    node = active_node()
    return node if node is not None and is_recorded(node, sys._getframe(1).f_back) else None


def _execute(cursor: sqlite3.Cursor, /, *args: Any) -> Any:
    if _recording_node() is None or not (0 < len(args) < 3 and isinstance(args[0], str)):
        if id(cursor) in readings:
            cursors.forget(id(cursor))
    elif is_connection_setting(args[0]):
        Reading(cursor, is_recorded=False)
    else:
        cursors.execute(cursor, *args)
        return cursor
    return CURSOR.execute(cursor, *args)


def _executemany(cursor: sqlite3.Cursor, /, *args: Any) -> Any:
    if (node := _recording_node()) is None or not (len(args) == 2 and isinstance(args[0], str)):
        cursors.forget(id(cursor))
        return CURSOR.executemany(cursor, *args)
    batches.executemany(node, cursor, *args)
    return cursor


def _executescript(cursor: sqlite3.Cursor, /, *args: Any) -> Any:
    perform = partial(CURSOR.executescript, cursor, *args)
    if _recording_node() is None or not (len(args) == 1 and isinstance(args[0], str)):
        return perform()
    if all(map(is_connection_setting, args[0].strip().removesuffix(";").split(";"))):
        return perform()
    connections.write(cursor.connection, args[0], perform)
    return cursor


def _reading(cursor: sqlite3.Cursor) -> Reading | None:
    """Return a cursor's reading. One whose statement is older than the run gets a new one."""
    if (reading := readings.get(id(cursor))) is None:
        node = active_node()
        if node is not None and is_recorded(node, sys._getframe(1).f_back):
            return Reading(cursor)
    return reading


def _next(cursor: sqlite3.Cursor, /) -> Any:
    if id(cursor) not in readings and active_node() is None:  # Inlined, as it runs for each row.
        return _next_row(cursor)
    if (reading := _reading(cursor)) is None:
        return _next_row(cursor)
    for row in reading.fetch(cursor, 1):
        return row
    raise StopIteration


def _fetchone(cursor: sqlite3.Cursor, /) -> Any:
    if (reading := _reading(cursor)) is None:
        return CURSOR.fetchone(cursor)
    return next(iter(reading.fetch(cursor, 1)), None)


def _fetchall(cursor: sqlite3.Cursor, /) -> Any:
    reading = _reading(cursor)
    return CURSOR.fetchall(cursor) if reading is None else reading.fetch(cursor, None)


def _fetchmany(cursor: sqlite3.Cursor, /, *args: Any, **kwargs: Any) -> Any:
    if (reading := _reading(cursor)) is None:
        return CURSOR.fetchmany(cursor, *args, **kwargs)
    size = args[0] if args else kwargs.get("size", cursor.arraysize)
    if type(size) is int and size > 0:
        return reading.fetch(cursor, size)
    # What the driver makes of any other size depends on Python's version.
    with internals.scratch_connection() as connection:
        count = len(CURSOR.fetchmany(CURSOR.execute(connection.cursor(), "VALUES (1)"), size))
    return reading.fetch(cursor, size.__index__() if size > 0 else None) if count else []


def _connect(connection: sqlite3.Connection, /, *args: Any, **kwargs: Any) -> None:
    scope = active_scope()
    if scope is None or not is_recorded(scope, sys._getframe().f_back):
        CONNECTION.__init__(connection, *args, **kwargs)
    else:
        connections.connect(scope, connection, args, kwargs)


def _shortcut(name: str, hook: Callable[..., Any]) -> Callable[..., Any]:
    real = getattr(CONNECTION, name)

    def shortcut(connection: sqlite3.Connection, /, *args: Any) -> Any:
        if _recording_node() is None:
            return real(connection, *args)
        return hook(CONNECTION.cursor(connection), *args)

    return shortcut


def _ending(name: str) -> Callable[..., None]:
    real = getattr(CONNECTION, name)

    def end_transaction(connection: sqlite3.Connection, /) -> None:
        if _recording_node() is None:
            real(connection)
        else:
            connections.write(connection, name.upper(), partial(real, connection))

    return end_transaction


def _exit(connection: sqlite3.Connection, /, *error: Any) -> Any:
    perform = partial(CONNECTION.__exit__, connection, *error)
    if (node := _recording_node()) is None or node.unwinding:
        return perform()
    connections.write(connection, "COMMIT" if error[0] is None else "ROLLBACK", perform)
    return False


def _backup(connection: sqlite3.Connection, /, target: Any, **options: Any) -> None:
    perform = partial(CONNECTION.backup, connection, target, **options)
    if _recording_node() is None or not isinstance(target, sqlite3.Connection):
        perform()
    else:
        connections.backup(connection, target, perform)


def _attribute(name: str) -> property:
    real = getattr(CONNECTION, name)

    def get(connection: sqlite3.Connection) -> Any:
        if _recording_node() is None:
            return real.__get__(connection)
        return connections.read_attribute(connection, name)

    return property(get, real.__set__)


def _unsupported(name: str) -> Callable[..., Any]:
    def method(connection: sqlite3.Connection, /, *args: Any, **kwargs: Any) -> Any:
        perform = partial(getattr(CONNECTION, name), connection, *args, **kwargs)
        node = _recording_node()
        return perform() if node is None else connections.unsupported(node, name, perform)

    return method


def _set_trace_callback(connection: sqlite3.Connection, /, trace_callback: Any) -> None:
    def trace(statement: str) -> None:
        if not isinstance(active_scope(), scratch.Repeating):
            trace_callback(statement)

    CONNECTION.set_trace_callback(connection, None if trace_callback is None else trace)
