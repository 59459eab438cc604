"""Builds the answer to a database query from the short forms that `override=` takes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import playhead_semconv as semconv
from playhead.dialects.fields import as_object
from playhead.envelope.node import Node
from playhead.envelope.statements import statement_of
from playhead.envelope.values.columns import row_keys
from playhead.recorder.capture.input import CapturedCall
from playhead.replayer.options import InvalidOptionError

_FORMS = "Give a list of rows, each a dict or a list, or the number of rows that it changed."
_REPLACED = ("rows", "count", "more")


def result(value: Any, call: CapturedCall, example: Node | None) -> dict[str, Any]:
    """Return `value` in a query's stored form. `example` is a recorded query of the same name."""
    if call.attributes.get(semconv.DB_SYSTEM_NAME) in ("redis", "rq", "celery"):
        return value if isinstance(value, dict) and list(value) == ["reply"] else {"reply": value}
    is_same = example is not None and statement_of(example) == call.data.get("statement")
    recorded = as_object(example.output) if example and is_same else {}
    given = _as_stored(value)
    kept = {key: part for key, part in recorded.items() if key not in _REPLACED} | given
    if "rows" not in given:
        return {"rows": []} | kept
    keys = _keys(kept.get("columns"))
    rows = [_row(row, keys) for row in given["rows"]]
    return {"count": len(rows)} | kept | {"rows": rows}


def _as_stored(value: Any) -> dict[str, Any]:
    if type(value) is int:
        return {"count": value}
    if isinstance(value, list | tuple):
        return {"rows": value}
    if not isinstance(value, Mapping):
        raise InvalidOptionError(_FORMS)
    return dict(value) if isinstance(value.get("rows"), list) else {"rows": [value]}


def _keys(columns: Any) -> list[str]:
    return row_keys([each if isinstance(each, str) else each[0] for each in columns or ()])


def _row(row: Any, keys: list[str]) -> dict[str, Any]:
    """Return a row by column name. `keys` is empty if the query's columns are not known."""
    if isinstance(row, Mapping):
        if keys and (unknown := [name for name in row if name not in keys]):
            raise InvalidOptionError(f"It has no column {unknown[0]!r}, only {', '.join(keys)}.")
        return dict(row)
    if not isinstance(row, list | tuple):
        raise InvalidOptionError(_FORMS)
    if keys and len(row) != len(keys):
        raise InvalidOptionError(f"A row needs one value for each of {', '.join(keys)}.")
    return dict(zip(keys or (f"column{n + 1}" for n in range(len(row))), row, strict=True))
