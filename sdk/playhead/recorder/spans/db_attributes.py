"""Derives the attributes of OpenTelemetry's database conventions from a `db` node, on export."""

from __future__ import annotations

from typing import Any

import playhead_semconv as semconv
from playhead.dialects.fields import as_list, as_object
from playhead.envelope.node import Node
from playhead.envelope.statements import statement_of

NAMES = frozenset(
    {
        *(semconv.DB_QUERY_SUMMARY, semconv.DB_OPERATION_NAME, semconv.DB_COLLECTION_NAME),
        *(semconv.DB_QUERY_TEXT, semconv.DB_RESPONSE_RETURNED_ROWS),
    }
)


def derive(node: Node) -> dict[str, Any]:
    """Return them. A node that was stripped of its content gives only what its name says."""
    if node.kind != "db":
        return {}
    verb, _, table = node.name.partition(" ")
    output = as_object(node.output_data)
    derived: dict[str, Any] = {
        semconv.DB_QUERY_SUMMARY: node.name,
        semconv.DB_OPERATION_NAME: verb,
        semconv.DB_COLLECTION_NAME: table,
        semconv.DB_QUERY_TEXT: statement_of(node),
    }
    if output.get("columns"):
        derived[semconv.DB_RESPONSE_RETURNED_ROWS] = len(as_list(output.get("rows")))
    return {key: value for key, value in derived.items() if value != ""}
