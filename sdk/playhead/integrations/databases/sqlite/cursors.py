"""Records a statement together with the rows that the program fetches, and serves both.

SQLite computes each row when it is asked for, and holds its locks until the last. So no row is read
ahead. A statement's node counts as answered when `execute` returns, and stays open to collect the
rows until the cursor is exhausted, used again or dropped. Rows that are fetched inside another
node, which a replay may stub, belong to a `FETCH` node there. So does an error after the first row.
"""

from __future__ import annotations

import contextlib
import sqlite3
import weakref
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from math import inf
from typing import Any

from playhead.boundary import seam, waits
from playhead.boundary.database import MAX_RESULT_BYTES, QueryResult
from playhead.boundary.scope import Call, CallEvent, CallScope, active_node, inside
from playhead.integrations.databases.sqlite import calls, internals, parameters, rows, scratch
from playhead.integrations.databases.sqlite.internals import CURSOR
from playhead.integrations.databases.sqlite.rows import Answer, Row

_NOT_RECORDED = (
    "This cursor's statement was served from a recording, which does not hold these rows. Fetch "
    'them inside the run and record it again, or run the statement too, with live="db".'
)

readings: dict[int, Reading] = {}
"""The reading of each cursor that has one, by the cursor's `id`."""


class Reading:
    """How far the program has read the result of a cursor's latest statement."""

    __slots__ = (
        *("_answer", "_node", "_reader", "_size", "_waiting", "_watch"),
        *("is_recorded", "is_served"),
    )

    def __init__(self, cursor: sqlite3.Cursor, *, is_recorded: bool = True) -> None:
        self.is_recorded, self.is_served = is_recorded, False
        self._answer = Answer(None, (), [], -1, None, True)
        self._node: CallScope | None = None
        """The open node, which collects rows in `_answer`."""
        self._reader = ""
        """The id of the node in which the program last used the cursor."""
        self._waiting: deque[Row] = deque()
        self._size = 0
        forget(key := id(cursor))
        self._watch = weakref.ref(cursor, partial(forget, key))
        readings[key] = self

    def start(self, cursor: sqlite3.Cursor, call: Call, perform: Callable[[], list[Row]]) -> bool:
        """Run `perform`, which returns the rows it fetched, as a node. Return if it was served."""
        reader = active_node()
        self._reader = reader.id if reader else ""
        if (node := seam.enter(call)) is None:
            self.is_recorded = False
            perform()
            return False
        seam.start(node)
        if node.stub is not None:
            self._answer = rows.to_answer(waits.advance(node, node.stub)[1])
            self._waiting.extend(self._answer.rows)
            self.is_served = True
            return True
        try:
            with inside(node):
                fetched = perform()
        except BaseException as error:
            self._reader = ""  # So the next fetch is a node too, as it is in a replay.
            waits.end(node, error=error)
            raise
        waits.wait_turn(node, node.turn(CallEvent.END))
        converters, self._size = rows.converters_of(cursor) or self._answer.converters, 0
        counts = cursor.rowcount, cursor.lastrowid
        self._answer = Answer(cursor.description, converters, [], *counts, True)
        self._node = node
        self._collect(cursor, fetched)
        if self._node is not None:
            node.answered()
            node.at_run_end = self.end_node
        return False

    def _collect(self, cursor: sqlite3.Cursor, fetched: list[Row]) -> None:
        answer = self._answer
        if fetched:
            answer.rows += fetched
            self._size += rows.size_of(fetched)
        answer.has_more, self.is_recorded = (
            internals.has_rows(cursor),
            self._size <= MAX_RESULT_BYTES,
        )
        if not (answer.has_more and self.is_recorded):
            answer.rowcount = cursor.rowcount
            self.end_node()

    def end_node(self) -> None:
        if (node := self._node) is not None:
            answer, self._node, node.at_run_end = self._answer, None, None
            self._answer = Answer(None, answer.converters, [], -1, None, answer.has_more)
            node.returned(QueryResult(self._size, partial(rows.to_stored, answer)))

    def fetch(self, cursor: sqlite3.Cursor, limit: int | None) -> list[Any]:
        """Return at most `limit` rows, as the program's converters and row factory make them."""
        if self._node is None and not internals.has_rows(cursor):
            CURSOR.fetchone(cursor)  # It raises if the cursor is closed, or is another thread's.
        made: list[Any] = []
        waiting = self._waiting
        while limit is None or len(made) < limit:
            if not (waiting or self._refill(cursor, limit and limit - len(made))):
                break
            converters = self._answer.converters if self.is_served else ()
            factory = rows.row_factory_of(cursor)
            if factory is None and not converters and len(made) + len(waiting) <= (limit or inf):
                made += waiting
                waiting.clear()
                continue
            for _ in range(min(len(waiting), limit - len(made)) if limit else len(waiting)):
                row = waiting.popleft()
                row = rows.convert(row, converters) if converters else row
                made.append(row if factory is None else factory(cursor, row))
        if self.is_served and not waiting:
            internals.assign(cursor, rowcount=self._answer.rowcount)
        return made

    def _refill(self, cursor: sqlite3.Cursor, limit: int | None) -> bool:
        """Get more rows from the driver or the recording. Return whether there are any."""
        reader = active_node() if self.is_recorded else None
        is_same_reader = reader is not None and reader.id == self._reader
        if is_same_reader and self._node is not None:
            self._continue_node(cursor, self._node, limit)
        elif self._answer.has_more or not is_same_reader:
            self.end_node()
            read = partial(self._read, cursor, limit)
            if reader is None:
                read()
            elif self.start(cursor, calls.describe("FETCH"), read):
                self.show(cursor)
        return bool(self._waiting)

    def _continue_node(self, cursor: sqlite3.Cursor, node: CallScope, limit: int | None) -> None:
        try:
            with inside(node):
                fetched = self._read(cursor, limit)
        except sqlite3.ProgrammingError:
            raise  # The cursor is closed, or is another thread's. A replay finds the same.
        except Exception as error:
            self.end_node()
            self._reader = ""
            calls.record_outcome(calls.describe("FETCH"), None, error)
        else:
            self._collect(cursor, fetched)

    def _read(self, cursor: sqlite3.Cursor, limit: int | None) -> list[Row]:
        if self.is_served:
            if self._answer.has_more:
                raise sqlite3.OperationalError(_NOT_RECORDED)
            return []
        if self._node is None and (converters := rows.converters_of(cursor)):
            self._answer.converters = converters
        fetched, converted = rows.read(cursor, self._answer.converters, limit)
        self._waiting.extend(converted)
        return fetched

    def show(self, cursor: sqlite3.Cursor) -> None:
        """Give a cursor the attributes of the answer that was served."""
        answer = self._answer
        # With `RETURNING`, the driver counts the changed rows when the last is fetched.
        rowcount = min(answer.rowcount, 0) if answer.rows else answer.rowcount
        internals.assign(
            cursor, description=answer.description, rowcount=rowcount, lastrowid=answer.lastrowid
        )


def forget(key: int, _: object = None, known: dict[int, Reading] = readings) -> None:
    """End the reading of the cursor with this `id`. It may be called as Python shuts down."""
    if (reading := known.pop(key, None)) is not None:
        reading.end_node()


def execute(cursor: sqlite3.Cursor, statement: str, given: Sequence[Any] = ()) -> None:
    recorded, bound = parameters.take(statement, given)
    reading, has_run = Reading(cursor), False

    def perform() -> list[Row]:
        nonlocal has_run
        has_run = True
        CURSOR.execute(cursor, statement, bound)
        return []

    try:
        is_served = reading.start(cursor, calls.describe(statement, recorded), perform)
    except Exception:
        forget(id(cursor))
        if not has_run:
            with contextlib.suppress(sqlite3.Error):
                reset(cursor)
        raise
    if is_served:
        reset(cursor)
        reading.show(cursor)
        if not scratch.only_reads(statement):
            scratch.repeat(cursor.connection, statement, partial(_write, statement, bound))


def _write(statement: str, bound: Any, cursor: sqlite3.Cursor) -> None:
    CURSOR.fetchall(CURSOR.execute(cursor, statement, bound))


def reset(cursor: sqlite3.Cursor) -> None:
    """Have the driver check the cursor and drop its last statement, as it does for a new one."""
    lastrowid = cursor.lastrowid
    try:
        CURSOR.execute(cursor, "")
    except sqlite3.Error as error:
        # From Python 3.12, an empty statement repeats the connection's last error from SQLite.
        if not hasattr(error, "sqlite_errorcode"):
            raise
    internals.assign(cursor, lastrowid=lastrowid)
