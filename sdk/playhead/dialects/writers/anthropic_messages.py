"""Writes replies of Anthropic's Messages API."""

from collections.abc import Iterator

from playhead.dialects.fields import Object, without_nulls
from playhead.dialects.readers.anthropic_messages import FINISH_REASONS
from playhead.dialects.writers import wire
from playhead.dialects.writers.draft import Draft, DraftPart, RequestInfo, Usage

_REASONS = {
    "stop": "end_turn",
    "tool_call": "tool_use",
    "length": "max_tokens",
    "content_filter": "refusal",
}
_DELTAS = {
    "text": ("text_delta", "text"),
    "refusal": ("text_delta", "text"),
    "reasoning": ("thinking_delta", "thinking"),
    "tool_call": ("input_json_delta", "partial_json"),
}


def write(draft: Draft, request: RequestInfo) -> wire.EncodedReply:
    if not request.streamed:
        return wire.json_body(_message(draft))
    if request.path.endswith("/invoke-with-response-stream"):
        return wire.aws_chunks(_events(draft), draft.error)
    failure = {"type": "error", "error": {"type": draft.error, "message": draft.error}}
    return wire.server_sent([*_events(draft), *[failure] * bool(draft.error)], named=True)


def _message(draft: Draft) -> Object:
    [choice] = draft.choices
    refused = choice.of("refusal") and choice.finish.meaning == "stop"
    return {
        "id": draft.id or f"msg_{draft.digest}",
        "type": "message",
        "role": "assistant",
        "model": draft.model,
        "content": [_block(part, part.content) for part in choice.parts],
        "stop_reason": "refusal" if refused else choice.finish.word(_REASONS, FINISH_REASONS),
        "stop_sequence": None,
        "usage": _usage(draft.usage),
    }


def _block(part: DraftPart, content: str) -> Object:
    if part.kind == "tool_call":
        arguments = part.arguments if content else {}
        return {"type": "tool_use", "id": part.id, "name": part.name, "input": arguments}
    if part.kind == "reasoning":
        return {"type": "thinking", "thinking": content, "signature": ""}
    return {"type": "text", "text": content}


def _events(draft: Draft) -> Iterator[Object]:
    message = _message(draft)
    usage = message["usage"]
    begun = {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 0}}
    yield {"type": "message_start", "message": message | begun}
    for index, part in enumerate(draft.choices[0].parts):
        yield {"type": "content_block_start", "index": index, "content_block": _block(part, "")}
        kind, field = _DELTAS[part.kind]
        for word in wire.words(part.content):
            delta = {"type": kind, field: word}
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    if draft.ends:
        ending = {"stop_reason": message["stop_reason"], "stop_sequence": None}
        yield {"type": "message_delta", "delta": ending, "usage": usage}
        yield {"type": "message_stop"}


def _usage(usage: Usage) -> Object:
    counts = {
        "input_tokens": usage.uncached,
        "cache_creation_input_tokens": usage.cache_creation,
        "cache_read_input_tokens": usage.cache_read,
        "output_tokens": usage.output,
        "output_tokens_details": without_nulls({"thinking_tokens": usage.reasoning}) or None,
    }
    return without_nulls(counts)
