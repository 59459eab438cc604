"""Writes replies of Bedrock's Converse, and of InvokeModel in Converse's or OpenAI's format."""

from collections.abc import Iterator

from playhead.dialects.fields import Object, without_nulls
from playhead.dialects.readers import bedrock_converse, bedrock_invoke
from playhead.dialects.writers import openai_chat, wire
from playhead.dialects.writers.draft import Draft, DraftPart, RequestInfo

_REASONS = {
    "stop": "end_turn",
    "tool_call": "tool_use",
    "length": "max_tokens",
    "content_filter": "content_filtered",
    "error": "malformed_model_output",
}


def write_converse(draft: Draft, request: RequestInfo) -> wire.EncodedReply:
    if request.streamed:
        return wire.aws_events(_events(draft), draft.error)
    return wire.json_body(_body(draft))


def write_invoke(draft: Draft, request: RequestInfo) -> wire.EncodedReply:
    if "messages" not in request.body:
        raise wire.UnwritableError(
            f"the format of {draft.model or 'this model'} on Bedrock's InvokeModel is its own, "
            "and only Claude's, Nova's and OpenAI's can be written"
        )
    nova = bedrock_invoke.request_dialect(request.body) is bedrock_converse.DIALECT
    if not request.streamed:
        return wire.json_body(_body(draft) if nova else openai_chat.body(draft, request))
    events = _events(draft) if nova else openai_chat.events(draft, request)
    return wire.aws_chunks(events, draft.error)


def _body(draft: Draft) -> Object:
    message = {"role": "assistant", "content": [_block(part) for part in draft.choices[0].parts]}
    return {"output": {"message": message}, **_stop(draft), **_metadata(draft)}


def _block(part: DraftPart) -> Object:
    if part.kind == "tool_call":
        return {"toolUse": {"toolUseId": part.id, "name": part.name, "input": part.arguments}}
    if part.kind == "reasoning":
        return {"reasoningContent": {"reasoningText": {"text": part.content}}}
    return {"text": part.content}


def _delta(part: DraftPart, word: str) -> Object:
    if part.kind == "tool_call":
        return {"toolUse": {"input": word}}
    return {"reasoningContent": {"text": word}} if part.kind == "reasoning" else {"text": word}


def _events(draft: Draft) -> Iterator[Object]:
    yield {"messageStart": {"role": "assistant"}}
    for index, part in enumerate(draft.choices[0].parts):
        place = {"contentBlockIndex": index}
        if part.kind == "tool_call":
            start = {"toolUse": {"toolUseId": part.id, "name": part.name}}
            yield {"contentBlockStart": {"start": start, **place}}
        for word in wire.words(part.content):
            yield {"contentBlockDelta": {"delta": _delta(part, word), **place}}
        yield {"contentBlockStop": place}
    if draft.ends:
        yield {"messageStop": _stop(draft)}
        yield {"metadata": _metadata(draft)}


def _stop(draft: Draft) -> Object:
    return {"stopReason": draft.choices[0].finish.word(_REASONS, bedrock_converse.FINISH_REASONS)}


def _metadata(draft: Draft) -> Object:
    usage = draft.usage
    counts = {
        "inputTokens": usage.uncached,
        "outputTokens": usage.output,
        "totalTokens": usage.total,
        "cacheReadInputTokens": usage.cache_read,
        "cacheWriteInputTokens": usage.cache_creation,
    }
    return {"usage": without_nulls(counts), "metrics": {"latencyMs": 0}}
