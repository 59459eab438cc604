"""Converts a statement's whole result between the wire and the stored form of a `db` node."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from playhead.envelope.statements import summary_of
from playhead.integrations.databases.postgres import values
from playhead.integrations.databases.postgres.messages import Cell, Column
from playhead.integrations.databases.queries import as_stored, from_stored

_COUNTED = ("SELECT", "INSERT", "UPDATE", "DELETE", "MERGE", "FETCH", "MOVE", "COPY")
_READING = ("SELECT", "FETCH", "SHOW")
_TAG = re.compile(r"([A-Z]+)(?: 0)? (\d+)")
_OID_OF = {
    bool: values.BOOL,
    int: values.INT8,
    float: values.FLOAT8,
    bytes: values.BYTEA,
    dict: values.JSONB,
    list: values.JSONB,
}


class Result(NamedTuple):
    """One statement's result, as it is on the wire."""

    columns: Sequence[Column] | None
    """None if the statement is not one that returns rows."""
    rows: Iterable[Sequence[Cell]]
    tag: str
    """The tag of CommandComplete, such as `INSERT 0 1`. It is empty if there was none."""


def to_stored(result: Result, encoding: str = "utf-8") -> dict[str, Any]:
    """Return `rows` and `columns` if there are any, the tag's `count` if any, and its `command`."""
    stored: dict[str, Any] = {}
    if (columns := result.columns) is not None:
        rows = (
            [
                values.to_stored(column.oid, column.binary, cell, encoding)
                for column, cell in zip(columns, row, strict=True)
            ]
            for row in result.rows
        )
        stored["rows"] = as_stored([column.name for column in columns], rows)
        stored["columns"] = [list(column) for column in columns]
    if counted := _TAG.fullmatch(result.tag):
        return stored | {"count": int(counted[2]), "command": counted[1]}
    return stored | {"command": result.tag}


def to_wire(stored: Mapping[str, Any], statement: str, encoding: str = "utf-8") -> Result:
    """Undo `to_stored`, also for an override that gives only `rows` or only `count`.

    If a value no longer fits its column's type, as when a number is redacted, the column is text.
    """
    rows = stored.get("rows") or []
    command = stored.get("command")
    if command is None:
        command = summary_of(statement).split()[0]
        command = "SELECT" if command in ("WITH", "VALUES", "TABLE") else command
    if command in _COUNTED:
        command += f"{' 0' * (command == 'INSERT')} {stored.get('count', len(rows))}"
    if not (rows or "columns" in stored or ("rows" in stored and command.startswith(_READING))):
        return Result(None, [], command)
    columns = [Column(*column) for column in stored.get("columns") or _inferred(rows)]
    table = from_stored([column.name for column in columns], rows)
    fitted = [_fit(c, [row[at] for row in table], encoding) for at, c in enumerate(columns)]
    cells = [[cells[at] for _, cells in fitted] for at in range(len(table))]
    return Result([column for column, _ in fitted], cells, command)


def _inferred(rows: Sequence[Mapping[str, Any]]) -> list[Column]:
    oids: dict[str, int] = {}
    for row in rows:
        for name, value in row.items():
            oids[name] = oids.get(name) or _OID_OF.get(type(value), 0)
    return [Column(name, oid or values.TEXT) for name, oid in oids.items()]


def _fit(column: Column, given: list[Any], encoding: str) -> tuple[Column, list[Cell]]:
    try:
        return column, [values.to_wire(column.oid, column.binary, v, encoding) for v in given]
    except values.UnfitValueError:
        column = column._replace(oid=values.TEXT, size=-1, modifier=-1)
        return column, [values.to_wire(column.oid, column.binary, v, encoding) for v in given]
