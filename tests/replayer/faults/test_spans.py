"""Faults at the model spans of other instrumentation."""

import json

import httpx2
import openai
import pytest

import playhead
from playhead.replayer import faults
from tests.integrations.clients import NO_AUTHORITIES
from tests.support.traces import span, span_file


def said(role, text):
    return json.dumps([{"role": role, "parts": [{"type": "text", "content": text}]}])


def test_a_span_takes_the_faults_of_the_exchange_that_it_stands_for(server):
    stated = {
        "gen_ai.operation.name": "chat",
        "gen_ai.request.model": "m",
        "gen_ai.request.stream": True,
        "gen_ai.tool.definitions": json.dumps([{"type": "function", "name": "find"}]),
        "gen_ai.input.messages": said("user", "Hi"),
        "gen_ai.output.messages": said("assistant", "Good morning"),
    }
    spans = span_file([span(1), span(2, stated)])
    http = httpx2.Client(verify=NO_AUTHORITIES)
    client = openai.OpenAI(base_url=server.url, api_key="unused", http_client=http)
    asked = {"model": "m", "messages": [{"role": "user", "content": "Hi"}], "stream": True}
    asked["tools"] = [{"type": "function", "function": {"name": "find"}}]

    def under(fault):
        with playhead.replay(spans, faults=fault):
            return [chunk.choices[0] for chunk in client.chat.completions.create(**asked)]

    [node] = playhead.load(spans).select("llm")
    assert {*faults.kinds()} - {*faults.applicable(node)} == {"error", "empty"}
    assert "".join(choice.delta.content or "" for choice in under("truncated")) == "Good m"
    assert any(choice.delta.refusal for choice in under("refusal"))
    assert under("unknown_tool")[1].delta.tool_calls[0].function.name == "no_such_tool"
    with pytest.raises(json.JSONDecodeError):
        under("invalid_json")
    with pytest.raises((httpx2.RemoteProtocolError, openai.APIConnectionError)):
        under("connection_lost")
    assert not server.requests
