"""What a model, a tool or a search was given and gave, under the GenAI conventions' names."""

from __future__ import annotations

from typing import Any

import playhead_semconv as semconv
from playhead import dialects
from playhead.boundary.http import header
from playhead.envelope import values
from playhead.envelope.node import Node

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


def content(node: Node) -> dict[str, Any]:
    derived: dict[str, Any] = {}
    if node.kind == "tool":
        derived[semconv.GEN_AI_TOOL_CALL_ARGUMENTS] = values.plain(node.input_data)
        derived[semconv.GEN_AI_TOOL_CALL_RESULT] = values.plain(node.output_data)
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
