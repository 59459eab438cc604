"""Repeats a served write on a database that is in memory, or is a replay's scratch copy.

No node's answer comes from there. It is for the code that reads the database without a node, such
as a test after the run, which expects to find what the program wrote.
"""

from __future__ import annotations

import contextlib
import re
import sqlite3
from collections.abc import Callable

from playhead.boundary.scope import Call, GuardedScope, inside
from playhead.integrations.databases.scopes import current_scope
from playhead.integrations.databases.sqlite.internals import CONNECTION, CURSOR

_COMMENTS = r"(?:\s|--[^\n]*|/\*.*?\*/)*+"
_READ = re.compile(
    rf"{_COMMENTS}(?:SELECT|VALUES|EXPLAIN|WITH(?!.*\b(?:INSERT|UPDATE|DELETE|REPLACE)\b))",
    re.I | re.S,
)
_OPENS_A_FILE = re.compile(rf"(?:^|;){_COMMENTS}(?:ATTACH|VACUUM)\b", re.I | re.S)


class Repeating(GuardedScope):
    """The scope of a repeated write. A user function that calls a model or a tool fails in it."""

    listening = offline = True

    def enter(self, call: Call) -> None:
        raise sqlite3.OperationalError("the statement has been served already")


def only_reads(statement: str) -> bool:
    return _READ.match(statement) is not None


def repeat(
    connection: sqlite3.Connection, statement: str, write: Callable[[sqlite3.Cursor], object]
) -> None:
    """Call `write` with a new cursor, unless that could change a real file."""
    if _OPENS_A_FILE.search(statement):
        return
    scope = current_scope()
    # It may well fail, since the database need not hold what it held in the recording.
    with inside(Repeating(scope)), contextlib.suppress(Exception):
        cursor = CONNECTION.cursor(connection)
        cursor.row_factory = None
        with contextlib.closing(cursor):
            listed = CURSOR.fetchall(CURSOR.execute(cursor, "PRAGMA database_list"))
            paths = [path if type(path) is str else path.decode() for *_, path in listed]
            files = scope.files
            if all(files and files.scratch_copy_of(path) == path for path in paths if path):
                write(cursor)
