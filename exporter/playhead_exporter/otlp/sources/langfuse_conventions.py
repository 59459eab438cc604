"""Translates a Langfuse observation back into the attributes of its original instrumentation.

Langfuse moves content out of a span's attributes, and its own SDK sends none of the usual ones.
"""

from typing import Any

import playhead_semconv as semconv
from playhead_exporter.otlp.sources import fields, retyping
from playhead_exporter.otlp.sources.fields import Object, get, string
from playhead_exporter.otlp.sources.retyping import as_text, parsed

_OPERATIONS = {
    "GENERATION": "chat",
    "EMBEDDING": "embeddings",
    "TOOL": "execute_tool",
    "RETRIEVER": "retrieval",
    "AGENT": "invoke_agent",
}
_CONTENT = {
    "execute_tool": (semconv.GEN_AI_TOOL_CALL_ARGUMENTS, semconv.GEN_AI_TOOL_CALL_RESULT),
    "retrieval": ("gen_ai.retrieval.query.text", "gen_ai.retrieval.documents"),
}
_PARAMETERS = ("temperature", "top_p", "top_k", "max_tokens", "seed")
_PENALTIES = ("frequency_penalty", "presence_penalty")
_OPENINFERENCE = "openinference.span.kind"


def attributes(observation: Object, sent: Object) -> Object:
    """Rebuild the attributes that are missing from `sent`, the originals that Langfuse kept."""
    if _OPENINFERENCE in sent:
        return content(observation, sent)
    parameters = _object(get(observation, "modelParameters"))
    usage = _object(get(observation, "usageDetails")) or _object(observation.get("usage"))
    operation = _operation(observation, sent)
    values = {
        semconv.GEN_AI_OPERATION_NAME: operation,
        semconv.GEN_AI_TOOL_NAME: observation.get("name") if operation == "execute_tool" else None,
        semconv.GEN_AI_REQUEST_MODEL: observation.get("model"),
        semconv.GEN_AI_USAGE_INPUT_TOKENS: usage.get("input") or None,
        semconv.GEN_AI_USAGE_OUTPUT_TOKENS: usage.get("output") or None,
    }
    for name in _PARAMETERS + _PENALTIES:
        # Langfuse's OpenAI wrapper writes an infinite max_tokens where the call set none.
        if parameters.get(name) not in ("inf", "Infinity", float("inf")):
            values[f"gen_ai.request.{name}"] = parameters.get(name)
    known = {key: value for key, value in values.items() if value is not None}
    return retyping.with_all_types(fields.plain_attributes(known)) | content(observation, sent)


def content(observation: Object, sent: Object) -> Object:
    """Return an observation's input and output, under their likely original attribute names."""
    given, returned = observation.get("input"), observation.get("output")
    operation = _operation(observation, sent)
    if _OPENINFERENCE in sent:
        values = {"input.value": given, "output.value": returned}
    elif "traceloop.entity.name" in sent and observation.get("type") != "GENERATION":
        values = {"traceloop.entity.input": given, "traceloop.entity.output": returned}
    elif operation in _CONTENT:
        values = dict(zip(_CONTENT[operation], (given, returned), strict=True))
    elif operation in ("chat", "text_completion", "generate_content"):
        values = {
            semconv.GEN_AI_INPUT_MESSAGES: _messages(given, "user"),
            semconv.GEN_AI_OUTPUT_MESSAGES: _messages(returned, "assistant"),
        }
        if semconv.GEN_AI_TOOL_DEFINITIONS not in sent:
            values[semconv.GEN_AI_TOOL_DEFINITIONS] = _object(given).get("tools")
    else:
        values = {}
    return {key: as_text(value) for key, value in values.items() if value is not None}


def _operation(observation: Object, sent: Object) -> str | None:
    named = sent.get(semconv.GEN_AI_OPERATION_NAME)
    return named if isinstance(named, str) else _OPERATIONS.get(string(observation, "type"))


def _object(value: Any) -> Object:
    return found if isinstance(found := parsed(value), dict) else {}


def _messages(raw: Any, role: str) -> Any:
    """Convert text, or OpenAI or GenAI messages, to GenAI messages. Return None if impossible."""
    if raw is None:
        return None
    value = parsed(raw)
    if isinstance(value, dict):
        value = value.get("messages", [value])
    if not (isinstance(value, list) and value and all(map(_is_message, value))):
        is_text = isinstance(raw, str) and not isinstance(value, list)
        return [{"role": role, "parts": [_text(raw)]}] if is_text else None
    if all("parts" in message for message in value):
        return raw if isinstance(parsed(raw), list) else value
    messages = [{"role": each["role"], "parts": _parts(each)} for each in value]
    # If any part cannot be converted, give up: a replay would serve an incomplete answer.
    return None if any(None in each["parts"] for each in messages) else messages


def _is_message(value: Any) -> bool:
    return isinstance(value, dict) and isinstance(value.get("role"), str)


def _parts(message: Object) -> list[Object | None]:
    body, calls = message.get("content"), parsed(message.get("tool_calls")) or []
    if message["role"] == "tool":
        return [{"type": "tool_call_response", "id": message.get("tool_call_id"), "response": body}]
    if not isinstance(calls, list) or message.get("function_call") or message.get("audio"):
        return [None]
    pieces = body if isinstance(body, list) else [body] if body else []
    return [*map(_text, pieces), *map(_tool_call, calls)]


def _text(piece: Any) -> Object | None:
    if isinstance(piece, dict) and piece.get("type") == "text":
        piece = piece.get("text")
    return {"type": "text", "content": piece} if isinstance(piece, str) else None


def _tool_call(call: Any) -> Object | None:
    call = _object(call)
    function = _object(call.get("function")) or call
    if "name" not in function:
        return None
    name, arguments = function["name"], parsed(function.get("arguments", function.get("args")))
    return {"type": "tool_call", "id": call.get("id"), "name": name, "arguments": arguments}
