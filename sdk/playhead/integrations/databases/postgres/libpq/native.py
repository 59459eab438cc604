"""Reads libpq's results, which both drivers hold. psycopg2 gives only a result's address."""

from __future__ import annotations

import ctypes
import functools
from ctypes import c_char_p, c_int, c_size_t, c_uint, c_void_p
from typing import Any

from playhead.integrations.databases.postgres.messages import Cell, Column
from playhead.integrations.databases.postgres.results import Result

_TUPLES_OK = 2
_COPY_COLUMNS_AND_ROWS = 3
_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "PQresultMemorySize": (c_size_t,),
    "PQcopyResult": (c_void_p, c_int),
    "PQclear": (None,),
    "PQresultStatus": (c_int,),
    "PQcmdStatus": (c_char_p,),
    "PQfname": (c_char_p, c_int),
    "PQgetvalue": (c_void_p, c_int, c_int),
    **dict.fromkeys(("PQntuples", "PQnfields"), (c_int,)),
    **dict.fromkeys(("PQftype", "PQftable"), (c_uint, c_int)),
    **dict.fromkeys(("PQfformat", "PQfsize", "PQfmod", "PQftablecol"), (c_int, c_int)),
    **dict.fromkeys(("PQgetisnull", "PQgetlength"), (c_int, c_int, c_int)),
}


@functools.cache
def library(path: str) -> Any:
    """Return the libpq that a driver uses, given the path of its extension module or of libpq."""
    libpq = ctypes.PyDLL(path)
    for name, (result, *arguments) in _SIGNATURES.items():
        function = getattr(libpq, name)
        function.restype, function.argtypes = result, [c_void_p, *arguments]
    return libpq


def read_result(result: Any, encoding: str) -> Result:
    """Copy a psycopg 3 `PGresult`, or a `CopiedResult`."""
    tag, fields = (result.command_status or b"").decode(), range(result.nfields)
    if not fields and result.status != _TUPLES_OK:
        return Result(None, [], tag)
    columns = [
        Column(
            result.fname(at).decode(encoding, "replace"),
            *(result.ftype(at), bool(result.fformat(at)), result.fsize(at), result.fmod(at)),
            *(result.ftable(at), result.ftablecol(at)),
        )
        for at in fields
    ]
    return Result(columns, read_rows(result), tag)


def read_rows(result: Any) -> list[list[Cell]]:
    value, fields = result.get_value, range(result.nfields)
    return [[value(row, at) for at in fields] for row in range(result.ntuples)]


class CopiedResult:
    """A copy of a result that its driver may free. It has the interface of psycopg's `PGresult`."""

    def __init__(self, libpq: Any, address: int) -> None:
        self._libpq, self._address = libpq, libpq.PQcopyResult(address, _COPY_COLUMNS_AND_ROWS)

    def __del__(self) -> None:
        self._libpq.PQclear(self._address)

    def __getattr__(self, name: str) -> Any:
        """Return `PQftype` and the like as methods, and `PQntuples` and the like as values."""
        symbol = {"status": "PQresultStatus", "command_status": "PQcmdStatus"}.get(name)
        function = functools.partial(getattr(self._libpq, symbol or f"PQ{name}"), self._address)
        return function if name.startswith("f") else function()

    def get_value(self, row: int, column: int) -> Cell:
        libpq, place = self._libpq, (self._address, row, column)
        if libpq.PQgetisnull(*place):
            return None
        return ctypes.string_at(libpq.PQgetvalue(*place), libpq.PQgetlength(*place))
