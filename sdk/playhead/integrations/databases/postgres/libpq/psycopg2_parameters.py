"""Takes a snapshot of a psycopg2 statement's parameters, which the program may change later."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from typing import Any

from playhead.integrations.databases.postgres.libpq.literals import read_literal
from playhead.integrations.databases.queries import IMMUTABLE

_PLACEHOLDER = re.compile(r"%%|%\(([^)]*)\)")


class _Literal:
    """A parameter that has been adapted, and takes its place so that it is not adapted twice."""

    def __init__(self, sql: bytes) -> None:
        self.sql = sql

    def __conform__(self, protocol: object) -> _Literal:
        return self

    def getquoted(self) -> bytes:
        return self.sql


def snapshot(
    mogrify: Callable[..., bytes], statement: str, given: Any, encoding: str
) -> tuple[Any, Callable[[], Any]]:
    """Return the parameters to execute the statement with, and a function to read their values."""

    def fixed(value: Any) -> Any:
        return value if type(value) in IMMUTABLE else _Literal(mogrify("%s", (value,)))

    def read(value: Any) -> Any:
        return read_literal(value.sql, encoding) if type(value) is _Literal else value

    if given is None or "%" not in statement:
        return given, list
    if "%(" in statement and (names := _names_in(statement)):
        named = {name: fixed(given[name]) for name in names}
        return named, lambda: {name: read(value) for name, value in named.items()}
    if len(given) == 0 or (type(given) is tuple and IMMUTABLE.issuperset(map(type, given))):
        return given, functools.partial(list, tuple(given))
    listed = [fixed(given[index]) for index in range(len(given))]
    return tuple(listed) if isinstance(given, tuple) else listed, lambda: list(map(read, listed))


@functools.lru_cache(maxsize=64)
def _names_in(statement: str) -> tuple[str, ...]:
    found = (each[1] for each in _PLACEHOLDER.finditer(statement))
    return tuple(dict.fromkeys(name for name in found if name is not None))
