"""The scripted model of the services. Each reply quotes the user, so that a mix-up shows."""

import json
import uuid

from tests.support.server import chat, event_stream


def respond(request):
    body = request.json
    message = _reply(body["messages"][-1])
    if not body.get("stream"):
        return chat(**message)
    if calls := message.get("tool_calls"):
        return event_stream(_events([{"tool_calls": [{"index": 0, **calls[0]}]}], "tool_calls"))
    words = [{"content": f"{word} "} for word in message["content"].split()]
    return event_stream(_events(words, "stop"))


def _reply(last):
    text = last["content"]
    if last["role"] == "tool":
        return {"content": f"I have looked. {text}."}
    if text.startswith("Is this safe?"):
        return {"content": "Safe."}
    if text.startswith("Summarise:"):
        return {"content": f"In short: {text.splitlines()[1]}"}
    if name := {"Where": "find_orders", "Refund": "refund"}.get(text.split()[0]):
        function = {"name": name, "arguments": "{}"}
        call = {"id": f"call_{uuid.uuid4().hex}", "type": "function", "function": function}
        return {"content": None, "tool_calls": [call]}
    return {"content": f"You said: {text}"}


def _events(deltas, reason):
    chunk = {"id": f"chatcmpl-{uuid.uuid4().hex}", "object": "chat.completion.chunk", "created": 1}
    for delta in [*deltas, {}]:
        choice = {"index": 0, "delta": {"role": "assistant", **delta}}
        choices = [choice | {"finish_reason": None if delta else reason}]
        yield f"data: {json.dumps(chunk | {'model': 'gpt-4o', 'choices': choices})}\n\n".encode()
    yield b"data: [DONE]\n\n"
