"""Describes what a program asks of SQLite to the boundary."""

from __future__ import annotations

import sqlite3
from collections.abc import Callable
from typing import Any

from playhead.boundary import seam
from playhead.boundary.database import Query, QueryResult
from playhead.boundary.http import TransportFailure
from playhead.boundary.scope import Call
from playhead.integrations.databases.queries import call_for

_FAILURES = {
    "timeout": ("database is locked", "SQLITE_BUSY"),
    "lost": ("disk I/O error", "SQLITE_IOERR"),
}


def describe(statement: str, parameters: Any = None) -> Call:
    given = [] if parameters is None else parameters
    return call_for(Query("sqlite", statement, lambda: given, _failure))


def _failure(how: TransportFailure) -> Exception:
    message, name = _FAILURES[how]
    error = sqlite3.OperationalError(message)
    error.sqlite_errorcode, error.sqlite_errorname = getattr(sqlite3, name), name
    return error


def command(call: Call, perform: Callable[[], dict[str, Any] | None]) -> tuple[bool, Any]:
    """Make a call that leaves no rows to fetch. Return whether it was served, and its output."""

    def run() -> QueryResult:
        output = perform() or {}
        return QueryResult(0, lambda: output)

    result = seam.cross(call, run)
    return (False, result.read()) if type(result) is QueryResult else (True, result)


def record_outcome(call: Call, output: dict[str, Any] | None, error: Exception | None) -> None:
    """Record a call that has been made already, and raise its error if it has one."""

    def outcome() -> dict[str, Any] | None:
        if error is not None:
            raise error
        return output

    try:
        command(call, outcome)
    finally:
        error = None  # A cycle through its traceback would keep a cursor, and so a lock.
