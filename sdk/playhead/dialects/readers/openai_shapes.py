"""Reads the settings, usage and content that OpenAI's wire formats have in common."""

import re
from collections.abc import Callable

import playhead_semconv as semconv
from playhead.dialects import fields, parts
from playhead.dialects.dialect import RawAttributes, RawReply
from playhead.dialects.fields import Object, as_count, as_list, as_object, as_objects, as_text, at

_DEPLOYMENT = re.compile(r"/openai/deployments/([^/]+)/")

FINISH_REASONS = {
    "tool_calls": "tool_call",
    "function_call": "tool_call",
    "eos": "stop",
    "eos_token": "stop",
    "stop_sequence": "stop",
    "model_length": "length",
}


def deployment(path: str) -> str | None:
    """Return the name of the Azure deployment in a path, if any. It takes the place of a model."""
    match = _DEPLOYMENT.search(path)
    return match[1] if match else None


def settings(path: str, body: Object) -> RawAttributes:
    return {
        semconv.GEN_AI_REQUEST_MODEL: as_text(body.get("model")) or deployment(path),
        semconv.GEN_AI_REQUEST_TEMPERATURE: body.get("temperature"),
        semconv.GEN_AI_REQUEST_TOP_P: body.get("top_p"),
        semconv.GEN_AI_REQUEST_TOP_K: body.get("top_k"),
        semconv.GEN_AI_REQUEST_MAX_TOKENS: fields.first(
            body.get("max_completion_tokens"), body.get("max_output_tokens"), body.get("max_tokens")
        ),
        semconv.GEN_AI_REQUEST_SEED: fields.first(body.get("seed"), body.get("random_seed")),
        semconv.GEN_AI_REQUEST_FREQUENCY_PENALTY: body.get("frequency_penalty"),
        semconv.GEN_AI_REQUEST_PRESENCE_PENALTY: body.get("presence_penalty"),
        semconv.GEN_AI_REQUEST_STOP_SEQUENCES: body.get("stop"),
        semconv.GEN_AI_REQUEST_CHOICE_COUNT: body.get("n"),
        semconv.GEN_AI_REQUEST_STREAM: body.get("stream"),
    }


def summary(
    body: Object, input_word: str = "prompt", output_word: str = "completion"
) -> RawAttributes:
    """Read a reply's id, model and usage. The token counts are named `{input_word}_tokens` etc."""
    usage = as_object(body.get("usage") or at(body, "x_groq", "usage"))
    input_tokens = as_count(usage.get(f"{input_word}_tokens"))
    output_tokens = as_count(usage.get(f"{output_word}_tokens"))
    details = as_object(usage.get(f"{input_word}_tokens_details"))
    reasoning = fields.first(
        at(usage, f"{output_word}_tokens_details", "reasoning_tokens"),
        usage.get("reasoning_tokens"),
    )
    # Some compatible servers count reasoning beside the output, which only their total shows.
    total = usage.get("total_tokens")
    if reasoning and total == fields.total(input_tokens, output_tokens, reasoning):
        output_tokens = fields.total(output_tokens, reasoning)
    return {
        semconv.GEN_AI_RESPONSE_ID: body.get("id"),
        semconv.GEN_AI_RESPONSE_MODEL: body.get("model"),
        semconv.OPENAI_RESPONSE_SYSTEM_FINGERPRINT: body.get("system_fingerprint"),
        semconv.GEN_AI_USAGE_INPUT_TOKENS: input_tokens,
        semconv.GEN_AI_USAGE_OUTPUT_TOKENS: output_tokens,
        semconv.GEN_AI_USAGE_REASONING_OUTPUT_TOKENS: reasoning,
        semconv.GEN_AI_USAGE_CACHE_READ_INPUT_TOKENS: fields.first(
            details.get("cached_tokens"),
            usage.get("prompt_cache_hit_tokens"),
            usage.get("num_cached_tokens"),
            usage.get("cached_tokens"),
        ),
        semconv.GEN_AI_USAGE_CACHE_CREATION_INPUT_TOKENS: fields.first(
            details.get("cache_write_tokens"), usage.get("cache_creation_input_tokens")
        ),
    }


def choices_answer(body: Object, read_choice: Callable[[Object], list[Object]]) -> RawReply:
    """Read a reply that has `choices`. `read_choice` returns the parts of one choice's message."""
    choices = as_objects(body.get("choices"))
    raw = summary(body)
    raw[semconv.GEN_AI_RESPONSE_FINISH_REASONS] = [c.get("finish_reason") for c in choices]
    messages = []
    for choice in choices:
        messages += parts.output(read_choice(choice), choice.get("finish_reason"), FINISH_REASONS)
    return RawReply(raw, messages)


def content(value: object) -> list[Object]:
    """Read a message's content: a string, or a list of typed blocks."""
    if isinstance(value, str):
        return parts.text(value)
    return [part for block in as_list(value) for part in parts.text(block) or _block(block)]


def _block(value: object) -> list[Object]:
    block = as_object(value)
    match kind := as_text(block.get("type")):
        case "text" | "input_text" | "output_text":
            return parts.text(block.get("text"))
        case "refusal":
            return parts.text(block.get("refusal"))
        case "thinking":
            thought = block.get("thinking")
            pieces = (as_text(at(piece, "text")) for piece in as_list(thought))
            return parts.reasoning(as_text(thought) or "".join(pieces))
        case "image_url" | "audio_url" | "video_url":
            address = at(block, kind, "url") or block.get(kind)
            return parts.uri(address, modality=kind.removesuffix("_url"))
        case "input_image":
            linked = parts.uri(block.get("image_url"), modality="image")
            return linked or parts.file(block.get("file_id"), "image")
        case "input_audio":
            encoding = as_text(at(block, kind, "format")).replace("mp3", "mpeg")
            return parts.blob(at(block, kind, "data"), encoding and f"audio/{encoding}", "audio")
        case "file" | "input_file":
            return _file(as_object(block.get("file")) or block)
    return parts.other(block)


def _file(file: Object) -> list[Object]:
    data = as_text(file.get("file_data"))
    # This should be a data URL, but bare base64 and links are accepted too.
    inline = parts.uri(data) if ":" in data else parts.blob(data, None)
    return inline or parts.uri(file.get("file_url")) or parts.file(file.get("file_id"))


def tool_definitions(tools: object) -> list[Object]:
    """Read a request's tool definitions, either flat (Responses) or nested by type (chat)."""
    definitions = []
    for tool in map(as_object, as_list(tools)):
        kind = tool.get("type")
        details = as_object(tool.get(as_text(kind) or "function")) or tool
        name = details.get("name") or details.get("server_label")
        description, schema = details.get("description"), details.get("parameters")
        definitions += parts.tool_definition(kind, name, description, schema)
    return definitions
