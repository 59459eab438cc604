"""Records and serves `executemany`, whose parameters may come from a generator.

The driver takes each set of parameters when it needs it, and none after an error. So a recording
makes the node afterwards, and notes how many sets were taken, for a replay to take as many.
"""

from __future__ import annotations

import contextlib
import sqlite3
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from playhead.boundary.scope import Call, CallScope
from playhead.integrations.databases.scopes import is_replay
from playhead.integrations.databases.sqlite import (
    calls,
    cursors,
    internals,
    parameters,
    rows,
    scratch,
)
from playhead.integrations.databases.sqlite.internals import CURSOR

_MAX_RECORDED_SETS = 100_000


class _Sets:
    """Iterates over sets of parameters, and keeps them for the node."""

    def __init__(self, statement: str, given: Iterable[Any]) -> None:
        self._statement, self._given = statement, iter(given)
        self._recorded: list[Any] = []
        self.count = 0
        self.error: Exception | None = None
        """What the program's own iterator raised."""

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        try:
            recorded, bound = parameters.take(self._statement, next(self._given))
        except StopIteration:
            raise
        except Exception as error:
            self.error = error
            raise
        self.count += 1
        if self.count <= _MAX_RECORDED_SETS:
            self._recorded.append(recorded)
        return bound

    def call(self, node: CallScope) -> Call:
        if (left_out := self.count - len(self._recorded)) > 0:
            node.unchecked(f"the last {left_out:,} sets of parameters of an executemany")
            return calls.describe(self._statement, [*self._recorded, f"and {left_out} more"])
        return calls.describe(self._statement, list(self._recorded))


def executemany(node: CallScope, cursor: sqlite3.Cursor, statement: str, given: Any) -> None:
    sets = _Sets(statement, given)
    cursors.forget(id(cursor))
    (_replay if is_replay(node) else _record)(node, cursor, statement, sets)


def _sets_taken(node: CallScope, statement: str, count: int | None) -> Any:
    """Record or recall how many sets a statement took before it failed. None if it did not."""
    return node.read("sqlite3.executemany", statement.strip()[:6], lambda: count, clock=False)


def _output(cursor: sqlite3.Cursor) -> dict[str, Any]:
    return rows.to_stored(rows.Answer(cursor.description, (), [], cursor.rowcount, 0, False))


def _record(node: CallScope, cursor: sqlite3.Cursor, statement: str, sets: _Sets) -> None:
    try:
        CURSOR.executemany(cursor, statement, sets)
    except Exception as error:
        is_drivers = error is not sets.error
        _sets_taken(node, statement, sets.count if is_drivers else None)
        calls.record_outcome(sets.call(node), None, error if is_drivers else None)
        raise
    _sets_taken(node, statement, None)
    calls.record_outcome(sets.call(node), _output(cursor), None)


def _replay(node: CallScope, cursor: sqlite3.Cursor, statement: str, sets: _Sets) -> None:
    taken: list[Any] = []
    with contextlib.suppress(Exception):  # It is raised below.
        taken.extend(islice(sets, _sets_taken(node, statement, None)))

    def perform() -> dict[str, Any] | None:
        CURSOR.executemany(cursor, statement, taken if sets.error else chain(taken, sets))
        return None if sets.error else _output(cursor)

    with contextlib.suppress(sqlite3.Error):
        cursors.reset(cursor)
    is_served, output = calls.command(sets.call(node), perform)
    if is_served:
        cursors.reset(cursor)
        answer = rows.to_answer(output)
        internals.assign(cursor, description=answer.description, rowcount=answer.rowcount)
        scratch.repeat(
            cursor.connection, statement, lambda new: CURSOR.executemany(new, statement, taken)
        )
    if sets.error is not None:
        raise sets.error
