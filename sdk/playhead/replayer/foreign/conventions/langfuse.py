"""Reads Langfuse's observations (its name for spans), as its SDK sends them or as downloaded."""

from __future__ import annotations

from typing import Any

import playhead_semconv as semconv
from playhead import dialects
from playhead.dialects import parts
from playhead.dialects.fields import as_object, as_objects, at, first
from playhead.envelope.node import Kind
from playhead.replayer.foreign.conventions import messages
from playhead.replayer.foreign.conventions.convention import Convention, SpanContent, first_value
from playhead.replayer.foreign.conventions.span import Span, non_empty

_PREFIX = "langfuse.observation."
_KINDS: dict[str, Kind] = {"agent": "agent", "tool": "tool", "retriever": "retrieval"}


def _read(span: Span) -> SpanContent:
    if span.has("openinference.", "traceloop.entity."):
        return SpanContent()  # Its input and output are then in that convention's shapes.
    stated = span.text(f"{_PREFIX}type").lower()
    given, output = span.json_or_text(f"{_PREFIX}input"), span.json_or_text(f"{_PREFIX}output")
    if stated in ("generation", "embedding"):
        return _model(span, "chat" if stated == "generation" else "embeddings", given, output)
    kind = _KINDS.get(stated)
    if kind == "retrieval" and isinstance(given, str):
        given = {"query": given}
    name = span.text(semconv.GEN_AI_TOOL_NAME) if kind == "tool" else ""
    return SpanContent(kind, name, first_value(given), first_value(messages.tool_result(output)))


def _model(span: Span, name: str, given: Any, output: Any) -> SpanContent:
    listed = first(at(given, "messages"), at(given, "input"), given)
    # LangChain's callback lists the tools among the messages.
    offered = [each for each in as_objects(listed) if at(each, "content", "function")]
    if offered:
        listed = [each for each in as_objects(listed) if each not in offered]
    prompts = (
        parts.plain_prompt(listed).messages if name == "embeddings" else messages.messages(listed)
    )
    model = span.text(semconv.GEN_AI_REQUEST_MODEL)
    parameters = messages.settings(span.json(f"{_PREFIX}model.parameters"))
    stated = non_empty(
        model=model,
        messages=prompts,
        parameters=parameters | messages.settings_in_attributes(span),
        tools=messages.tools(at(given, "tools") or [each["content"] for each in offered]),
    )
    outputs = as_objects([output]) + as_objects(output)
    is_message = any(each.keys() & {"role", "parts"} for each in outputs)
    is_item = any(each.get("type") == "function_call" for each in outputs)
    if is_item or at(output, "choices") or at(output, "candidates"):
        output = dialects.guess_reply(output)
    elif not is_message:
        output = span.get(f"{_PREFIX}output")
    usage = as_object(span.json(f"{_PREFIX}usage_details"))
    metadata = {
        semconv.GEN_AI_RESPONSE_MODEL: span.text(f"{_PREFIX}model.name"),
        semconv.GEN_AI_USAGE_INPUT_TOKENS: usage.get("input"),
        semconv.GEN_AI_USAGE_OUTPUT_TOKENS: usage.get("output"),
    }
    replies = messages.answers(output) if name == "chat" else []
    return SpanContent("llm", name, stated, non_empty(messages=replies), metadata)


CONVENTION = Convention(
    name="Langfuse",
    recognises=lambda span: span.has(_PREFIX),
    read=_read,
    capture=(
        "A Langfuse download omits inputs and outputs from 350 observations up: fetch the trace "
        "through its API. Otherwise set LANGFUSE_OBSERVE_DECORATOR_IO_CAPTURE_ENABLED=true"
    ),
    implied=messages.DEFAULTS,
)
