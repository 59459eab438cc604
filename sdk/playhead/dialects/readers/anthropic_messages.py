"""Reads Anthropic's Messages API, at Anthropic, on Vertex AI and through Bedrock's InvokeModel."""

import re

import playhead_semconv as semconv
from playhead.dialects import fields, parts
from playhead.dialects.deltas import DeltaBuffer
from playhead.dialects.dialect import Assembled, Dialect, Prompt, RawAttributes, RawReply
from playhead.dialects.fields import Object, as_count, as_object, as_objects, as_text, at

# Both clouds name the model in the path. Vertex's `count-tokens` looks like a model, but is not.
_VERTEX = re.compile(r"/anthropic/models/(?!count-tokens)([^/:]+):(rawPredict|streamRawPredict)$")
_BEDROCK = re.compile(r"/model/(.+)/(invoke|invoke-with-response-stream)$")

FINISH_REASONS = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "tool_use": "tool_call",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "content_filter",
}
_DELTA_FIELDS = ("text", "thinking", "partial_json", "content")


def _matches(path: str, body: Object) -> bool:
    if path.endswith("/messages"):
        return isinstance(body.get("model"), str) and isinstance(body.get("messages"), list)
    if _BEDROCK.search(path):
        return "anthropic_version" in body and "messages" in body
    return bool(_VERTEX.search(path))


def _settings(path: str, body: Object) -> RawAttributes:
    cloud = _VERTEX.search(path) or _BEDROCK.search(path)
    return {
        semconv.GEN_AI_REQUEST_MODEL: cloud[1] if cloud else body.get("model"),
        semconv.GEN_AI_REQUEST_TEMPERATURE: body.get("temperature"),
        semconv.GEN_AI_REQUEST_TOP_P: body.get("top_p"),
        semconv.GEN_AI_REQUEST_TOP_K: body.get("top_k"),
        semconv.GEN_AI_REQUEST_MAX_TOKENS: body.get("max_tokens"),
        semconv.GEN_AI_REQUEST_STOP_SEQUENCES: body.get("stop_sequences"),
        semconv.GEN_AI_REQUEST_STREAM: "stream" in cloud[2] if cloud else body.get("stream"),
    }


def _prompt(body: Object) -> Prompt:
    messages = [
        parts.message(message.get("role"), _content(message.get("content")))
        for message in as_objects(body.get("messages"))
    ]
    tools = []
    for tool in as_objects(body.get("tools")):
        kind = None if tool.get("type") == "custom" else tool.get("type")
        name, description = tool.get("name"), tool.get("description")
        tools += parts.tool_definition(kind, name, description, tool.get("input_schema"))
    return Prompt(messages, _content(body.get("system")), tools)


def _content(value: object) -> list[Object]:
    return parts.text(value) or [part for block in as_objects(value) for part in _block(block)]


def _block(block: Object) -> list[Object]:
    kind = as_text(block.get("type"))
    if kind == "text":
        return parts.text(block.get("text"))
    if kind in ("thinking", "redacted_thinking"):
        return parts.reasoning(block.get("thinking"))
    if kind.endswith("tool_use"):
        arguments = block.get("partial_json") or block.get("input")
        server = kind != "tool_use"
        return parts.tool_call(block.get("id"), block.get("name"), arguments, server=server)
    if kind.endswith("tool_result"):
        return parts.tool_response(block.get("tool_use_id"), block.get("content"))
    if kind in ("image", "document"):
        return _source(as_object(block.get("source")), kind)
    if kind == "container_upload":
        return parts.file(block.get("file_id"))
    return parts.other(block)


def _source(source: Object, modality: str) -> list[Object]:
    match source.get("type"):
        case "base64":
            return parts.blob(source.get("data"), source.get("media_type"), modality)
        case "url":
            return parts.uri(source.get("url"), modality=modality)
        case "file":
            return parts.file(source.get("file_id"), modality)
    texts = [block.get("text") for block in as_objects(source.get("content"))]
    texts += [source.get("data"), source.get("content")]
    return [part for text in texts for part in parts.text(text)]


def _answer(body: Object) -> RawReply:
    usage = as_object(body.get("usage"))
    reasoning = at(usage, "output_tokens_details", "thinking_tokens")
    read, written = usage.get("cache_read_input_tokens"), usage.get("cache_creation_input_tokens")
    raw: RawAttributes = {
        semconv.GEN_AI_RESPONSE_ID: body.get("id"),
        semconv.GEN_AI_RESPONSE_MODEL: body.get("model"),
        semconv.GEN_AI_RESPONSE_FINISH_REASONS: [body.get("stop_reason")],
        # Anthropic's count leaves out the cached tokens, and the conventions' includes them.
        semconv.GEN_AI_USAGE_INPUT_TOKENS: fields.total(usage.get("input_tokens"), read, written),
        semconv.GEN_AI_USAGE_OUTPUT_TOKENS: usage.get("output_tokens"),
        semconv.GEN_AI_USAGE_CACHE_READ_INPUT_TOKENS: read,
        semconv.GEN_AI_USAGE_CACHE_CREATION_INPUT_TOKENS: written,
        semconv.GEN_AI_USAGE_REASONING_OUTPUT_TOKENS: reasoning,
    }
    found = _content(body.get("content"))
    return RawReply(raw, parts.output(found, body.get("stop_reason"), FINISH_REASONS))


def _assemble(events: list[Object]) -> Assembled:
    body: Object = {}
    usage: Object = {}
    pieces = DeltaBuffer()
    blocks: dict[int, Object] = {}
    complete = False
    for event in events:
        index = as_count(event.get("index")) or 0
        match event.get("type"):
            case "content_block_delta":
                delta = as_object(event.get("delta"))
                # If the block's start was lost, its deltas still show what it is.
                kind = as_text(delta.get("type")).removesuffix("_delta")
                block = blocks.setdefault(index, {"type": kind.replace("input_json", "tool_use")})
                for field in _DELTA_FIELDS:
                    pieces.add(block, field, delta.get(field))
            case "content_block_start":
                blocks[index] = as_object(event.get("content_block"))
                # A fallback block names the model that took over from the one first announced.
                body |= fields.without_nulls({"model": at(blocks[index], "to", "model")})
            case "message_start":
                body |= fields.without_nulls(event.get("message"))
                usage |= fields.without_nulls(body.get("usage"))
            case "message_delta":
                body |= fields.without_nulls(event.get("delta"))
                # These are totals so far, not increments.
                usage |= fields.without_nulls(event.get("usage"))
            case "message_stop":
                complete = True
    pieces.join()
    content = as_objects(body.get("content")) + [blocks[index] for index in sorted(blocks)]
    return Assembled({**body, "usage": usage, "content": content}, complete)


DIALECT = Dialect(
    name="anthropic.messages",
    operation="chat",
    provider="anthropic",
    matches=_matches,
    settings=_settings,
    answer=_answer,
    assemble=_assemble,
    prompt=_prompt,
)
