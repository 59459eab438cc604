"""OpenInference: flattened messages, and often the provider's own request and response."""

from __future__ import annotations

import ast
from typing import Any

import playhead_semconv as semconv
from playhead import dialects
from playhead.dialects import parts
from playhead.dialects.fields import Object, as_list, as_object, as_text, at
from playhead.envelope.node import Kind
from playhead.replayer.foreign.conventions import messages
from playhead.replayer.foreign.conventions.convention import (
    DEFAULTS,
    SAMPLING,
    Convention,
    Reading,
    kept,
    value,
)
from playhead.replayer.foreign.conventions.span import Span, numbered, unwrapped

KIND = "openinference.span.kind"
_KINDS: dict[str, Kind] = {"AGENT": "agent", "TOOL": "tool", "RETRIEVER": "retrieval"}
_METADATA = {
    semconv.GEN_AI_RESPONSE_MODEL: "llm.model_name",
    semconv.GEN_AI_USAGE_INPUT_TOKENS: "llm.token_count.prompt",
    semconv.GEN_AI_USAGE_OUTPUT_TOKENS: "llm.token_count.completion",
    semconv.GEN_AI_USAGE_CACHE_READ_INPUT_TOKENS: "llm.token_count.prompt_details.cache_read",
    semconv.GEN_AI_USAGE_REASONING_OUTPUT_TOKENS: "llm.token_count.completion_details.reasoning",
}
_CLIENT = "openinference.instrumentation."
_LONGEST_LITERAL = 100_000


def _read(span: Span) -> Reading:
    stated = span.text(KIND).upper()
    # LlamaIndex's instrumentor calls every method of a model an LLM span.
    if stated in ("LLM", "EMBEDDING") and "._prepare_" not in span.name:
        return _model(span, "chat" if stated == "LLM" else "embeddings")
    given, got = _side(span, "input"), _side(span, "output")
    kind = _KINDS.get(stated)
    if kind == "tool":
        name = span.text("tool.name") or span.name
        return Reading(kind, name, value(literal(given)), value(messages.tool_result(got)))
    if kind == "retrieval":
        found = messages.documents(numbered(span.tree("retrieval.documents"), "document"))
        query = {"query": given} if isinstance(given, str) else given
        # A marked function's own result has the shape that its caller expects.
        result = got if isinstance(got, list) else found or messages.documents(got) or got
        none_found: Any = [] if given is not None and not span.has("output.") else None
        return Reading(kind, span.name, value(query), value(result, none_found))
    return Reading(kind, "", value(given), value(got))


def _side(span: Span, side: str) -> Any:
    if span.text(f"{side}.mime_type") == "application/json":
        return span.json(f"{side}.value")
    return span.get(f"{side}.value")


def literal(given: Any) -> Any:
    """Arguments that were kept as JSON, or as Python prints a dictionary."""
    given = unwrapped(given)
    if not isinstance(given, str) or not given.startswith("{'") or len(given) > _LONGEST_LITERAL:
        return given
    try:
        return ast.literal_eval(given)
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return given


def _model(span: Span, name: str) -> Reading:
    request, response = as_object(_side(span, "input")), as_object(_side(span, "output"))
    stated = as_object(
        span.json("llm.invocation_parameters") or span.json("embedding.invocation_parameters")
    )
    embedded = numbered(span.tree("embedding.embeddings"), "embedding")
    texts = [each.get("text") for each in embedded] or span.get("llm.prompts")
    asked = _messages(span, "llm.input_messages") or parts.plain_prompt(texts).messages
    asked = asked or _in_value(request.get("messages"))
    schemas = [tool.get("json_schema") for tool in numbered(span.tree("llm.tools"), "tool")]
    model = next(filter(None, (as_text(stated.get(key)) for key in ("model", "model_name"))), "")
    given = kept(
        model=model or as_text(request.get("model") or request.get("modelId")),
        messages=asked,
        tools=messages.tools(schemas or stated.get("tools")),
        parameters=messages.settings(stated),
    )
    if (dialect := _dialect(span, name, request)) is not None:
        prompt = dialects.read_prompt(dialect, request)
        given |= kept(
            instructions=prompt.system_instructions,
            messages=prompt.messages,
            tools=prompt.tool_definitions,
            parameters=messages.settings(request),
            request=request if dialect.provider == "openai" else None,
        )
    if name == "embeddings":
        vectors = [each["vector"] for each in embedded if as_list(each.get("vector"))]
        got = kept(embeddings=vectors, response=response if "data" in response else None)
    else:
        exact = response if _is_providers(response) else None
        said = dialects.guess_reply(exact) if exact else []
        if not span.has("llm.output_messages."):
            said = said or _in_value(response.get("generations"))
        flat = messages.answers(
            _messages(span, "llm.output_messages"), span.get("llm.finish_reason")
        )
        # The Responses API's items are flattened as a message each.
        if len(flat) > 1 and at(given, "parameters", "n") in (None, 1):
            joined = {"parts": [part for each in flat for part in each["parts"]]}
            flat = messages.answers([joined], span.get("llm.finish_reason"))
        got = kept(messages=messages.answers(said, span.get("llm.finish_reason")) or flat)
        got |= kept(response=exact)
    # Phoenix derives its own attributes from these, and loses some of what they say.
    if span.has(semconv.GEN_AI_INPUT_MESSAGES) and "request" not in given:
        return Reading("llm", name)
    metadata = {name: span.get(key) for name, key in _METADATA.items()}
    metadata[semconv.GEN_AI_RESPONSE_MODEL] = span.text("llm.model_name", "embedding.model_name")
    metadata[semconv.GEN_AI_RESPONSE_ID] = response.get("id")
    metadata[semconv.OPENAI_RESPONSE_SYSTEM_FINGERPRINT] = response.get("system_fingerprint")
    return Reading("llm", name, given, got, metadata)


def _dialect(span: Span, name: str, request: Object) -> dialects.Dialect | None:
    """The dialect of `input.value`, where that is the request as the client was given it."""
    if span.scope == f"{_CLIENT}anthropic" and "messages" in request:
        return dialects.by_name("anthropic.messages")
    if span.scope != f"{_CLIENT}openai":
        return None
    if "messages" in request:
        return dialects.by_name("openai.chat")
    if "input" in request:
        return dialects.by_name("openai.embeddings" if name == "embeddings" else "openai.responses")
    return dialects.by_name("openai.completions") if "prompt" in request else None


def _in_value(listed: object) -> list[Object]:
    """Langfuse keeps only the two values. LangChain's hold batches of serialised messages."""
    items = [each for item in as_list(listed) for each in (as_list(item) or [item])]
    inner = (at(each, "message", "kwargs") or at(each, "kwargs") or each for each in items)
    return messages.messages([each for each in inner if isinstance(each, dict)])


def _is_providers(response: Object) -> bool:
    return (
        "choices" in response or response.get("object") == "response" or "stop_reason" in response
    )


def _messages(span: Span, prefix: str) -> list[Object]:
    found = []
    for flat in numbered(span.tree(prefix), "message"):
        said = parts.text(flat.get("content"))
        for block in numbered(flat.get("contents"), "message_content"):
            build = parts.reasoning if block.get("type") == "reasoning" else parts.text
            said += [part for part in build(block.get("text")) if part not in said[:1]]
            said += parts.uri(at(block, "image", "image", "url"), modality="image")
        if flat.get("role") == "tool" or flat.get("tool_call_id"):
            result = "".join(as_text(part.get("content")) for part in said)
            said = parts.tool_response(flat.get("tool_call_id"), result)
        for call in numbered(flat.get("tool_calls"), "tool_call"):
            function = as_object(call.get("function"))
            said += parts.tool_call(call.get("id"), function.get("name"), function.get("arguments"))
        said += parts.tool_call(
            None, flat.get("function_call_name"), flat.get("function_call_arguments_json")
        )
        found += messages.messages([{"role": flat.get("role"), "parts": said}])
    return found if any(each["parts"] for each in found) else []


CONVENTION = Convention(
    name="OpenInference",
    recognises=lambda span: KIND in span.attributes,
    read=_read,
    capture=(
        "Set OPENINFERENCE_HIDE_INPUTS=false and OPENINFERENCE_HIDE_OUTPUTS=false, as well as any "
        "other OPENINFERENCE_HIDE_* variable or TraceConfig setting"
    ),
    always_keeps={
        f"{_CLIENT}anthropic": (*SAMPLING, "top_k", "stop", "tools"),
        f"{_CLIENT}langchain": (*SAMPLING, "tools"),
    },
    implied=DEFAULTS,  # Some of its instrumentors copy the parameters from the response.
)
