"""Reads rows before converters and row factories change them, and stores and restores them."""

from __future__ import annotations

import marshal
import sqlite3
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from operator import itemgetter
from typing import Any

from playhead.integrations.databases.queries import as_stored, from_stored
from playhead.integrations.databases.sqlite import internals
from playhead.integrations.databases.sqlite.internals import CURSOR

Row = tuple[Any, ...]
"""A row as SQLite gives it. A column that has a converter holds the bytes that this will get."""

row_factory_of = CURSOR.row_factory.__get__


@dataclass(slots=True)
class Answer:
    """The rows that a node has read so far, and the state in which it left the cursor."""

    description: Sequence[Sequence[Any]] | None
    converters: Sequence[Any]
    """Each column's converter or None. Empty if no column has one."""
    rows: list[Row]
    rowcount: int
    lastrowid: int | None
    has_more: bool


def converters_of(cursor: sqlite3.Cursor) -> list[Any]:
    found = internals.converters_of(cursor)
    return list(found) if any(found) else []


def read(
    cursor: sqlite3.Cursor, converters: Sequence[Any], limit: int | None
) -> tuple[list[Row], list[Row]]:
    """Fetch at most `limit` rows from the driver. Return them without and with conversion."""
    factory = row_factory_of(cursor)
    if factory is None and not converters:
        rows: list[Row] = CURSOR.fetchmany(cursor, limit) if limit else CURSOR.fetchall(cursor)
        return rows, rows
    in_use = internals.converters_of(cursor) if converters else []
    if in_use:
        in_use[:] = [each and partial(_with_original, each) for each in converters]
    CURSOR.row_factory.__set__(cursor, None)
    try:
        rows = CURSOR.fetchmany(cursor, limit) if limit else CURSOR.fetchall(cursor)
    finally:
        CURSOR.row_factory.__set__(cursor, factory)
        if in_use:
            in_use[:] = converters
    if not in_use:
        return rows, rows
    first, second = ([each and itemgetter(side) for each in converters] for side in (0, 1))
    return [convert(row, first) for row in rows], [convert(row, second) for row in rows]


def _with_original(converter: Callable[[bytes], Any], data: bytes) -> tuple[bytes, Any]:
    return data, converter(data)


def convert(row: Row, converters: Sequence[Any]) -> Row:
    pairs = zip(converters, row, strict=True)
    return tuple([value if make is None or value is None else make(value) for make, value in pairs])


def size_of(rows: list[Row]) -> int:
    try:
        return len(marshal.dumps(rows, 2))
    except ValueError:  # A `text_factory` has made objects of its own.
        return sum(value.__sizeof__() for row in rows for value in row)


def to_stored(answer: Answer) -> dict[str, Any]:
    stored: dict[str, Any] = {}
    if answer.description:
        names, rows = [column[0] for column in answer.description], answer.rows
        stored["columns"] = columns = [[name] for name in names]
        if answer.converters:
            registered = {id(each): name for name, each in sqlite3.converters.items()}
            for column, converter in zip(columns, answer.converters, strict=True):
                column.extend([registered[id(converter)]] if id(converter) in registered else [])
            as_text = [each and _readable for each in answer.converters]
            rows = [convert(row, as_text) for row in rows]
        stored["rows"] = as_stored(names, rows)
    if answer.rowcount != -1:
        stored["count"] = answer.rowcount
    if answer.lastrowid != 0:
        stored["lastrowid"] = answer.lastrowid
    if answer.has_more:
        stored["more"] = True
    return stored


def to_answer(stored: dict[str, Any]) -> Answer:
    """Undo `to_stored`. An override may give only `rows`."""
    given = stored.get("rows") or []
    columns = stored.get("columns") or [[key] for key in {k: None for row in given for k in row}]
    rows = from_stored([column[0] for column in columns], given)
    converters = [sqlite3.converters.get(each[1]) if each[1:] else None for each in columns]
    if any(converters):
        as_bytes = [each and _as_bytes for each in converters]
        rows = [convert(row, as_bytes) for row in rows]
    return Answer(
        tuple((column[0], *[None] * 6) for column in columns) or None,
        converters if any(converters) else [],
        rows,
        stored.get("count", -1),
        stored.get("lastrowid", 0),
        bool(stored.get("more")),
    )


def _readable(data: bytes) -> str | bytes:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return data


def _as_bytes(value: object) -> bytes:
    return value if type(value) is bytes else str(value).encode()
