"""What a model, a tool or a search was given and gave, under the GenAI conventions' names."""

from __future__ import annotations

from typing import Any

import playhead_semconv as semconv
from playhead import dialects
from playhead.boundary.http import header
from playhead.dialects.fields import as_object
from playhead.envelope import values
from playhead.envelope.node import Node
from playhead.record.chunks import chunks_in

NAMES = frozenset(
    {
        semconv.GEN_AI_INPUT_MESSAGES,
        semconv.GEN_AI_OUTPUT_MESSAGES,
        semconv.GEN_AI_SYSTEM_INSTRUCTIONS,
        semconv.GEN_AI_TOOL_DEFINITIONS,
        semconv.GEN_AI_TOOL_CALL_ARGUMENTS,
        semconv.GEN_AI_TOOL_CALL_RESULT,
        semconv.GEN_AI_RETRIEVAL_QUERY_TEXT,
        semconv.GEN_AI_RETRIEVAL_DOCUMENTS,
    }
)
_QUERIES = ("query", "query_str", "question", "q", "text", "input", "queries")


def content(node: Node) -> dict[str, Any]:
    derived: dict[str, Any] = {}
    if node.kind == "tool":
        derived[semconv.GEN_AI_TOOL_CALL_ARGUMENTS] = values.plain(node.arguments_data)
        derived[semconv.GEN_AI_TOOL_CALL_RESULT] = values.plain(node.output_data)
    elif node.kind == "retrieval":
        derived[semconv.GEN_AI_RETRIEVAL_QUERY_TEXT] = _query(values.plain(node.arguments_data))
        derived[semconv.GEN_AI_RETRIEVAL_DOCUMENTS] = _documents(values.plain(node.output_data))
    elif (dialect := dialects.by_name(node.attributes.get(semconv.DIALECT, ""))) is not None:
        prompt = dialects.read_prompt(dialect, values.plain(node.input_data.get("body")))
        derived[semconv.GEN_AI_INPUT_MESSAGES] = prompt.messages or None
        derived[semconv.GEN_AI_SYSTEM_INSTRUCTIONS] = prompt.system_instructions or None
        derived[semconv.GEN_AI_TOOL_DEFINITIONS] = prompt.tool_definitions or None
        if node.output_data is not None:
            head = values.loads(node.attributes.get(semconv.HTTP_RESPONSE_HEAD, "{}"))
            content_type = header(head.get("headers", ()), "content-type")
            reply = dialects.read_reply(
                dialect, node.output_data["status"], content_type, node.body
            )
            derived[semconv.GEN_AI_OUTPUT_MESSAGES] = reply.messages or None
    return {key: data for key, data in derived.items() if data is not None}


def content_attributes(node: Node) -> dict[str, str]:
    """As strings, since some backends discard a span with a structured attribute."""
    return {
        key: data
        if key == semconv.GEN_AI_RETRIEVAL_QUERY_TEXT
        else values.dumps(values.plain(values.encode(data)))
        for key, data in content(node).items()
    }


def _query(arguments: Any) -> str | None:
    """The argument that is named like a query, else the only text among them."""
    given = as_object(arguments)
    for name in _QUERIES:
        if texts := [each for each in _listed(given.get(name)) if isinstance(each, str)]:
            return "\n".join(texts)
    texts = [value for value in given.values() if isinstance(value, str)]
    return texts[0] if len(texts) == 1 else None


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _documents(output: Any) -> list[dict[str, Any]] | None:
    if output is None:
        return None
    found = (
        {"id": each.id, "score": each.score, "content": each.text} for each in chunks_in(output)
    )
    return [{name: value for name, value in each.items() if value is not None} for each in found]
