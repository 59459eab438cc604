"""Reads OpenInference spans: flattened messages, and often the provider's request and response."""

from __future__ import annotations

from typing import Any

import playhead_semconv as semconv
from playhead import dialects
from playhead.dialects import parts
from playhead.dialects.fields import Object, as_list, as_object, as_text, at
from playhead.envelope.node import Kind
from playhead.replayer.foreign.conventions import messages
from playhead.replayer.foreign.conventions.convention import Convention, SpanContent, first_value
from playhead.replayer.foreign.conventions.span import Span, list_items, non_empty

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


def _read(span: Span) -> SpanContent:
    stated = span.text(KIND).upper()
    # LlamaIndex's instrumentor calls every method of a model an LLM span.
    if stated in ("LLM", "EMBEDDING") and "._prepare_" not in span.name:
        return _model(span, "chat" if stated == "LLM" else "embeddings")
    given, output = _side(span, "input"), _side(span, "output")
    kind = _KINDS.get(stated)
    if kind == "tool":
        name = span.text("tool.name") or span.name
        arguments, result = messages.tool_arguments(given), messages.tool_result(output)
        return SpanContent(kind, name, first_value(arguments), first_value(result))
    if kind == "retrieval":
        found = messages.documents(list_items(span.tree("retrieval.documents"), "document"))
        query = {"query": given} if isinstance(given, str) else given
        # A decorated function's own result has the shape that its caller expects.
        documents = found or messages.documents(output)
        result = output if isinstance(output, list) else documents or output
        none_found: Any = [] if given is not None and not span.has("output.") else None
        return SpanContent(kind, span.name, first_value(query), first_value(result, none_found))
    return SpanContent(kind, "", first_value(given), first_value(output))


def _side(span: Span, side: str) -> Any:
    if span.text(f"{side}.mime_type") == "application/json":
        return span.json(f"{side}.value")
    return span.get(f"{side}.value")


def _model(span: Span, name: str) -> SpanContent:
    request, response = as_object(_side(span, "input")), as_object(_side(span, "output"))
    stated = as_object(
        span.json("llm.invocation_parameters") or span.json("embedding.invocation_parameters")
    )
    embedded = list_items(span.tree("embedding.embeddings"), "embedding")
    texts = [each.get("text") for each in embedded] or span.get("llm.prompts")
    prompts = _messages(span, "llm.input_messages") or parts.plain_prompt(texts).messages
    prompts = prompts or _in_value(request.get("messages"))
    schemas = [tool.get("json_schema") for tool in list_items(span.tree("llm.tools"), "tool")]
    model = next(filter(None, (as_text(stated.get(key)) for key in ("model", "model_name"))), "")
    given = non_empty(
        model=model or as_text(request.get("model") or request.get("modelId")),
        messages=prompts,
        tools=messages.tools(schemas or stated.get("tools")),
        parameters=messages.settings(stated),
    )
    if (dialect := _dialect(span, name, request)) is not None:
        prompt = dialects.read_prompt(dialect, request)
        given |= non_empty(
            instructions=prompt.system_instructions,
            messages=prompt.messages,
            tools=prompt.tool_definitions,
            parameters=messages.settings(request),
            request=request if dialect.provider == "openai" else None,
        )
    if name == "embeddings":
        vectors = [each["vector"] for each in embedded if as_list(each.get("vector"))]
        output = non_empty(embeddings=vectors, response=response if "data" in response else None)
    else:
        is_whole = "choices" in response or "stop_reason" in response
        exact = response if is_whole or response.get("object") == "response" else None
        content = dialects.guess_reply(exact) if exact else []
        if not span.has("llm.output_messages."):
            content = content or _in_value(response.get("generations"))
        flat, reason = _messages(span, "llm.output_messages"), span.get("llm.finish_reason")
        flat = messages.answers(flat, reason)
        # The Responses API's items are flattened as a message each.
        if len(flat) > 1 and at(given, "parameters", "n") in (None, 1):
            joined = {"parts": [part for each in flat for part in each["parts"]]}
            flat = messages.answers([joined], reason)
        output = non_empty(messages=messages.answers(content, reason) or flat, response=exact)
    # Phoenix derives its own attributes from these, and loses some of what they say.
    if span.has(semconv.GEN_AI_INPUT_MESSAGES) and "request" not in given:
        return SpanContent("llm", name)
    metadata = {name: span.get(key) for name, key in _METADATA.items()}
    metadata[semconv.GEN_AI_RESPONSE_MODEL] = span.text("llm.model_name", "embedding.model_name")
    metadata[semconv.GEN_AI_RESPONSE_ID] = response.get("id")
    metadata[semconv.OPENAI_RESPONSE_SYSTEM_FINGERPRINT] = response.get("system_fingerprint")
    return SpanContent("llm", name, given, output, metadata)


def _dialect(span: Span, name: str, request: Object) -> dialects.Dialect | None:
    """Return the dialect of the span's `request`, or None if it is not a raw provider request."""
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
    """Read LangChain's batches of serialised messages from `input.value` or `output.value`."""
    # Langfuse keeps only those two attributes of an OpenInference span.
    items = [each for item in as_list(listed) for each in (as_list(item) or [item])]
    inner = (at(each, "message", "kwargs") or at(each, "kwargs") or each for each in items)
    return messages.messages([each for each in inner if isinstance(each, dict)])


def _messages(span: Span, prefix: str) -> list[Object]:
    found = []
    for flat in list_items(span.tree(prefix), "message"):
        content = parts.text(flat.get("content"))
        for block in list_items(flat.get("contents"), "message_content"):
            build = parts.reasoning if block.get("type") == "reasoning" else parts.text
            content += [part for part in build(block.get("text")) if part not in content[:1]]
            content += parts.uri(at(block, "image", "image", "url"), modality="image")
        if flat.get("role") == "tool" or flat.get("tool_call_id"):
            result = "".join(as_text(part.get("content")) for part in content)
            content = parts.tool_response(flat.get("tool_call_id"), result)
        for call in list_items(flat.get("tool_calls"), "tool_call"):
            function = as_object(call.get("function"))
            name, arguments = function.get("name"), function.get("arguments")
            content += parts.tool_call(call.get("id"), name, arguments)
        content += parts.tool_call(
            None, flat.get("function_call_name"), flat.get("function_call_arguments_json")
        )
        found += messages.messages([{"role": flat.get("role"), "parts": content}])
    return found if any(each["parts"] for each in found) else []


CONVENTION = Convention(
    name="OpenInference",
    recognises=lambda span: KIND in span.attributes,
    read=_read,
    capture=(
        "Set OPENINFERENCE_HIDE_INPUTS=false and OPENINFERENCE_HIDE_OUTPUTS=false, as well as any "
        "other OPENINFERENCE_HIDE_* variable or TraceConfig setting"
    ),
    always_recorded={
        f"{_CLIENT}anthropic": (*messages.SAMPLING, "top_k", "stop", "tools"),
        f"{_CLIENT}langchain": (*messages.SAMPLING, "tools"),
    },
    implied=messages.DEFAULTS,  # Some of its instrumentors copy the parameters from the response.
)
