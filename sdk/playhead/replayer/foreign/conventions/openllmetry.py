"""Reads OpenLLMetry's tasks, tools and workflows, and the model spans of its older versions.

Its newer model spans follow the GenAI conventions.
"""

from __future__ import annotations

from typing import Any

import playhead_semconv as semconv
from playhead.dialects import parts
from playhead.dialects.fields import Object, as_object, at
from playhead.envelope.node import Kind
from playhead.replayer.foreign.conventions import messages
from playhead.replayer.foreign.conventions.convention import Convention, SpanContent, first_value
from playhead.replayer.foreign.conventions.span import Span, list_items, non_empty

_TOTALS = ("gen_ai.usage.total_tokens", "llm.usage.total_tokens")
_SIGNS = ("traceloop.", "llm.request.", "gen_ai.is_streaming", "gen_ai.prompt.0", *_TOTALS)
_KINDS: dict[str, Kind] = {"workflow": "agent", "agent": "agent", "task": "step", "tool": "tool"}
_REQUESTS = {"chat": "chat", "completion": "chat", "embedding": "embeddings"}


def _read(span: Span) -> SpanContent:
    name = _REQUESTS.get(span.text("llm.request.type"))
    if name or span.has("gen_ai.prompt.0"):
        return _model(span, name or "")
    kind = _KINDS.get(span.text("traceloop.span.kind"))
    if kind is None or (span.has(semconv.GEN_AI_REQUEST_MODEL) and kind == "step"):
        return SpanContent()
    name = span.text("traceloop.entity.name")
    given, output = span.json("traceloop.entity.input"), span.json("traceloop.entity.output")
    if span.text(semconv.GEN_AI_OPERATION_NAME) == "vector_db_retrieve":
        found = None if output is None else messages.documents(output)
        query = non_empty(query=at(given, "query"))
        return SpanContent("retrieval", name, first_value(query or None), first_value(found))
    if kind == "tool":
        result = first_value(messages.tool_result(_result(output)))
        if span.get("traceloop.entity.output") == "null":
            result = {"value": None}
        return SpanContent(kind, name, first_value(_arguments(given)), result)
    return SpanContent(kind, name, first_value(given), first_value(output))


def _arguments(given: Any) -> Any:
    if "input_str" in as_object(given):  # From LangChain's callback.
        return given.get("inputs") or messages.tool_arguments(given["input_str"])
    return given


def _result(output: Any) -> Any:
    return output["output"] if as_object(output).keys() == {"output", "kwargs"} else output


def _model(span: Span, name: str) -> SpanContent:
    given = non_empty(
        messages=messages.messages([_message(m) for m in _with_content(span, "gen_ai.prompt")]),
        tools=messages.tools(list_items(span.tree("llm.request.functions"))),
    )
    replies = [_message(each) for each in _with_content(span, "gen_ai.completion")]
    metadata = {semconv.GEN_AI_REQUEST_MODEL: span.get("llm.request.model")}
    return SpanContent("llm", name, given, non_empty(messages=messages.answers(replies)), metadata)


def _with_content(span: Span, prefix: str) -> list[Object]:
    found = list_items(span.tree(prefix))
    return found if any(each.keys() & {"content", "tool_calls", "user"} for each in found) else []


def _message(flat: Object) -> Object:
    content = flat.get("content", flat.get("user"))
    calls = list_items(flat.get("tool_calls"))
    if flat.get("role") == "thinking":
        return {"role": "assistant", "parts": parts.reasoning(content)}
    if calls and content in ("null", "None"):
        content = None
    return {**flat, "content": messages.blocks_or_text(content), "tool_calls": calls}


CONVENTION = Convention(
    name="OpenLLMetry",
    recognises=lambda span: span.has(*_SIGNS),
    read=_read,
    capture="Set TRACELOOP_TRACE_CONTENT=true",
    always_recorded={
        "opentelemetry.instrumentation.openai": (*messages.SAMPLING, *messages.PENALTIES, "tools"),
        "opentelemetry.instrumentation.anthropic": (*messages.SAMPLING, "tools"),
    },
)
