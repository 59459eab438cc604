"""Writes replies of OpenAI's Responses API."""

from collections.abc import Iterator

from playhead.dialects.fields import Object
from playhead.dialects.writers import wire
from playhead.dialects.writers.draft import Draft, DraftPart, RequestInfo, Usage

_REASONS = {
    "stop": "completed",
    "tool_call": "completed",
    "length": "max_output_tokens",
    "error": "failed",
}
_STATUSES = ("completed", "failed", "cancelled", "incomplete", "queued", "in_progress")
# A response repeats its request's settings. These are the values for a request without them.
_ECHOED: Object = {
    "instructions": None,
    "max_output_tokens": None,
    "metadata": {},
    "parallel_tool_calls": True,
    "previous_response_id": None,
    "reasoning": None,
    "temperature": 1.0,
    "text": {"format": {"type": "text"}},
    "tool_choice": "auto",
    "tools": [],
    "top_p": 1.0,
}
# For each kind of part: the item's list, and the events of a block and of the text in it.
_BLOCKS = {
    "text": ("content", "content_part", "output_text"),
    "refusal": ("content", "content_part", "refusal"),
    "reasoning": ("summary", "reasoning_summary_part", "reasoning_summary_text"),
}


def write(draft: Draft, request: RequestInfo) -> wire.EncodedReply:
    response = _response(draft, request)
    if not request.streamed:
        return wire.json_body(response)
    events = ({**event, "sequence_number": i} for i, event in enumerate(_events(draft, response)))
    return wire.server_sent(events, named=True)


def _response(draft: Draft, request: RequestInfo) -> Object:
    [choice] = draft.choices
    word = "failed" if draft.error else choice.finish.word(_REASONS, {"max_messages": "length"})
    status = word if word in _STATUSES else "incomplete"
    output = [_item(part, f"{draft.digest}{place:04}") for place, part in enumerate(choice.parts)]
    if output and status == "incomplete":
        output[-1]["status"] = status
    failure = {"code": draft.error, "message": draft.error} if draft.error else None
    return {
        "id": draft.id or f"resp_{draft.digest}",
        "object": "response",
        "created_at": 0,
        "status": status,
        "error": failure,
        "incomplete_details": None if word == status else {"reason": word},
        "model": draft.model,
        "output": output,
        **{key: request.body.get(key, usual) for key, usual in _ECHOED.items()},
        "usage": _usage(draft.usage),
    }


def _item(part: DraftPart, suffix: str) -> Object:
    if part.kind == "reasoning":
        return {"id": f"rs_{suffix}", "type": "reasoning", "summary": [_block(part, part.content)]}
    if part.kind == "tool_call":
        call = {"call_id": part.id, "name": part.name, "arguments": part.content}
        return {"id": f"fc_{suffix}", "type": "function_call", "status": "completed", **call}
    message = {"role": "assistant", "content": [_block(part, part.content)]}
    return {"id": f"msg_{suffix}", "type": "message", "status": "completed", **message}


def _block(part: DraftPart, text: str) -> Object:
    if part.kind == "refusal":
        return {"type": "refusal", "refusal": text}
    if part.kind == "reasoning":
        return {"type": "summary_text", "text": text}
    return {"type": "output_text", "text": text, "annotations": [], "logprobs": []}


def _events(draft: Draft, response: Object) -> Iterator[Object]:
    begun = response | {"status": "in_progress", "output": []}
    begun |= dict.fromkeys(("usage", "error", "incomplete_details"))
    yield _event("created", response=begun)
    yield _event("in_progress", response=begun)
    items = zip(draft.choices[0].parts, response["output"], strict=True)
    for index, (part, item) in enumerate(items):
        is_call = part.kind == "tool_call"
        empty: Object = {"arguments": ""} if is_call else {_BLOCKS[part.kind][0]: []}
        opened = item | empty | {"status": "in_progress"}
        yield _event("output_item.added", output_index=index, item=opened)
        for event in _call_events(part) if is_call else _block_events(part):
            yield event | {"item_id": item["id"], "output_index": index}
        yield _event("output_item.done", output_index=index, item=item)
    if draft.ends or draft.error:
        status = response["status"]
        last = status if status in ("completed", "failed") else "incomplete"
        yield _event(last, response=response)


def _call_events(call: DraftPart) -> Iterator[Object]:
    for word in wire.words(call.content):
        yield _event("function_call_arguments.delta", delta=word)
    yield _event("function_call_arguments.done", name=call.name, arguments=call.content)


def _block_events(part: DraftPart) -> Iterator[Object]:
    section, block, text = _BLOCKS[part.kind]
    place = {f"{section}_index": 0}
    more: Object = {"logprobs": []} if part.kind == "text" else {}
    yield _event(f"{block}.added", part=_block(part, ""), **place)
    for word in wire.words(part.content):
        yield _event(f"{text}.delta", delta=word, **place, **more)
    field = "refusal" if part.kind == "refusal" else "text"
    yield _event(f"{text}.done", **{field: part.content}, **place, **more)
    yield _event(f"{block}.done", part=_block(part, part.content), **place)


def _event(name: str, /, **fields: object) -> Object:
    return {"type": f"response.{name}", **fields}


def _usage(usage: Usage) -> Object | None:
    if not usage.stated:
        return None
    return {
        "input_tokens": usage.input,
        "input_tokens_details": {
            "cached_tokens": usage.cache_read or 0,
            "cache_write_tokens": usage.cache_creation or 0,
        },
        "output_tokens": usage.output,
        "output_tokens_details": {"reasoning_tokens": usage.reasoning or 0},
        "total_tokens": usage.total,
    }
