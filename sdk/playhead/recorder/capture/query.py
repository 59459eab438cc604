"""Captures a database query and its result."""

from __future__ import annotations

import re
from base64 import b64decode
from collections.abc import Callable
from typing import Any

import playhead_semconv as semconv
from playhead.boundary.database import MAX_RESULT_BYTES, Query, QueryResult
from playhead.envelope import values
from playhead.envelope.node import State
from playhead.envelope.statements import OMITTED, summary_of, without_generated_names
from playhead.envelope.values import Json
from playhead.envelope.values.form import TYPE
from playhead.recorder.capture.bound_values import bound_values
from playhead.recorder.capture.output import Output
from playhead.recorder.redaction import WITHHELD
from playhead_exporter.redact import Redactor
from playhead_exporter.redact.edits import Edit, apply_edits
from playhead_exporter.redact.secrets.inbound import secrecy_of_column
from playhead_exporter.redact.secrets.placeholders import shaped_marker

_CREDENTIAL_TABLE = re.compile(r"(?i) .*(?:token|(?:api|access)_?key)s?\Z")
_KEY = re.compile(r"(?i)(?:\A|(?:token|key)s?_(?:\d+_)?)key[\d#]*\Z")


def capture_query(query: Query, redactor: Redactor) -> tuple[str, Json, dict[str, Any]]:
    """Return the name, the redacted input and the attributes of a query's node."""
    statement = without_generated_names(query.statement)
    parameters = values.encode(query.read_parameters())
    data = redact_query(query.system, statement, parameters, redactor)
    name = redactor.text(summary_of(statement))
    return name, data, {semconv.DB_SYSTEM_NAME: query.system}


def redact_query(system: str, statement: str, parameters: Json, redactor: Redactor) -> Json:
    """Return a query's input. Each value is redacted as it would be in the column it goes to."""
    redactor = redactor.inbound
    found = [] if system == "redis" else bound_values(statement, system)
    is_key_secret = _holds_credentials(summary_of(statement))
    bound = [
        each._replace(column="api_key") if is_key_secret and _KEY.search(each.column) else each
        for each in found
        if each.column
    ]
    strings = [each for each in bound if each.key is None]
    cleaned = _under([(x.column, statement[x.start : x.end]) for x in strings], redactor)
    edits = [Edit(x.start, x.end, str(text)) for x, text in zip(strings, cleaned, strict=True)]
    statement = apply_edits(statement, edits)
    columns = {each.key: each.column for each in bound if each.key is not None}
    if columns and _has_many_rows(parameters, {each.key for each in found} - {None}):
        parameters = [_redact_row(row, columns, redactor) for row in parameters]
    elif columns:
        parameters = _redact_row(parameters, columns, redactor)
    return redactor.data({"statement": values.encode(statement), "parameters": parameters})


def _has_many_rows(parameters: Json, keys: set[Any]) -> bool:
    """Whether these are the parameters of an `executemany`: a list of values for each row."""
    rows = map(_members, parameters) if type(parameters) is list and parameters else [None]
    return all(row is not None and keys <= row.keys() for row in rows)


def _members(row: Json) -> dict[Any, Json] | None:
    """Return encoded parameters by position or name. None if `row` is a single value."""
    if isinstance(row, dict) and TYPE in row:
        row = row.get("items") if row[TYPE] == "tuple" else None
    return dict(enumerate(row)) if isinstance(row, list) else row if isinstance(row, dict) else None


def _redact_row(row: Json, columns: dict[Any, str], redactor: Redactor) -> Json:
    if (members := _members(row)) is None:
        return row
    keys = [key for key in members if key in columns]
    cleaned = _under([(columns[key], members[key]) for key in keys], redactor)
    members = members | dict(zip(keys, cleaned, strict=True))
    if isinstance(row, list):
        return list(members.values())
    return {**row, "items": list(members.values())} if TYPE in row else members


def _under(named: list[tuple[str, Json]], redactor: Redactor) -> list[Json]:
    """Redact each value under its column's name."""
    cells = redactor.data([{column: _without_bytes(column, value)} for column, value in named])
    if cells == WITHHELD:
        return [WITHHELD] * len(named)
    return [value for cell in cells for value in cell.values()]


def redact_result(result: Json, redactor: Redactor, summary: str = "") -> Json:
    """Redact a query's encoded result. `summary` is the name of its node."""
    rows = result.get("rows") if isinstance(result, dict) else None
    if rows and isinstance(rows, list) and all(isinstance(row, dict) for row in rows):
        names = {name: name for name in rows[0] if secrecy_of_column(name)}
        if _holds_credentials(summary):
            names |= {name: "api_key" for name in rows[0] if _KEY.search(name)}
        if names:
            cells = [(names[name], row.get(name)) for row in rows for name in names]
            cleaned = iter(_under(cells, redactor.inbound))
            result = {**result, "rows": [row | {x: next(cleaned) for x in names} for row in rows]}
    return redactor.inbound.data(result)


def _holds_credentials(summary: str) -> bool:
    """Whether a statement's table is like `api_keys` or `tokens`, where `key` is a secret."""
    return _CREDENTIAL_TABLE.search(summary) is not None


def _without_bytes(column: str, value: Json) -> Json:
    """Replace a binary credential, such as a hash or a salt, which no rule for text would find."""
    if isinstance(value, dict) and value.keys() == {TYPE, "base64"} and secrecy_of_column(column):
        return {
            TYPE: value[TYPE],
            "text": shaped_marker(b64decode(value["base64"]).decode("latin-1")),
        }
    return value


class QueryCollector:
    """Collects a `QueryResult`. If it is too large to store, `on_too_large` is told so."""

    unread = streaming = False

    def __init__(self, on_too_large: Callable[[str], None]) -> None:
        self._on_too_large = on_too_large
        self.summary = ""
        """The node's name, which is known once its input has been captured."""

    def add(self, chunk: Any) -> None:
        raise TypeError("a query has no chunks")

    def output(self, state: State, result: object, redactor: Redactor) -> Output:
        if not isinstance(result, QueryResult):
            return Output()
        if result.size > MAX_RESULT_BYTES:
            self._on_too_large(f"a query whose result is over {MAX_RESULT_BYTES >> 20} MB")
            return Output({OMITTED: True}, partial=True)
        return Output(
            values.set_incidentals_aside(
                redact_result(values.encode(result.read()), redactor, self.summary)
            )
        )
