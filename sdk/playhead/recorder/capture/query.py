"""Captures a database query and its result."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import playhead_semconv as semconv
from playhead.boundary.database import MAX_RESULT_BYTES, Query, QueryResult
from playhead.envelope import values
from playhead.envelope.node import State
from playhead.envelope.statements import OMITTED, summary_of, without_generated_names
from playhead.envelope.values import Json
from playhead.recorder.capture.output import Output
from playhead_exporter.redact import Redactor


def capture_query(query: Query, redactor: Redactor) -> tuple[str, Json, dict[str, Any]]:
    """Return the name, the redacted input and the attributes of a query's node."""
    statement = without_generated_names(query.statement)
    given = {"statement": statement, "parameters": query.read_parameters()}
    data = redactor.data(values.encode(given))
    name = redactor.text(summary_of(statement))
    return name, data, {semconv.DB_SYSTEM_NAME: query.system}


class QueryCollector:
    """Collects a `QueryResult`. If it is too large to store, `on_too_large` is told so."""

    unread = streaming = False

    def __init__(self, on_too_large: Callable[[str], None]) -> None:
        self._on_too_large = on_too_large

    def add(self, chunk: Any) -> None:
        raise TypeError("a query has no chunks")

    def output(self, state: State, result: object, redactor: Redactor) -> Output:
        if not isinstance(result, QueryResult):
            return Output()
        if result.size > MAX_RESULT_BYTES:
            self._on_too_large(f"a query whose result is over {MAX_RESULT_BYTES >> 20} MB")
            return Output({OMITTED: True}, partial=True)
        return Output(values.set_incidentals_aside(redactor.data(values.encode(result.read()))))
