"""The details of one node, as JSON data for the page."""

import json
from contextlib import suppress
from typing import Any
from uuid import UUID

import playhead_semconv as semconv
from playhead.analysis import conversation
from playhead.dialects.fields import as_objects, at
from playhead.envelope import values
from playhead.envelope.node import Draws, Node
from playhead.recorder.spans.genai_content import content

_FACTS = {
    "Model": semconv.GEN_AI_REQUEST_MODEL,
    "Served by": semconv.GEN_AI_RESPONSE_MODEL,
    "Tokens in": semconv.GEN_AI_USAGE_INPUT_TOKENS,
    "Tokens out": semconv.GEN_AI_USAGE_OUTPUT_TOKENS,
    "Temperature": semconv.GEN_AI_REQUEST_TEMPERATURE,
    "Top p": semconv.GEN_AI_REQUEST_TOP_P,
    "Top k": semconv.GEN_AI_REQUEST_TOP_K,
    "Seed": semconv.GEN_AI_REQUEST_SEED,
    "HTTP": semconv.HTTP_RESPONSE_STATUS_CODE,
    "Database": semconv.DB_SYSTEM_NAME,
    "Data source": semconv.GEN_AI_DATA_SOURCE_ID,
    "Version": semconv.RETRIEVAL_VERSION,
}


def envelope(node: Node, foreign: bool) -> dict[str, Any]:
    """Return all that the page shows of a node. `foreign`: other instrumentation recorded it."""
    attributes, error = node.attributes, node.error_data
    searched = content(node) if node.kind == "retrieval" else {}
    return {
        "site": node.site,
        "state": node.state,
        "withheld": semconv.CONTENT_WITHHELD in attributes,
        "cut": node.cut,
        "facts": {name: attributes[key] for name, key in _FACTS.items() if key in attributes},
        "input": values.plain(node.input_data),
        "output": conversation.plain_output(node),
        "error": error and {key: error.get(key) for key in ("type", "message", "traceback")},
        "conversation": _conversation(node, foreign) if node.kind == "llm" else None,
        "chunks": searched.get(semconv.GEN_AI_RETRIEVAL_DOCUMENTS),
        "remarks": [
            {"kind": x.kind, "name": x.name, "value": values.plain(x.data), "site": x.site}
            for x in node.remarks
        ],
        "entropy": [
            {"source": each.source, "function": each.function, "values": _entropy_values(each)}
            for each in node.entropy
        ],
        "attributes": {
            name: _parsed(value)
            for name, value in sorted(values.plain(values.encode(dict(attributes))).items())
        },
    }


def _conversation(node: Node, foreign: bool) -> dict[str, Any] | None:
    prompt, answers = conversation.prompt(node), conversation.reply(node).messages
    asked, tools, system = prompt.messages, prompt.tool_definitions, prompt.system_instructions
    if foreign:
        given = values.plain(node.input_data)
        asked = as_objects(at(given, "messages")) or asked
        tools = as_objects(at(given, "tools")) or tools
        system = as_objects(at(given, "instructions")) or system
        answers = as_objects(at(values.plain(node.output_data), "messages")) or answers
    instructions = [{"role": "system", "parts": system}] if system else []
    if not (instructions or asked or answers):
        return None
    return {"asked": [*instructions, *asked], "answers": answers, "tools": tools}


def _entropy_values(draws: Draws) -> list[Any]:
    """Return recorded clock or random values for display, with UUIDs as text and not numbers."""
    if draws.source.startswith("uuid."):
        with suppress(LookupError, TypeError, ValueError):
            return [str(UUID(int=each[0])) for each in draws.values]
    return list(draws.values)


def _parsed(value: Any) -> Any:
    """Parse an attribute that is JSON text, which is how span attributes hold structured data."""
    if isinstance(value, str) and value.startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return value
