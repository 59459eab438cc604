"""Writes replies of OpenAI's Chat Completions API, and of its legacy text completions."""

from collections.abc import Iterable, Iterator

from playhead.dialects.fields import Object, at, without_nulls
from playhead.dialects.readers import openai_shapes
from playhead.dialects.writers import wire
from playhead.dialects.writers.draft import Draft, DraftChoice, DraftPart, RequestInfo, Usage

_REASONS = {"stop": "stop", "tool_call": "tool_calls"}
_TEXT_FIELDS = {"reasoning": "reasoning_content", "text": "content", "refusal": "refusal"}


def write(draft: Draft, request: RequestInfo) -> wire.EncodedReply:
    if request.streamed:
        return _stream(draft, events(draft, request))
    return wire.json_body(body(draft, request))


def body(draft: Draft, request: RequestInfo) -> Object:
    choices = [
        _choice(index, _reason(choice, request), message=_message(choice, request))
        for index, choice in enumerate(draft.choices)
    ]
    return _head(draft, "chat.completion") | {"choices": choices} | _usage(draft.usage)


def events(draft: Draft, request: RequestInfo) -> Iterator[Object]:
    deltas = [
        _choice(index, None, delta=delta)
        for index, choice in enumerate(draft.choices)
        for delta in _deltas(choice, request)
    ]
    endings = [_choice(i, _reason(each, request), delta={}) for i, each in enumerate(draft.choices)]
    return _chunks(draft, request, _head(draft, "chat.completion.chunk"), deltas, endings)


def write_completion(draft: Draft, request: RequestInfo) -> wire.EncodedReply:
    head = _head(draft, "text_completion", "cmpl")
    texts = [choice.text("text", "refusal") for choice in draft.choices]
    choices = [
        _choice(index, _reason(choice, request), text="" if request.streamed else texts[index])
        for index, choice in enumerate(draft.choices)
    ]
    if not request.streamed:
        return wire.json_body(head | {"choices": choices} | _usage(draft.usage))
    deltas = [_choice(i, None, text=w) for i, text in enumerate(texts) for w in wire.words(text)]
    return _stream(draft, _chunks(draft, request, head, deltas, choices))


def _head(draft: Draft, kind: str, prefix: str = "chatcmpl") -> Object:
    return {
        "id": draft.id or f"{prefix}-{draft.digest}",
        "object": kind,
        "created": 0,
        "model": draft.model,
        "system_fingerprint": draft.fingerprint,
    }


def _choice(index: int, reason: str | None, **content: object) -> Object:
    return {"index": index, **content, "logprobs": None, "finish_reason": reason}


def _uses_functions(request: RequestInfo) -> bool:
    return bool(request.body.get("functions")) and not request.body.get("tools")


def _reason(choice: DraftChoice, request: RequestInfo) -> str:
    word = choice.finish.word(_REASONS, openai_shapes.FINISH_REASONS)
    return "function_call" if word == "tool_calls" and _uses_functions(request) else word


def _message(choice: DraftChoice, request: RequestInfo) -> Object:
    calls, refusal = choice.of("tool_call"), choice.text("refusal")
    message: Object = {
        "role": "assistant",
        "content": choice.text("text") or (None if calls or refusal else ""),
        "refusal": refusal or None,
    }
    if reasoning := choice.text("reasoning"):
        message["reasoning_content"] = reasoning
    if calls and _uses_functions(request):
        message["function_call"] = _call(calls[0], calls[0].content)["function"]
    elif calls:
        message["tool_calls"] = [_call(call, call.content) for call in calls]
    return message


def _call(call: DraftPart, arguments: str) -> Object:
    function = {"name": call.name, "arguments": arguments}
    return {"id": call.id, "type": "function", "function": function}


def _deltas(choice: DraftChoice, request: RequestInfo) -> Iterator[Object]:
    no_text = choice.of("tool_call", "refusal") and not choice.text("text")
    yield {"role": "assistant", "content": None if no_text else "", "refusal": None}
    for kind, field in _TEXT_FIELDS.items():
        yield from ({field: word} for word in wire.words(choice.text(kind)))
    for index, call in enumerate(choice.of("tool_call")):
        pieces = [{"function": {"arguments": word}} for word in wire.words(call.content)]
        for piece in [_call(call, ""), *pieces]:
            if not _uses_functions(request):
                yield {"tool_calls": [{"index": index, **piece}]}
            elif index == 0:
                yield {"function_call": piece["function"]}


def _chunks(
    draft: Draft, request: RequestInfo, head: Object, deltas: list[Object], endings: list[Object]
) -> Iterator[Object]:
    yield from (head | {"choices": [delta]} for delta in deltas)
    if not draft.ends:
        return
    *others, last = (head | {"choices": [ending]} for ending in endings)
    yield from others
    usage = _usage(draft.usage)
    # A caller that did not ask for usage expects a choice in every chunk.
    if usage and at(request.body, "stream_options", "include_usage"):
        yield last
        last = head | {"choices": []}
    yield last | usage


def _stream(draft: Draft, chunks: Iterable[Object]) -> wire.EncodedReply:
    failure = {"message": draft.error, "type": draft.error, "param": None, "code": draft.error}
    return wire.server_sent([*chunks, *[{"error": failure}] * bool(draft.error)], done=draft.ends)


def _usage(usage: Usage) -> Object:
    if not usage.stated:
        return {}
    cached = {"cached_tokens": usage.cache_read, "cache_write_tokens": usage.cache_creation}
    counts = {
        "prompt_tokens": usage.input,
        "completion_tokens": usage.output,
        "total_tokens": usage.total,
        "prompt_tokens_details": without_nulls(cached) or None,
        "completion_tokens_details": without_nulls({"reasoning_tokens": usage.reasoning}) or None,
    }
    return {"usage": without_nulls(counts)}
