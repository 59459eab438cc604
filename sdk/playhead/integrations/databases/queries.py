"""What the hooks on all drivers share: how a query becomes a call, and the form of its rows."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

from playhead.boundary.database import MAX_RESULT_BYTES, Query
from playhead.boundary.scope import Call
from playhead.envelope.statements import OMITTED
from playhead.envelope.values.columns import row_keys

IMMUTABLE = frozenset(
    {type(None), bool, int, float, str, bytes, Decimal, UUID, date, time, datetime, timedelta}
)
"""The types of parameter that need no copy, although they may be read much later."""


def call_for(query: Query) -> Call:
    """Describe a query to the boundary. End its node with a `QueryResult`, or with the error."""
    return Call("db", query.system, query, rebuild=require_whole)


def require_whole(stored: Any) -> Any:
    """Return a stored result, or raise if it was too large to store."""
    if isinstance(stored, dict) and OMITTED in stored:
        raise ValueError(f"The result was over {MAX_RESULT_BYTES >> 20} MB, and was not stored.")
    return stored


def as_stored(columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> list[dict[str, Any]]:
    """Return rows as they are stored: by column name, so that redaction can go by the name."""
    keys = row_keys(columns)
    return [dict(zip(keys, row, strict=True)) for row in rows]


def from_stored(columns: Sequence[str], rows: Iterable[dict[str, Any]]) -> list[tuple[Any, ...]]:
    """Undo `as_stored`. A column that a row lacks, as in an override, is NULL."""
    keys = row_keys(columns)
    return [tuple(row.get(key) for key in keys) for row in rows]
