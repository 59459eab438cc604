"""Reads Amazon Bedrock's Converse and ConverseStream APIs."""

import re

import playhead_semconv as semconv
from playhead.dialects import fields, parts
from playhead.dialects.deltas import DeltaBuffer, join_base64
from playhead.dialects.dialect import Assembled, Dialect, Prompt, RawAttributes, RawReply
from playhead.dialects.fields import Object, as_count, as_list, as_object, as_objects, as_text, at

# A model may be named by its ARN, which holds slashes once the path is decoded.
_PATH = re.compile(r"/model/(.+)/converse(-stream)?$")

FINISH_REASONS = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "tool_use": "tool_call",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "guardrail_intervened": "content_filter",
    "content_filtered": "content_filter",
    "malformed_model_output": "error",
    "malformed_tool_use": "error",
}
_DOCUMENT_TYPES = {
    "pdf": "application/pdf",
    "csv": "text/csv",
    "html": "text/html",
    "md": "text/markdown",
    "txt": "text/plain",
}
_SUBTYPES = {"mp3": "mpeg", "mov": "quicktime", "mkv": "x-matroska", "three_gp": "3gpp"}


def _settings(path: str, body: Object) -> RawAttributes:
    match = _PATH.search(path)
    config = as_object(body.get("inferenceConfig"))
    extra = body.get("additionalModelRequestFields")
    return {
        semconv.GEN_AI_REQUEST_MODEL: match and match[1],
        semconv.GEN_AI_REQUEST_TEMPERATURE: config.get("temperature"),
        semconv.GEN_AI_REQUEST_TOP_P: config.get("topP"),
        semconv.GEN_AI_REQUEST_TOP_K: fields.first(
            at(extra, "top_k"), at(extra, "inferenceConfig", "topK"), config.get("topK")
        ),
        semconv.GEN_AI_REQUEST_MAX_TOKENS: config.get("maxTokens"),
        semconv.GEN_AI_REQUEST_STOP_SEQUENCES: config.get("stopSequences"),
        semconv.GEN_AI_REQUEST_STREAM: match and bool(match[2]),
    }


def _prompt(body: Object) -> Prompt:
    messages = [
        parts.message(message.get("role"), _content(message.get("content")))
        for message in as_objects(body.get("messages"))
    ]
    tools = []
    for tool in as_objects(at(body, "toolConfig", "tools")):
        spec = as_object(tool.get("toolSpec"))
        schema = at(spec, "inputSchema", "json")
        tools += parts.tool_definition(None, spec.get("name"), spec.get("description"), schema)
        tools += parts.tool_definition(at(tool, "systemTool", "name"))
    return Prompt(messages, _content(body.get("system")), tools)


def _content(blocks: object) -> list[Object]:
    return [part for block in as_objects(blocks) for part in _block(block)]


def _block(block: Object) -> list[Object]:
    if call := as_object(block.get("toolUse")):
        server = call.get("type") == "server_tool_use"
        return parts.tool_call(
            call.get("toolUseId"), call.get("name"), call.get("input"), server=server
        )
    if result := as_object(block.get("toolResult")):
        return parts.tool_response(result.get("toolUseId"), result.get("content"))
    if thought := at(block, "reasoningContent", "reasoningText", "text"):
        return parts.reasoning(thought)
    if cited := block.get("citationsContent") or block.get("searchResult"):
        return _texts(at(cited, "content"))
    for modality in ("image", "video", "audio", "document"):
        if media := as_object(block.get(modality) or at(block, "guardContent", modality)):
            return _media(media, modality)
    return parts.text(block.get("text") or at(block, "guardContent", "text", "text"))


def _texts(blocks: object) -> list[Object]:
    return [part for block in as_objects(blocks) for part in parts.text(block.get("text"))]


def _media(media: Object, modality: str) -> list[Object]:
    encoding, source = as_text(media.get("format")), as_object(media.get("source"))
    if modality == "document":
        mime_type = _DOCUMENT_TYPES.get(encoding)
    else:
        mime_type = encoding and f"{modality}/{_SUBTYPES.get(encoding, encoding)}"
    return (
        parts.blob(source.get("bytes"), mime_type, modality)
        or parts.uri(at(source, "s3Location", "uri"), mime_type, modality)
        or parts.text(source.get("text"))
        or _texts(source.get("content"))
    )


def _answer(body: Object) -> RawReply:
    usage = as_object(body.get("usage"))
    read = fields.first(*map(usage.get, ("cacheReadInputTokens", "cacheReadInputTokenCount")))
    written = fields.first(*map(usage.get, ("cacheWriteInputTokens", "cacheWriteInputTokenCount")))
    raw: RawAttributes = {
        # Only a prompt router says which model answered.
        semconv.GEN_AI_RESPONSE_MODEL: at(body, "trace", "promptRouter", "invokedModelId"),
        semconv.GEN_AI_RESPONSE_FINISH_REASONS: [body.get("stopReason")],
        # Bedrock's count leaves out the cached tokens, and the conventions' includes them.
        semconv.GEN_AI_USAGE_INPUT_TOKENS: fields.total(usage.get("inputTokens"), read, written),
        semconv.GEN_AI_USAGE_OUTPUT_TOKENS: usage.get("outputTokens"),
        semconv.GEN_AI_USAGE_CACHE_READ_INPUT_TOKENS: read,
        semconv.GEN_AI_USAGE_CACHE_CREATION_INPUT_TOKENS: written,
    }
    found = _content(at(body, "output", "message", "content"))
    return RawReply(raw, parts.output(found, body.get("stopReason"), FINISH_REASONS))


def _assemble(events: list[Object]) -> Assembled:
    body: Object = {}
    changes: dict[int, list[Object]] = {}
    for event in events:
        if change := as_object(event.get("contentBlockDelta") or event.get("contentBlockStart")):
            changes.setdefault(as_count(change.get("contentBlockIndex")) or 0, []).append(change)
        else:
            body |= fields.without_nulls(event.get("messageStop") or event.get("metadata"))
    content = [block for index in sorted(changes) for block in _blocks(changes[index])]
    body["output"] = {"message": {"content": content}}
    return Assembled(body, "stopReason" in body)


def _blocks(changes: list[Object]) -> list[Object]:
    """Merge the stream events that share a block index into content blocks, one for each kind."""
    pieces = DeltaBuffer()
    start = fields.without_nulls(changes[0].get("start"))
    call, result, image = (
        fields.without_nulls(start.get(key)) for key in ("toolUse", "toolResult", "image")
    )
    thought: Object = {}
    text: Object = {}
    picture = []
    results = []
    for change in changes:
        delta = as_object(change.get("delta"))
        pieces.add(text, "text", delta.get("text"))
        pieces.add(thought, "text", at(delta, "reasoningContent", "text"))
        pieces.add(call, "input", at(delta, "toolUse", "input"))
        results += as_list(delta.get("toolResult"))
        if image:
            picture.append(as_text(at(delta, "image", "source", "bytes")))
    pieces.join()
    return [
        {"reasoningContent": {"reasoningText": thought}},
        text,
        # A call without arguments has no delta, where the unstreamed reply has an empty object.
        {"toolUse": call and {"input": {}, **call}},
        {"toolResult": result and {**result, "content": results}},
        {"image": image and {**image, "source": {"bytes": join_base64(picture)}}},
    ]


DIALECT = Dialect(
    name="bedrock.converse",
    operation="chat",
    provider="aws.bedrock",
    matches=lambda path, body: bool(_PATH.search(path)),
    settings=_settings,
    answer=_answer,
    assemble=_assemble,
    prompt=_prompt,
)
