"""100 real GPT-4o runs, served from loopback to the real client."""

import copy
import json
import re

import openai
import pytest

import playhead
from tests.support.replays import divergence
from tests.support.server import chat
from tests.support.shared import shared_rows


class Airline:
    """An agent that has the conversation of one real run. The customer's turns are scripted."""

    def __init__(self, url):
        self.client = openai.OpenAI(base_url=f"{url}/v1", api_key="unused", max_retries=0)
        self.script, self.tool_bodies_run = [], 0

    def tool(self, name, result):
        @playhead.tool(name=name)
        def call(**arguments):
            self.tool_bodies_run += 1
            return result

        return call

    @playhead.agent
    def converse(self, task_id):
        messages = []
        for scripted in self.script:
            if scripted["role"] == "assistant":
                reply = self.client.chat.completions.create(model="gpt-4o", messages=messages)
                messages.append(reply.choices[0].message.model_dump(exclude_none=True))
            elif scripted["role"] == "tool":
                [call] = messages[-1]["tool_calls"]
                tool = self.tool(call["function"]["name"], scripted["content"])
                result = tool(**json.loads(call["function"]["arguments"]))
                messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
            else:
                messages.append(scripted)
        return messages[-1]["content"]


def with_a_word_changed(script, number):
    """Change one word of one customer turn. Gives its place, and the model call it reaches."""
    script = copy.deepcopy(script)
    turns = [i for i, message in enumerate(script[:-1]) if message["role"] == "user"]
    place = turns[number % len(turns)]
    words = list(re.finditer(r"(?<!\S)[A-Za-z]+(?![^\s,.?!])", script[place]["content"]))
    word = words[number % len(words)]
    text = script[place]["content"]
    script[place]["content"] = text[: word.start()] + "zeppelin" + text[word.end() :]
    call = 1 + sum(message["role"] == "assistant" for message in script[:place])
    return script, place, call, word[0]


@pytest.mark.slow
def test_100_airline_runs_record_replay_and_diverge_on_one_word(log, server):
    runs = shared_rows("airline-runs.jsonl")
    agent = Airline(server.url)
    server.respond = lambda request: chat(**agent.script[len(request.json["messages"])])
    recordings = []
    for run in runs:
        agent.script = run["messages"]
        agent.converse(run["task_id"])
        recordings.append(playhead.load("last"))
    server.stop()

    assert len({recording.id for recording in recordings}) == 100
    assert sum(len(recording.select("llm")) for recording in recordings) == 1381
    assert sum(len(recording.select("tool")) for recording in recordings) == 621
    assert agent.tool_bodies_run == 621
    size = sum(file.stat().st_size for file in log.rglob("*"))
    print(f"log bytes per run: {size / 100:.0f}")
    assert size <= 100 * 25_000

    for number, (run, recording) in enumerate(zip(runs, recordings, strict=True)):
        agent.script = run["messages"]
        with playhead.replay(recording.id) as replay:
            assert agent.converse(run["task_id"]) == recording.output
        assert recording.digest is not None
        assert replay.result.digest == recording.digest

        agent.script, place, call, word = with_a_word_changed(run["messages"], number)
        message = divergence(lambda run=run: agent.converse(run["task_id"]), recording)
        assert f"Divergence at llm#{call} " in message
        assert f"messages[{place}].content" in message
        assert f"[-{word}-]" in message
        assert "{+zeppelin+}" in message
    assert agent.tool_bodies_run == 621
