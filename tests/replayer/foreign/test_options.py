"""Fallbacks, overrides and faults over other people's spans."""

import json

import openai
import pytest

import playhead
from tests.support.replays import divergence
from tests.support.server import chat
from tests.support.traces import span, span_file


def said(role, text):
    return json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]}])


def model(number, asked, answer, parent=1):
    stated = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "m"}
    stated["gen_ai.input.messages"] = said("user", asked)
    return span(number, {**stated, "gen_ai.output.messages": said("assistant", answer)}, parent)


@playhead.tool
def weather(city):
    return f"live in {city}"


@pytest.fixture
def spans():
    tool = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": "weather",
        "gen_ai.tool.call.arguments": '{"city": "Oslo"}',
        "gen_ai.tool.call.result": "rain",
    }
    return span_file([span(1), model(2, "Where?", "Oslo"), span(3, tool), model(4, "rain", "Wet")])


@pytest.fixture
def agent(server):
    server.respond = lambda request: chat("Live")
    client = openai.OpenAI(base_url=server.url, api_key="unused")

    def ask(text):
        messages = [{"role": "user", "content": text}]
        return client.chat.completions.create(model="m", messages=messages).choices[0].message

    return lambda: ask(weather(ask("Where?").content)).content


def sources(replay):
    return [node.source for node in replay.result.nodes[1:]]


def test_spans_are_forked_at_a_tool(spans, agent, server):
    assert 'fallback="llm"' in divergence(agent, spans, override={"tool:weather": "sun"})
    with playhead.replay(spans, override={"tool:weather": "sun"}, fallback="llm") as replay:
        assert agent() == "Live"
    assert (sources(replay), len(server.requests)) == (["recorded", "override", "live"], 1)


def test_spans_are_forked_at_a_model_call(spans, agent, server):
    given = {"llm#1": "Rome", "llm#2": "Dry"}
    with playhead.replay(spans, override=given, fallback="tool") as replay:
        assert agent() == "Dry"
    assert (sources(replay), server.requests) == (["override", "live", "override"], [])


def test_a_fault_leaves_its_span_for_the_retry(spans, agent, server):
    with playhead.replay(spans, faults=["rate_limit@llm#1", "timeout@llm#2"]) as replay:
        assert agent() == "Wet"
    assert sources(replay) == ["fault", "recorded", "recorded", "fault", "recorded"]
    with pytest.raises(TimeoutError), playhead.replay(spans, faults="timeout@tool") as replay:
        agent()
    assert (replay.report.survived, server.requests) == (False, [])


def test_an_override_of_a_duplicate_span_is_an_exception_to_a_wider_fault(agent):
    outer, inner = model(2, "Where?", "Oslo"), model(3, "Where?", "Oslo", parent=2)
    spans = span_file([span(1), outer, inner, model(4, "sun", "Dry")])
    given = {"override": {"llm#1": "Rome"}, "live": "tool", "match": "order"}
    with playhead.replay(spans, faults="rate_limit@llm", **given) as replay:
        assert agent() == "Dry"
    assert replay.report.injected == ("rate_limit@llm#3",)
