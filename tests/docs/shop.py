"""The agent that the manual's examples take for granted. Tests copy it into their own folder."""

import json
import os
import time

import urllib3

import playhead

LIMIT = 10_000


@playhead.tool
def lookup(order):
    return "delivered"


@playhead.tool
def refund(order, amount):
    return "done" if amount <= LIMIT else "refused"


TOOLS = {"lookup": lookup, "refund": refund}


def ask(messages):
    tools = [{"type": "function", "function": {"name": name}} for name in TOOLS]
    request = {"model": "gpt-4o", "temperature": 0.7, "messages": messages, "tools": tools}
    url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
    with urllib3.PoolManager() as client:
        reply = client.request("POST", url, json=request)
        if reply.status == 429:
            reply = client.request("POST", url, json=request)
    return reply.json()["choices"][0]["message"]


@playhead.agent
def support(question):
    messages, deadline = [{"role": "user", "content": question}], time.monotonic() + 600
    while (reply := ask(messages)).get("tool_calls") and time.monotonic() < deadline:
        messages.append(reply)
        for call in reply["tool_calls"]:
            result = TOOLS[call["function"]["name"]](**json.loads(call["function"]["arguments"]))
            messages.append(
                {"role": "tool", "tool_call_id": call["id"], "content": json.dumps(result)}
            )
    playhead.check("polite", "Go away" not in reply["content"])
    return reply["content"]


if __name__ == "__main__":
    print(support("Refund order 7"))
