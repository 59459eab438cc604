"""Real exchanges with the providers, and the providers' real clients."""

import asyncio
import json

import pytest

import playhead
from playhead import dialects
from tests.dialects import traffic
from tests.integrations import providers
from tests.integrations.clients import Aiohttp, AsyncHttpx2, Httpx, Requests, exchanges
from tests.support.replays import replayed
from tests.support.server import Reply
from tests.support.shared import shared_rows

pytestmark = pytest.mark.usefixtures("log")

STATED = (
    "gen_ai.response.model",
    "gen_ai.response.finish_reasons",
    "gen_ai.usage.input_tokens",
    "gen_ai.usage.output_tokens",
    "error.type",
)


def reply_of(exchange):
    body = exchange["body"]
    if "stream" in exchange["content_type"]:
        body = iter([body[start : start + 4000] for start in range(0, len(body), 4000)])
    return Reply(body, exchange["status"], {"Content-Type": exchange["content_type"]})


def test_every_real_exchange_replays_byte_for_byte_as_a_model_call(server):
    rows = shared_rows("provider-traffic.jsonl")
    clients, recorded, received = (Httpx, AsyncHttpx2, Requests, Aiohttp), [], []
    assert len(rows) == 259

    for number, (row, exchange) in enumerate(zip(rows, traffic.EXCHANGES, strict=True)):
        server.respond = lambda _, exchange=exchange: reply_of(exchange)
        program = clients[number % len(clients)].program(
            lambda http, row=row: keeping(received, http, server.url + row["path"], row["request"])
        )
        program()
        recorded.append((program, playhead.load("last"), exchange))
        assert received.pop() == (exchange["status"], exchange["body"]), row["source"]
    server.stop()

    for program, recording, exchange in recorded:
        replayed(program, recording)
        assert received.pop() == (exchange["status"], exchange["body"]), exchange["source"]

        # tests/dialects holds this reading against the providers' own clients.
        reply = exchange["status"], exchange["content_type"], exchange["body"]
        stated = dialects.read_reply(dialects.by_name(exchange["dialect"]), *reply).attributes
        [node] = recording.select("llm")
        assert node.attributes["playhead.dialect"] == exchange["dialect"]
        assert {key: node.attributes.get(key) for key in STATED} == {
            key: stated.get(key) for key in STATED
        }
        assert ("error.type" if exchange["status"] != 200 else STATED[2]) in node.attributes


async def keeping(received, http, url, request):
    headers = {"Content-Type": "application/json"}
    received.append(
        await http.fetch("POST", url, body=json.dumps(request).encode(), headers=headers)
    )


def in_recording_and_replay(ask, server, monkeypatch):
    """What the client gave each time. Only the recording has the server, and API keys."""
    seen = []
    program = playhead.agent(name="agent")(lambda: seen.append(ask(server.url)))
    providers.set_keys(monkeypatch)
    program()
    providers.unset_keys(monkeypatch)
    server.stop()
    replayed(program)
    return seen


@pytest.mark.parametrize("name", providers.CALLS)
def test_a_providers_client_gives_equal_objects_in_replay(server, monkeypatch, name):
    call = providers.CALLS[name]
    server.respond = lambda _: providers.REPLIES[call.dialect](call.streamed)

    recorded, served = in_recording_and_replay(call.ask, server, monkeypatch)

    assert recorded
    assert served == recorded
    [node] = exchanges()
    assert (node.kind, node.partial) == ("llm", False)
    assert node.attributes["gen_ai.usage.input_tokens"] == 11
    if call.streamed:
        assert node.output["messages"][0]["parts"] == [{"type": "text", "content": "Hello."}]
        assert node.attributes["gen_ai.usage.output_tokens"] == 3
        assert "gen_ai.response.time_to_first_chunk" in node.attributes


@traffic.needed
@pytest.mark.parametrize(
    "name",
    [
        n
        for n in providers.CALLS
        if not n.startswith("azure")
        and "-raw-" not in n
        and "-streaming-" not in n
        and "-helper-" not in n
    ],
)
def test_a_providers_client_gives_equal_objects_for_a_real_reply(server, monkeypatch, name):
    call = providers.CALLS[name]
    exchange = next(
        each
        for each in traffic.EXCHANGES
        if (each["dialect"], each["status"]) == (call.dialect, 200)
        and ("stream" in each["content_type"]) == call.streamed
    )
    server.respond = lambda _: reply_of(exchange)

    recorded, served = in_recording_and_replay(call.ask, server, monkeypatch)

    assert recorded
    assert served == recorded


@pytest.mark.parametrize("streamed", [False, True], ids=["whole", "streamed"])
@pytest.mark.parametrize("asynchronous", [False, True], ids=["sync", "async"])
@pytest.mark.parametrize(
    ("model", "dialect"),
    [("openai/gpt-4o", "openai.chat"), ("anthropic/claude-sonnet-4-5", "anthropic.messages")],
)
def test_litellm_gives_equal_objects_in_replay(
    server, monkeypatch, model, dialect, asynchronous, streamed
):
    import litellm  # It takes seconds to load.

    server.respond = lambda _: providers.REPLIES[dialect](streamed)
    arguments = {"model": model, "messages": providers.MESSAGES, "stream": streamed}

    async def ask_in_a_loop(url):
        got = await litellm.acompletion(api_base=url, **arguments)
        objects = [each async for each in got] if streamed else [got]
        await litellm.close_litellm_async_clients()
        return objects

    def ask(url):
        if asynchronous:
            return asyncio.run(ask_in_a_loop(url))
        got = litellm.completion(api_base=url, **arguments)
        return list(got) if streamed else [got]

    recorded, served = in_recording_and_replay(ask, server, monkeypatch)

    # It stamps each response with the time, so equal objects must not depend on a quick replay.
    stamps = [draws for draws in playhead.load("last").root.entropy if draws.source == "time.time"]
    assert any(draws.function.startswith("litellm") for draws in stamps)
    assert [each.model_dump() for each in served] == [each.model_dump() for each in recorded]
    [node] = exchanges()
    assert (node.kind, node.attributes["gen_ai.usage.input_tokens"]) == ("llm", 11)
