"""Each HTTP client, and the providers' clients that are not OpenAI's or Anthropic's."""

import asyncio
import json

import aiohttp
import boto3
import pytest
from botocore.config import Config

import playhead
from playhead.replayer import faults
from tests.integrations import providers as others
from tests.integrations.clients import CLIENTS, described
from tests.replayer.faults import providers
from tests.support.server import Reply, event_stream


def outcome(program):
    try:
        return program()
    except Exception as error:
        return described(error)


def injected(program, fault, ref="last"):
    with playhead.replay(ref, faults=fault):
        return outcome(program)


def test_a_timeout_is_the_clients_own(client, server, hold):
    patience = [60]
    program = client.program(lambda http: http.fetch("GET", server.url, timeout=patience[-1]))
    program()
    recording = playhead.load("last")
    server.respond = lambda _: hold()
    patience.append(0.02)
    real = outcome(program)

    assert "Timeout" in real
    assert injected(program, "timeout@http", recording) == real
    assert injected(program, "delay=60s@http", recording) == real


def test_aiohttps_total_timeout_is_a_plain_one(log, server, hold):
    total = [60]

    @playhead.agent
    async def fetch():
        async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total[-1])) as session:
            return (await session.get(server.url)).status

    asyncio.run(fetch())
    recording = playhead.load("last")
    server.respond = lambda _: hold()
    total.append(0.05)
    real = outcome(lambda: asyncio.run(fetch()))
    total.append(60)

    assert injected(lambda: asyncio.run(fetch()), "timeout", recording) == real
    assert real == "builtins.TimeoutError: "


def test_a_lost_stream_is_the_clients_own_error(client, server):
    events = [event.encode() for event in providers.Chat().events(providers.Answer())]
    asked = {
        "body": json.dumps({"model": "m", "messages": [], "stream": True}).encode(),
        "headers": {"Content-Type": "application/json"},
    }
    url = f"{server.url}/chat/completions"
    program = client.program(lambda http: http.fetch("POST", url, **asked))
    server.respond = lambda _: event_stream(events)
    program()
    recording = playhead.load("last")
    server.respond = lambda _: event_stream(providers.hanging_up(events[:3]))
    real = outcome(program)

    assert "Error" in real
    assert injected(program, "connection_lost", recording) == real


def test_a_request_fails_or_comes_back_empty_and_its_retry_does_not(client, server):
    bodies = [({"hits": [1]}, b"{}"), ([1], b"[]"), ("text", b"")]
    body, emptied = bodies[CLIENTS.index(client) % len(bodies)]
    server.respond = lambda _: Reply(body)

    async def until_answered(http):
        replies = [await http.fetch("GET", server.url)]
        while replies[-1][0] != 200 or replies[-1][1] == emptied:
            replies.append(await http.fetch("GET", server.url))
        return replies

    program = client.program(until_answered)
    [usual] = program()

    got = injected(program, ["error@http", "empty@http"])
    assert got == [(500, b"Internal Server Error"), (200, emptied), usual]


def other(name, server, monkeypatch):
    """Record one call. Gives a program that makes it again."""
    call = others.CALLS[name]
    others.set_keys(monkeypatch)
    server.respond = lambda _: others.REPLIES[call.dialect](call.streamed)
    program = playhead.agent(name="agent")(lambda: call.ask(server.url))
    program()
    return program


@pytest.mark.parametrize("name", ["gemini-sync-whole", "gemini-aiohttp-streamed"])
def test_gemini_meets_faults_in_its_own_format(log, server, monkeypatch, name):
    program = other(name, server, monkeypatch)

    def last(fault):
        got = injected(program, fault)
        return got[-1] if isinstance(got, list) else got

    assert "ClientError: 429 RESOURCE_EXHAUSTED" in last("rate_limit")
    assert "ServerError: 500 INTERNAL" in last("server_error")
    assert "JSON" in last("invalid_json")
    refused, cut = last("refusal"), last("truncated")
    assert (refused.candidates[0].finish_reason.value, refused.text) == ("SAFETY", None)
    assert (cut.candidates[0].finish_reason.value, cut.text) == ("MAX_TOKENS", "Hel")


@pytest.mark.parametrize("streamed", [False, True], ids=["whole", "streamed"])
def test_bedrock_meets_faults_as_it_would_from_a_server(log, server, hold, streamed):
    session = boto3.Session("unused", "unused", region_name="us-east-1")
    patient, impatient = (
        session.client(
            "bedrock-runtime",
            endpoint_url=server.url,
            config=Config(retries={"total_max_attempts": 1}, read_timeout=seconds),
        )
        for seconds in (60, 0.02)
    )
    tool = {"toolSpec": {"name": "find", "inputSchema": {"json": providers.SCHEMA}}}
    asked = {"modelId": "nova", "messages": [], "toolConfig": {"tools": [tool]}}

    def program(client=patient):
        with playhead.run("ask"):
            if streamed:
                return json.dumps(list(client.converse_stream(**asked)["stream"]))
            return json.dumps(client.converse(**asked))

    server.respond = lambda _: others.REPLIES["bedrock.converse"](streamed)
    program()
    recording = playhead.load("last")

    def met(fault):
        return injected(program, fault, recording)

    assert "ThrottlingException" in met("rate_limit")
    assert "InternalServerException" in met("server_error")
    assert '"stopReason": "content_filtered"' in met("refusal")
    assert '"stopReason": "max_tokens"' in met("truncated")
    assert '"name": "no_such_tool"' in met("unknown_tool")
    assert "no_such_argument" in met("invalid_arguments")
    assert "Hel" not in met("invalid_json") or "lo." not in met("invalid_json")
    if streamed:
        whole = others.REPLIES["bedrock.converse"](True)
        server.respond = lambda _: Reply(
            providers.hanging_up([next(whole.body)]), 200, whole.headers
        )
        assert met("connection_lost") == outcome(program)
    server.respond = lambda _: hold()
    assert met("timeout") == outcome(lambda: program(impatient))


def test_embeddings_get_no_fault_that_needs_a_message(log, server, monkeypatch):
    other("embeddings-create-sync-whole", server, monkeypatch)
    [node] = playhead.load("last").select("llm")
    expected = ["timeout", "rate_limit", "server_error", "invalid_json", "delay"]
    assert faults.applicable(node) == expected
