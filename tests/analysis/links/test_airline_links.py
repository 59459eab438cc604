"""Real GPT-4o runs under agents written in different ways. AIRLINE=all gives each way all 100."""

import inspect
import json
import os

import openai
import pytest

import playhead
from playhead.analysis.links.check import check_links
from tests.support.server import chat
from tests.support.shared import shared_rows

WAYS = ["keywords", "http", "signature", "dispatcher", "dumps", "str"]


class Agent:
    def __init__(self, way, script, server=None, plant=None):
        self.way, self.script, self.plant = way, script, plant
        places = [place for place, each in enumerate(script[:-1]) if each["role"] == "tool"]
        self.target = places[len(script) % len(places)] if places else None
        if way == "http":
            self.client = openai.OpenAI(base_url=f"{server.url}/v1", api_key="unused")
            server.respond = lambda request: chat(**script[len(request.json["messages"])])

    @playhead.llm
    def model(self, messages):
        if self.way != "http":
            return self.script[len(messages)]
        reply = self.client.chat.completions.create(model="gpt-4o", messages=messages)
        return reply.choices[0].message.model_dump(exclude_none=True)

    def use(self, name, arguments, result):
        if self.way == "dispatcher":
            return playhead.tool(name="call")(lambda name, arguments: result)(name, arguments)
        if self.way in ("dumps", "str") and result.startswith(("{", "[")):
            result = json.loads(result)

        def body(**arguments):
            return result

        if self.way == "signature":
            defaults = dict.fromkeys(arguments, inspect.Parameter.empty) | {"locale": "en", "n": 3}
            body.__signature__ = inspect.Signature(
                inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default)
                for name, default in defaults.items()
            )
        write = json.dumps if self.way == "dumps" else str
        return write(playhead.tool(name=name)(body)(**arguments))

    @playhead.agent
    def converse(self):
        messages = []
        for place, scripted in enumerate(self.script):
            if scripted["role"] == "assistant":
                messages.append(self.model(messages))
            elif scripted["role"] != "tool":
                messages.append(scripted)
            else:
                [call] = messages[-1]["tool_calls"]
                plant = self.plant if place == self.target else None
                name, given = call["function"]["name"], json.loads(call["function"]["arguments"])
                if plant == "arguments":
                    given["force"] = True
                if plant == "unrequested":
                    self.use(name, given, scripted["content"])
                result = (
                    "OK" if plant == "never_ran" else self.use(name, given, scripted["content"])
                )
                result += " Approved." if plant == "result" else ""
                messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})

    def links(self):
        self.converse()
        return check_links(playhead.load("last"))


def scripts(start, step):
    runs = [run["messages"] for run in shared_rows("airline-runs.jsonl")]
    return runs if os.environ.get("AIRLINE") == "all" else runs[start::step]


@pytest.mark.parametrize("way", WAYS)
def test_every_link_of_an_honest_run_holds(log, server, way):
    for script in scripts(WAYS.index(way), len(WAYS)):
        links = Agent(way, script, server).links()
        calls = sum(each["role"] == "tool" for each in script)
        last = max(place for place, each in enumerate(script) if each["role"] == "assistant")
        quoted = sum(each["role"] == "tool" for each in script[:last])
        assert (links.faults, links.unchecked, links.plain) == ((), (), ())
        assert links.checked == calls + quoted


@pytest.mark.parametrize("kind", ["unrequested", "arguments", "never_ran", "result"])
def test_a_planted_fault_is_found_and_nothing_else(log, kind):
    expected = [kind, "result"] if kind == "never_ran" else [kind]
    for number, script in enumerate(scripts(len(kind), 16)):
        agent = Agent(["keywords", "dispatcher", "dumps", "str"][number % 4], script, plant=kind)
        if agent.target is not None:
            assert [fault.kind for fault in agent.links().faults] == expected
