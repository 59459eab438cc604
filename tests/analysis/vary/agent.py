"""A small agent for `playhead vary` to run. The tools tell the witness when they run."""

import json
import os
import random
import urllib.parse
from pathlib import Path

import urllib3

import playhead


def ran(name):
    Path(os.environ["WITNESS"]).write_text(f"{name} ")


@playhead.tool
def lookup(url, order, call_id):
    ran("lookup")
    stock = urllib3.request("GET", f"{url}/stock/{urllib.parse.quote(order)}").json()
    return {"role": "tool", "tool_call_id": call_id, "content": json.dumps(stock)}


@playhead.tool
def refund(url, order, call_id):
    ran("refund")
    return {"role": "tool", "tool_call_id": call_id, "content": "sent"}


def ask(url, messages):
    for _ in range(3):
        body = {"model": "gpt-4o", "messages": messages}
        reply = urllib3.request("POST", f"{url}/v1/chat/completions", json=body, retries=False)
        if reply.status == 200:
            return reply.json()
    raise RuntimeError("no model")


@playhead.agent
def support(url, signed=False):
    random.random()
    messages = [{"role": "user", "content": "Where is order A1?"}]
    while True:
        reply = ask(url, messages)
        messages.append(message := reply["choices"][0]["message"])
        for call in message.get("tool_calls", ()):
            tool = {"lookup": lookup, "refund": refund}[call["function"]["name"]]
            messages.append(
                tool(url, json.loads(call["function"]["arguments"])["order"], call["id"])
            )
        if not message.get("tool_calls") and message["content"] != "Thinking.":
            playhead.check("polite", "Go away" not in message["content"])
            return [messages, reply, random.random()] if signed else message["content"]


if __name__ == "__main__":
    import sys

    print(support(sys.argv[1]))
