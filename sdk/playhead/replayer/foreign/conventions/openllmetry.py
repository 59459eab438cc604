"""OpenLLMetry: the indexed attributes of its older versions, and its tasks, tools and workflows.

Its newer model spans follow the GenAI conventions.
"""

from __future__ import annotations

from typing import Any

import playhead_semconv as semconv
from playhead.dialects import parts
from playhead.dialects.fields import Object, as_object, at
from playhead.envelope.node import Kind
from playhead.replayer.foreign.conventions import messages
from playhead.replayer.foreign.conventions.convention import (
    PENALTIES,
    SAMPLING,
    Convention,
    Reading,
    kept,
    value,
)
from playhead.replayer.foreign.conventions.openinference import literal
from playhead.replayer.foreign.conventions.span import Span, numbered

_SIGNS = (
    "traceloop.",
    "llm.request.",
    "gen_ai.is_streaming",
    "gen_ai.prompt.0",
    "gen_ai.usage.total_tokens",
    "llm.usage.total_tokens",
)
_KINDS: dict[str, Kind] = {"workflow": "agent", "agent": "agent", "task": "step", "tool": "tool"}
_REQUESTS = {"chat": "chat", "completion": "chat", "embedding": "embeddings"}


def _read(span: Span) -> Reading:
    name = _REQUESTS.get(span.text("llm.request.type"))
    if name or span.has("gen_ai.prompt.0"):
        return _model(span, name or "")
    kind = _KINDS.get(span.text("traceloop.span.kind"))
    if kind is None or (span.has(semconv.GEN_AI_REQUEST_MODEL) and kind == "step"):
        return Reading()
    name = span.text("traceloop.entity.name")
    given, got = span.json("traceloop.entity.input"), span.json("traceloop.entity.output")
    if span.text(semconv.GEN_AI_OPERATION_NAME) == "vector_db_retrieve":
        found = None if got is None else messages.documents(got)
        return Reading(
            "retrieval", name, value(kept(query=at(given, "query")) or None), value(found)
        )
    if kind == "tool":
        result = value(messages.tool_result(_result(got)))
        if span.get("traceloop.entity.output") == "null":
            result = {"value": None}
        return Reading(kind, name, value(_arguments(given)), result)
    return Reading(kind, name, value(given), value(got))


def _arguments(given: Any) -> Any:
    if "input_str" in as_object(given):  # From LangChain's callback.
        return given.get("inputs") or literal(given["input_str"])
    return given


def _result(got: Any) -> Any:
    return got["output"] if as_object(got).keys() == {"output", "kwargs"} else got


def _model(span: Span, name: str) -> Reading:
    given = kept(
        messages=messages.messages([_message(m) for m in _with_content(span, "gen_ai.prompt")]),
        tools=messages.tools(numbered(span.tree("llm.request.functions"))),
    )
    said = [_message(each) for each in _with_content(span, "gen_ai.completion")]
    metadata = {semconv.GEN_AI_REQUEST_MODEL: span.get("llm.request.model")}
    return Reading("llm", name, given, kept(messages=messages.answers(said)), metadata)


def _with_content(span: Span, prefix: str) -> list[Object]:
    found = numbered(span.tree(prefix))
    return found if any(each.keys() & {"content", "tool_calls", "user"} for each in found) else []


def _message(flat: Object) -> Object:
    content = flat.get("content", flat.get("user"))
    calls = numbered(flat.get("tool_calls"))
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
    always_keeps={
        "opentelemetry.instrumentation.openai": (*SAMPLING, *PENALTIES, "tools"),
        "opentelemetry.instrumentation.anthropic": (*SAMPLING, "tools"),
    },
)
