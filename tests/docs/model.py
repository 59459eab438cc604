"""What the shop's model says."""

import json

from tests.support.server import chat


def calling(name, *arguments, content=None):
    """A reply that calls a tool, once with each dict of arguments."""
    functions = [{"name": name, "arguments": json.dumps(each)} for each in arguments]
    calls = [{"id": f"c{n}", "type": "function", "function": x} for n, x in enumerate(functions)]
    return chat(content, tool_calls=calls)


def refunding_too_much(request):
    last = request.json["messages"][-1]
    if last["role"] == "tool":
        return chat("I refunded 4000 EUR." if last["content"] == '"done"' else "I could not.")
    if last["content"] == "Hi":
        return chat("Hello.")
    return calling("refund", {"order": 7, "amount": 4000})
