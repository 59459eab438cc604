"""Copies a statement's parameters, so that later changes to them do not reach its node."""

from __future__ import annotations

import contextlib
import copy
import uuid
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import asyncpg

from playhead.boundary.scope import Scope, inside
from playhead.integrations.databases.queries import IMMUTABLE


def snapshot(value: Any) -> Any:
    """Return a copy of a value, with lists for tuples and plain data for the driver's own types."""
    if type(value) in IMMUTABLE:
        return value
    with contextlib.suppress(Exception):  # The driver will say what is wrong with it.
        return _copy(value)
    return value


def _copy(value: Any) -> Any:
    if isinstance(value, list | tuple | asyncpg.Record):
        is_flat = IMMUTABLE.issuperset(map(type, value))
        return list(value) if is_flat else [snapshot(each) for each in value]
    if isinstance(value, Mapping):
        return {key: snapshot(each) for key, each in value.items()}
    if isinstance(value, uuid.UUID):
        return uuid.UUID(int=value.int)
    if isinstance(value, bytearray | memoryview):
        return bytes(value)
    if isinstance(value, asyncpg.Range):
        bounds = f"{'(['[value.lower_inc]}{')]'[value.upper_inc]}"
        return "empty" if value.isempty else snapshot([value.lower, value.upper, bounds])
    if isinstance(value, asyncpg.BitString):
        return value.as_string()
    if type(value).__module__.startswith("pgvector."):
        return value.to_text()
    return value if type(value).__module__ == "datetime" else copy.deepcopy(value)


class LazyRows:
    """The rows of an `executemany` that come from an iterator. It copies each as it is read.

    The iterator's code runs in `scope`, so that its own calls and clock reads are recorded.
    """

    def __init__(self, rows: Iterable[Any], scope: Scope) -> None:
        self._rows, self._scope = iter(rows), scope
        self._copies: list[Any] = []
        self._is_exhausted = False

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        try:
            with inside(self._scope):
                row = next(self._rows)
        except StopIteration:
            self._is_exhausted = True
            raise
        self._copies.append(snapshot(row))
        return row

    def copies(self) -> list[Any] | None:
        """Return all the rows, or None if the driver has not read to their end."""
        return self._copies if self._is_exhausted else None
