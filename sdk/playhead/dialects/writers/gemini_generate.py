"""Writes replies of Gemini's generateContent."""

from collections.abc import Iterator
from urllib.parse import parse_qs

from playhead.dialects.fields import Object, without_nulls
from playhead.dialects.readers.gemini_generate import FINISH_REASONS
from playhead.dialects.writers import wire
from playhead.dialects.writers.draft import Draft, DraftChoice, DraftPart, RequestInfo, Usage

_REASONS = {
    "stop": "STOP",
    "tool_call": "STOP",
    "length": "MAX_TOKENS",
    "content_filter": "SAFETY",
    "error": "OTHER",
}


def write(draft: Draft, request: RequestInfo) -> wire.EncodedReply:
    if not request.streamed:
        candidates = [
            _candidate(index, [_part(part, part.content) for part in _valid_parts(choice)])
            | _ending(choice)
            for index, choice in enumerate(draft.choices)
        ]
        return wire.json_body(_response(draft, candidates) | _usage(draft.usage))
    events = list(_events(draft))
    if draft.error:
        events.append({"error": {"code": 500, "message": draft.error, "status": draft.error}})
    if request.query is None or "sse" in parse_qs(request.query).get("alt", ()):
        return wire.server_sent(events)
    return wire.json_array(events, closed=draft.ends or bool(draft.error))


def _is_malformed(part: DraftPart) -> bool:
    return part.kind == "tool_call" and not isinstance(part.arguments, dict)


def _valid_parts(choice: DraftChoice) -> list[DraftPart]:
    return [part for part in choice.parts if not _is_malformed(part)]


def _ending(choice: DraftChoice) -> Object:
    # Gemini's arguments must be an object. For anything else it reports an error and no call.
    if bad := next(filter(_is_malformed, choice.parts), None):
        message = f"Malformed function call: {bad.name}({bad.content})"
        return {"finishReason": "MALFORMED_FUNCTION_CALL", "finishMessage": message}
    return {"finishReason": choice.finish.word(_REASONS, FINISH_REASONS).upper()}


def _part(part: DraftPart, content: str) -> Object:
    if part.kind == "tool_call":
        call = {"id": part.id if part.has_own_id else None, "name": part.name}
        return {"functionCall": without_nulls(call) | {"args": part.arguments}}
    if part.kind == "blob":
        return {"inlineData": {"mimeType": part.name, "data": content}}
    return {"text": content, "thought": True} if part.kind == "reasoning" else {"text": content}


def _candidate(index: int, parts: list[Object]) -> Object:
    return {"content": {"parts": parts, "role": "model"}, "index": index}


def _response(draft: Draft, candidates: list[Object]) -> Object:
    identity = {"modelVersion": draft.model, "responseId": draft.id or draft.digest}
    return {"candidates": candidates, **identity}


def _events(draft: Draft) -> Iterator[Object]:
    last = []
    for index, choice in enumerate(draft.choices):
        pieces = []
        for part in _valid_parts(choice):
            is_whole = part.kind in ("tool_call", "blob")
            texts = [part.content] if is_whole else wire.words(part.content)
            pieces += [_part(part, text) for text in texts]
        # The ending comes with the last piece, so that every chunk has something to read.
        yield from (_response(draft, [_candidate(index, [piece])]) for piece in pieces[:-1])
        last.append(_candidate(index, pieces[-1:]) | (_ending(choice) if draft.ends else {}))
    yield _response(draft, last) | (_usage(draft.usage) if draft.ends else {})


def _usage(usage: Usage) -> Object:
    counts = {
        "promptTokenCount": usage.input,
        "candidatesTokenCount": max(0, usage.output - (usage.reasoning or 0)),
        "totalTokenCount": usage.total,
        "cachedContentTokenCount": usage.cache_read,
        "thoughtsTokenCount": usage.reasoning,
    }
    return {"usageMetadata": without_nulls(counts)} if usage.stated else {}
