"""Reads OpenTelemetry's GenAI conventions, with content in attributes or in older span events."""

from __future__ import annotations

import playhead_semconv as semconv
from playhead.dialects.fields import Object, as_object, as_text
from playhead.envelope.node import Kind
from playhead.replayer.foreign import call_ids
from playhead.replayer.foreign.conventions import messages
from playhead.replayer.foreign.conventions.convention import Convention, SpanContent, first_value
from playhead.replayer.foreign.conventions.span import Span, non_empty, parse_if_json, to_json

_KINDS: dict[str, Kind] = {
    "chat": "llm",
    "text_completion": "llm",
    "generate_content": "llm",
    "embeddings": "llm",
    "execute_tool": "tool",
    "retrieval": "retrieval",
    "invoke_agent": "agent",
    "invoke_workflow": "agent",
}
_NAME_KEYS = {
    "tool": (semconv.GEN_AI_TOOL_NAME,),
    "agent": (semconv.GEN_AI_AGENT_NAME, "gen_ai.workflow.name"),
    "retrieval": (semconv.GEN_AI_DATA_SOURCE_ID,),
}
_KEPT_FOR_OPENAI = (*messages.PENALTIES, "seed", "max_tokens", "stop", "tools")
_MESSAGE_EVENTS = {
    f"gen_ai.{role}.message": role for role in ("system", "user", "assistant", "tool")
}


def _read(span: Span) -> SpanContent:
    operation = span.text(semconv.GEN_AI_OPERATION_NAME)
    if not operation and span.text(semconv.GEN_AI_REQUEST_MODEL):
        operation = "chat"
    kind = _KINDS.get(operation)
    if kind == "llm":
        return _model(span, "embeddings" if operation == "embeddings" else "chat")
    if kind is None:
        return SpanContent()
    name = span.text(*_NAME_KEYS[kind]) or span.name.removeprefix(f"{operation} ")
    if kind == "retrieval":
        query = non_empty(query=span.text(semconv.GEN_AI_RETRIEVAL_QUERY_TEXT))
        found = span.json(semconv.GEN_AI_RETRIEVAL_DOCUMENTS)
        return SpanContent(kind, name, first_value(query or None), first_value(found))
    if kind == "tool":
        sides = semconv.GEN_AI_TOOL_CALL_ARGUMENTS, semconv.GEN_AI_TOOL_CALL_RESULT
    else:
        sides = semconv.GEN_AI_INPUT_MESSAGES, semconv.GEN_AI_OUTPUT_MESSAGES
    return SpanContent(kind, name, *(first_value(span.json_or_text(side)) for side in sides))


def _model(span: Span, name: str) -> SpanContent:
    # The content may be on one event, under the same names.
    for event in span.events:
        if event.name == "gen_ai.client.inference.operation.details":
            merged = {**event.attributes, **span.attributes}
            span = Span(span.name, span.scope, merged, span.events, span.cut)
    events = [{**to_json(event.attributes), "event.name": event.name} for event in span.events]
    prompts, answered = from_events(events)
    history = messages.messages(span.json(semconv.GEN_AI_INPUT_MESSAGES) or prompts)
    given = non_empty(
        model=span.text(semconv.GEN_AI_REQUEST_MODEL),
        instructions=messages.instructions(span.json_or_text(semconv.GEN_AI_SYSTEM_INSTRUCTIONS)),
        messages=call_ids.fill_in_call_ids(history),
        tools=messages.tools(span.json(semconv.GEN_AI_TOOL_DEFINITIONS)),
        parameters=messages.settings_in_attributes(span),
    )
    reasons = span.get(semconv.GEN_AI_RESPONSE_FINISH_REASONS)
    replies = messages.answers(span.json(semconv.GEN_AI_OUTPUT_MESSAGES) or answered, reasons)
    older = {
        semconv.GEN_AI_USAGE_INPUT_TOKENS: span.get("gen_ai.usage.prompt_tokens"),
        semconv.GEN_AI_USAGE_OUTPUT_TOKENS: span.get("gen_ai.usage.completion_tokens"),
        semconv.OPENAI_RESPONSE_SYSTEM_FINGERPRINT: span.get(
            "gen_ai.openai.response.system_fingerprint"
        ),
    }
    return SpanContent("llm", name, given, non_empty(messages=replies), older)


def from_events(events: list[Object]) -> tuple[list[object], list[object]]:
    """Return the input messages and the output messages that are recorded in span events."""
    prompts: list[object] = []
    answered: list[object] = []
    for event in events:
        name = as_text(event.get("event.name"))
        content = event.get("gen_ai.event.content") or event.get("body")
        body = as_object(parse_if_json(content)) or event
        if name in _MESSAGE_EVENTS:
            prompts += _event_message(body, _MESSAGE_EVENTS[name])
        elif name == "gen_ai.choice":
            inner = parse_if_json(body.get("message")) or body
            replies = inner if isinstance(inner, dict) else {"content": inner}
            reason = {"finish_reason": body.get("finish_reason")}
            answered += [each | reason for each in _event_message(replies, "assistant")]
        for side, found in (("prompt", prompts), ("completion", answered)):
            if name == f"gen_ai.content.{side}":
                whole = parse_if_json(event.get(f"gen_ai.{side}"))
                found += whole if isinstance(whole, list) else [whole]
    return prompts, answered


def _event_message(body: Object, role: str) -> list[Object]:
    content, calls = body.get("content"), parse_if_json(body.get("tool_calls"))
    if content is None and not calls:
        return []
    message = {"role": body.get("role") or role, "tool_call_id": body.get("id")}
    return [{**message, "content": messages.blocks_or_text(content), "tool_calls": calls}]


CONVENTION = Convention(
    name="OpenTelemetry GenAI",
    recognises=lambda span: span.has("gen_ai."),
    read=_read,
    capture=(
        "Set OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=SPAN_ONLY (older instrumentation "
        "also needs OTEL_SEMCONV_STABILITY_OPT_IN=gen_ai_latest_experimental)"
    ),
    always_recorded={
        "opentelemetry.instrumentation.": messages.SAMPLING,
        "opentelemetry.instrumentation.genai.openai": _KEPT_FOR_OPENAI,
    },
)
