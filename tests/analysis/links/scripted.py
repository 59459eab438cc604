"""Runs of an agent whose model is a marked function that gives scripted turns."""

import json

import playhead
from playhead.analysis.links.check import check_links


def asks(*wanted):
    """A turn that asks for tools. Each is `(id, name, arguments)`."""
    calls = [
        {"id": id, "type": "function", "function": {"name": name, "arguments": json.dumps(given)}}
        for id, name, given in wanted
    ]
    return {"role": "assistant", "content": None, "tool_calls": calls}


class Chat:
    def __init__(self, *offered, history=()):
        self.messages = [*history, {"role": "user", "content": "Help me."}]
        self.tools = [{"type": "function", "function": {"name": name}} for name in offered]

    @playhead.llm
    def model(self, messages, tools):
        return self.turn

    def says(self, turn="Done."):
        self.turn = {"role": "assistant", "content": turn} if isinstance(turn, str) else turn
        self.messages.append(self.model(self.messages, self.tools))
        return self.turn["content"]

    def asks(self, name, arguments, id="a"):
        self.says(asks((id, name, arguments)))

    def told(self, content, id="a"):
        self.messages.append({"role": "tool", "tool_call_id": id, "content": content})


def tool(name, result):
    return playhead.tool(name=name)(lambda **arguments: result)


def recorded(program):
    playhead.agent(name="agent")(program)()
    return playhead.load("last")


def links_of(program):
    return check_links(recorded(program))


def faults(links):
    return [(fault.kind, fault.selector) for fault in links.faults]
