"""The row objects of sqlite3, asyncpg and SQLAlchemy, and the UUIDs in asyncpg's.

A row's values are stored by column name.
"""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any, NamedTuple

from ..columns import column_names, row_keys
from ..form import TYPE, Json, Tagged, aside_of, expect, set_aside
from ..introspection import loaded
from .kind import Decoder, Encoder, ValueKind, is_one_of

_UUID = "asyncpg.pgproto.pgproto:UUID"


class _Library(NamedTuple):
    names: Callable[[Any], Iterable[str]]
    values: Callable[[Any], Iterable[Any]]
    build: Callable[[tuple[str, ...], tuple[Any, ...]], Any]


@lru_cache(maxsize=64)
def _sqlite_cursor(names: tuple[str, ...]) -> Any:
    """Return a cursor with these columns, from which alone a `Row` can take its names."""
    columns = ", ".join('NULL AS "{}"'.format(name.replace('"', '""')) for name in names)
    sqlite3 = sys.modules["sqlite3"]
    with contextlib.closing(sqlite3.Connection(":memory:")) as connection:
        return connection.execute(f"SELECT {columns} WHERE 0")


def _sqlite_row(names: tuple[str, ...], values: tuple[Any, ...]) -> Any:
    return sys.modules["sqlite3"].Row(_sqlite_cursor(names), values)


def _asyncpg_record(names: tuple[str, ...], values: tuple[Any, ...]) -> Any:
    places = _Places({name: at for at, name in enumerate(names)})
    places.names = names
    return sys.modules["asyncpg.protocol.protocol"]._create_record(places, values)


class _Places(dict[str, int]):
    """The position of each name. asyncpg iterates over it for the columns, repeated ones too."""

    names: tuple[str, ...]

    def __iter__(self) -> Any:
        return iter(self.names)


def _sqlalchemy_row(names: tuple[str, ...], values: tuple[Any, ...]) -> Any:
    return sys.modules["sqlalchemy.engine.result"].result_tuple(names)(values)


_LIBRARIES = {
    "sqlite3:Row": _Library(lambda row: row.keys(), tuple, _sqlite_row),
    "asyncpg.protocol.record:Record": _Library(lambda row: row.keys(), tuple, _asyncpg_record),
    "sqlalchemy.engine.row:Row": _Library(lambda row: row._fields, tuple, _sqlalchemy_row),
    "sqlalchemy.engine.row:RowMapping": _Library(
        list, lambda row: row._data, lambda *parts: _sqlalchemy_row(*parts)._mapping
    ),
}


def _write(encoder: Encoder, row: object) -> Tagged:
    [library] = (each for path, each in _LIBRARIES.items() if type(row) is loaded(path))
    keys = row_keys([str.__str__(name) for name in library.names(row)])
    fields = dict(zip(keys, library.values(row), strict=True))
    return {**encoder.label(type(row)), "fields": encoder.fields(fields)}


def _read(decoder: Decoder, node: Tagged) -> object:
    path = f"{aside_of(node)['module']}:{node['class']}"
    build = _LIBRARIES[path].build
    decoder.library(path)
    fields = decoder.fields(node["fields"])
    try:
        return build(column_names(list(fields)), tuple(fields.values()))
    except Exception as error:
        raise ValueError(f"its library cannot make such a row: {error}") from None


def as_opaque(data: Json) -> Json:
    """Return encoded data with these kinds reduced to their class, as format 1 has them."""
    if type(data) is list:
        return list(map(as_opaque, data))
    if type(data) is not dict:
        return data
    if any(data.get(TYPE) == kind.tag for kind in KINDS):
        return set_aside({TYPE: "opaque", "class": data["class"]}, module=aside_of(data)["module"])
    return dict(zip(data, map(as_opaque, data.values()), strict=True))


KINDS = (
    ValueKind("row", is_one_of(*_LIBRARIES), _write, _read),
    ValueKind(
        "asyncpg_uuid",
        is_one_of(_UUID),
        lambda encoder, value: {**encoder.label(type(value)), "value": str(value)},
        lambda decoder, node: decoder.library(_UUID)(expect(node["value"], str)),
    ),
)
