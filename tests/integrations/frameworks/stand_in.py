"""A scripted stand-in for a model, in OpenAI's chat format, whole or streamed."""

import itertools
import json

from tests.support.server import chat, chat_event, event_stream


def calls(*wanted):
    """A turn that asks for tools. Each is `(name, arguments)`."""
    tool_calls = [
        {
            "id": f"call_{place}_{name}",
            "type": "function",
            "function": {"name": name, "arguments": json.dumps(arguments)},
        }
        for place, (name, arguments) in enumerate(wanted)
    ]
    return {"content": None, "tool_calls": tool_calls}


def reply(request, turn):
    """`turn` is text, or what `calls` gives."""
    message = {"content": turn} if isinstance(turn, str) else turn
    whole = chat(**message) | {"id": f"chatcmpl-{len(request.json['messages'])}"}
    if not request.json.get("stream"):
        return whole
    deltas = [{"content": word} for word in (message["content"] or "").partition(" ") if word]
    deltas += [
        {"tool_calls": [{"index": index, **call}]}
        for index, call in enumerate(message.get("tool_calls", ()))
    ]
    events = []
    for delta in deltas:
        event = json.loads(chat_event().removeprefix(b"data: ")) | {"id": whole["id"]}
        event["choices"][0]["delta"] = {"role": "assistant", **delta}
        events.append(f"data: {json.dumps(event)}\n\n".encode())
    end = chat_event(finish_reason=whole["choices"][0]["finish_reason"], usage=whole["usage"])
    end = end.replace(b"chatcmpl-1", whole["id"].encode())
    return event_stream([*events, end, b"data: [DONE]\n\n"])


def script(*turns):
    """For `server.respond`: gives these turns in order, and then starts again."""
    upcoming = itertools.cycle(turns)
    return lambda request: reply(request, next(upcoming))
