"""Reads Pydantic AI's own span attributes: its additions to the GenAI conventions, and old ones."""

from __future__ import annotations

import playhead_semconv as semconv
from playhead.dialects.fields import as_objects
from playhead.replayer.foreign.conventions import messages, otel_genai
from playhead.replayer.foreign.conventions.convention import Convention, SpanContent, first_value
from playhead.replayer.foreign.conventions.span import Span, non_empty


def _read(span: Span) -> SpanContent:
    if span.has("final_result", "agent_name") and not span.has(semconv.GEN_AI_REQUEST_MODEL):
        history = messages.messages(span.json("pydantic_ai.all_messages"))
        asked = [part for each in history if each["role"] == "user" for part in each["parts"]]
        prompt = non_empty(prompt=asked[-1].get("content")) if asked else None
        name = span.text(semconv.GEN_AI_AGENT_NAME, "agent_name")
        result = span.json_or_text("final_result")
        return SpanContent("agent", name, first_value(prompt), first_value(result))
    if span.has("tool_arguments", "tool_response"):
        given = first_value(span.json_or_text("tool_arguments"))
        output = first_value(span.json_or_text("tool_response"))
        return SpanContent("tool", span.text(semconv.GEN_AI_TOOL_NAME), given, output)
    asked_in_events, answered = otel_genai.from_events(as_objects(span.json("events")))
    return SpanContent(
        input=non_empty(messages=messages.messages(asked_in_events)),
        output=non_empty(messages=messages.answers(answered)),
    )


CONVENTION = Convention(
    name="Pydantic AI",
    recognises=lambda span: span.scope == "pydantic-ai" or span.has("model_request_parameters"),
    read=_read,
    capture="Pass InstrumentationSettings(include_content=True)",
    always_recorded={"pydantic-ai": (*messages.SAMPLING, "seed")},
)
