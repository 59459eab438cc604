"""A scripted stand-in for a model, in the format of OpenAI's Responses API, whole or streamed."""

import itertools
import json

import httpx2

from tests.integrations.frameworks import stand_in
from tests.support.server import Reply, Request, event_stream


def _items(turn):
    """`turn` is text, what `stand_in.calls` gives, or a list of output items."""
    if isinstance(turn, list):
        return turn
    if isinstance(turn, str):
        text = {"type": "output_text", "text": turn, "annotations": []}
        message = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed"}
        return [{**message, "content": [text]}]
    return [
        {"type": "function_call", "id": f"fc_{call['id']}", "call_id": call["id"]}
        | call["function"]
        for call in turn["tool_calls"]
    ]


def reply(request, turn):
    usage = {"input_tokens": 11, "output_tokens": 3, "total_tokens": 14}
    usage["input_tokens_details"] = {"cached_tokens": 0, "cache_write_tokens": 0}
    usage["output_tokens_details"] = {"reasoning_tokens": 0}
    whole = {
        "id": f"resp_{len(request.json['input'])}",
        "object": "response",
        "created_at": 1,
        "model": "gpt-4o-2024-08-06",
        "status": "completed",
        "output": _items(turn),
        "parallel_tool_calls": True,
        "tool_choice": "auto",
        "tools": [],
        "usage": usage,
    }
    if not request.json.get("stream"):
        return whole
    begun = {**whole, "status": "in_progress", "output": [], "usage": None}
    events = [{"type": "response.created", "response": begun}]
    for index, item in enumerate(whole["output"]):
        events.append({"type": "response.output_item.added", "output_index": index, "item": item})
        if isinstance(turn, str):
            place = {"item_id": item["id"], "output_index": index, "content_index": 0}
            events += [
                {"type": "response.output_text.delta", **place, "delta": word, "logprobs": []}
                for word in turn.partition(" ")
                if word
            ]
        events.append({"type": "response.output_item.done", "output_index": index, "item": item})
    events.append({"type": "response.completed", "response": whole})
    return event_stream(
        f"event: {event['type']}\ndata: {json.dumps({**event, 'sequence_number': n})}\n\n".encode()
        for n, event in enumerate(events)
    )


def script(*turns):
    """As `stand_in.script`, in whichever of the two formats a request asks for."""
    upcoming = itertools.cycle(turns)

    def respond(request):
        answer = reply if "/responses" in request.path else stand_in.reply
        return answer(request, next(upcoming))

    return respond


def mock_client(respond, bodies):
    """An HTTP client that reaches no network. It adds each request's body to `bodies`."""

    def handle(sent):
        request = Request(sent.method, sent.url.path, sent.headers, sent.content)
        bodies.append(request.json)
        answer = respond(request)
        if isinstance(answer, Reply):
            return httpx2.Response(200, headers=answer.headers, content=b"".join(answer.body))
        return httpx2.Response(200, json=answer)

    return httpx2.AsyncClient(transport=httpx2.MockTransport(handle))
