"""The providers' own clients, each with a call and a small reply in its wire format.

Each `ask` builds its client from the environment, and gives the objects that the client made.
"""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import anthropic
import boto3
import httpx
import httpx2
import openai
from botocore.config import Config
from google import genai

from tests.dialects.wire import aws_message, sse
from tests.integrations.clients import NO_AUTHORITIES
from tests.support.server import Reply, chat, chat_event, event_stream

KEYS = (
    "OPENAI_API_KEY",
    "AZURE_OPENAI_API_KEY",
    "ANTHROPIC_API_KEY",
    "GEMINI_API_KEY",
    "AWS_ACCESS_KEY_ID",
    "AWS_SECRET_ACCESS_KEY",
)
MESSAGES = [{"role": "user", "content": "Hi"}]
WORDS = ("Hel", "lo.")


@dataclass(frozen=True)
class Call:
    dialect: str
    ask: Callable
    """Takes the server's URL."""
    streamed: bool = False


# Replies. Each says "Hello." to a prompt of 11 tokens.


def _named(*events):
    return [b"event: %b\n%b" % (event["type"].encode(), sse(event)) for event in events]


def _openai_chat(streamed):
    if not streamed:
        return Reply(chat())
    last = chat_event(finish_reason="stop", usage=chat()["usage"])
    return event_stream([*map(chat_event, WORDS), last, sse("[DONE]")])


def _openai_responses(streamed):
    part = {"type": "output_text", "text": "Hello.", "annotations": []}
    item = {"type": "message", "id": "m", "role": "assistant", "status": "completed"}
    whole = {"id": "resp_1", "object": "response", "model": "gpt-4o", "status": "completed"}
    whole |= {"output": [{**item, "content": [part]}]}
    whole |= {"usage": {"input_tokens": 11, "output_tokens": 3, "total_tokens": 14}}
    if not streamed:
        return Reply(whole)
    deltas = [{"type": "response.output_text.delta", "delta": word} for word in WORDS]
    return event_stream(_named(*deltas, {"type": "response.completed", "response": whole}))


def _openai_embeddings(streamed):
    data = [{"object": "embedding", "index": 0, "embedding": [0.25, -0.5]}]
    usage = {"prompt_tokens": 11, "total_tokens": 11}
    return Reply({"object": "list", "model": "small", "data": data, "usage": usage})


def _anthropic(streamed):
    usage = {"input_tokens": 11, "output_tokens": 3}
    start = {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": "claude",
        "usage": usage,
    }
    end = {"stop_reason": "end_turn", "stop_sequence": None}
    if not streamed:
        return Reply({**start, **end, "content": [{"type": "text", "text": "Hello."}]})
    deltas = [{"type": "text_delta", "text": word} for word in WORDS]
    events = _named(
        {"type": "message_start", "message": {**start, "content": []}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        *({"type": "content_block_delta", "index": 0, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": end, "usage": {"output_tokens": 3}},
        {"type": "message_stop"},
    )
    return event_stream(events)


def _gemini(streamed):
    def piece(text, **more):
        candidate = {"content": {"role": "model", "parts": [{"text": text}]}, **more}
        usage = {"promptTokenCount": 11, "candidatesTokenCount": 3, "totalTokenCount": 14}
        return {"candidates": [candidate], "usageMetadata": usage, "modelVersion": "gemini"}

    if not streamed:
        return Reply(piece("Hello.", finishReason="STOP"))
    return event_stream([sse(piece(WORDS[0])), sse(piece(WORDS[1], finishReason="STOP"))])


def _bedrock(streamed):
    counts = {"usage": {"inputTokens": 11, "outputTokens": 3, "totalTokens": 14}}
    if not streamed:
        message = {"role": "assistant", "content": [{"text": "Hello."}]}
        return Reply({"output": {"message": message}, "stopReason": "end_turn", **counts})
    events = [
        ("messageStart", {"role": "assistant"}),
        *(("contentBlockDelta", {"contentBlockIndex": 0, "delta": {"text": w}}) for w in WORDS),
        ("messageStop", {"stopReason": "end_turn"}),
        ("metadata", counts),
    ]
    frames = (aws_message(name, payload) for name, payload in events)
    return Reply(frames, headers={"Content-Type": "application/vnd.amazon.eventstream"})


REPLIES = {
    "openai.chat": _openai_chat,
    "openai.responses": _openai_responses,
    "openai.embeddings": _openai_embeddings,
    "anthropic.messages": _anthropic,
    "gemini.generate": _gemini,
    "bedrock.converse": _bedrock,
}


# Clients.


def _objects(got, streamed):
    return list(got) if streamed else got


async def _objects_async(got, streamed):
    return [each async for each in got] if streamed else got


def _stainless(make, pick, arguments, form, url):
    """openai and anthropic are made by one generator, and have the same forms of call."""
    streamed = arguments.get("stream", False)
    with make(url, httpx2.Client(verify=NO_AUTHORITIES)) as client:
        if form == "raw":
            return _objects(pick(client).with_raw_response.create(**arguments).parse(), streamed)
        if form == "streaming":
            with pick(client).with_streaming_response.create(**arguments) as response:
                return _objects(response.parse(), streamed)
        if form == "helper":
            with pick(client).stream(**_unstreamed(arguments)) as stream:
                return list(stream.text_stream), stream.get_final_message()
        return _objects(pick(client).create(**arguments), streamed)


async def _stainless_async(make, pick, arguments, form, url):
    streamed = arguments.get("stream", False)
    async with make(url, httpx2.AsyncClient(verify=NO_AUTHORITIES)) as client:
        if form == "raw":
            parsed = (await pick(client).with_raw_response.create(**arguments)).parse()
            parsed = await parsed if asyncio.iscoroutine(parsed) else parsed
            return await _objects_async(parsed, streamed)
        if form == "streaming":
            async with pick(client).with_streaming_response.create(**arguments) as response:
                return await _objects_async(await response.parse(), streamed)
        if form == "helper":
            async with pick(client).stream(**_unstreamed(arguments)) as stream:
                return [text async for text in stream.text_stream], await stream.get_final_message()
        return await _objects_async(await pick(client).create(**arguments), streamed)


def _unstreamed(arguments):
    return {name: value for name, value in arguments.items() if name != "stream"}


def _plain(kind):
    return lambda url, http: kind(base_url=url, http_client=http)


def _azure(kind):
    return lambda url, http: kind(azure_endpoint=url, api_version="2024-10-21", http_client=http)


def gemini(how, streamed, url, **options):
    asynchronous = {"verify": NO_AUTHORITIES, "ssl": NO_AUTHORITIES}
    options |= {"client_args": {"verify": NO_AUTHORITIES}, "async_client_args": asynchronous}
    if how == "httpx":
        options["httpx_async_client"] = httpx.AsyncClient(verify=NO_AUTHORITIES)
    name = "generate_content_stream" if streamed else "generate_content"

    async def asked(client):
        async with client.aio as aio:
            got = await getattr(aio.models, name)(model="gemini", contents="Hi")
            return await _objects_async(got, streamed)

    with genai.Client(http_options={"base_url": url, **options}) as client:
        if how != "sync":
            assert client._api_client._use_aiohttp() == (how == "aiohttp")
            return asyncio.run(asked(client))
        return _objects(getattr(client.models, name)(model="gemini", contents="Hi"), streamed)


def bedrock(streamed, url):
    config = Config(retries={"mode": "standard"})
    client = boto3.Session().client("bedrock-runtime", "us-east-1", endpoint_url=url, config=config)
    arguments = {"modelId": "nova", "messages": [{"role": "user", "content": [{"text": "Hi"}]}]}
    if streamed:
        return list(client.converse_stream(**arguments)["stream"])
    return client.converse(**arguments)


def _in_a_loop(function, *arguments):
    return asyncio.run(function(*arguments))


def _calls():
    plain = _plain(openai.OpenAI), _plain(openai.AsyncOpenAI)
    azure = _azure(openai.AzureOpenAI), _azure(openai.AsyncAzureOpenAI)
    claude = _plain(anthropic.Anthropic), _plain(anthropic.AsyncAnthropic)
    talk, text = {"model": "m", "messages": MESSAGES}, {"model": "m", "input": "Hi"}
    every_form = ("create", "raw", "streaming")
    apis = [
        ("openai", "openai.chat", plain, lambda c: c.chat.completions, talk, every_form),
        ("azure", "openai.chat", azure, lambda c: c.chat.completions, talk, ["create"]),
        ("responses", "openai.responses", plain, lambda c: c.responses, text, ["create"]),
        ("embeddings", "openai.embeddings", plain, lambda c: c.embeddings, text, ["create"]),
        (
            "anthropic",
            "anthropic.messages",
            claude,
            lambda c: c.messages,
            {**talk, "max_tokens": 9},
            (*every_form, "helper"),
        ),
    ]
    for streamed, suffix in ((False, "whole"), (True, "streamed")):
        for name, dialect, (sync, other), pick, arguments, forms in apis:
            for form in forms:
                if (name == "embeddings" and streamed) or (form == "helper" and not streamed):
                    continue
                given = pick, {**arguments, "stream": True} if streamed else arguments, form
                ask = partial(_stainless, sync, *given)
                yield f"{name}-{form}-sync-{suffix}", Call(dialect, ask, streamed)
                ask = partial(_in_a_loop, _stainless_async, other, *given)
                yield f"{name}-{form}-async-{suffix}", Call(dialect, ask, streamed)
        for how in ("sync", "aiohttp", "httpx"):
            ask = partial(gemini, how, streamed)
            yield f"gemini-{how}-{suffix}", Call("gemini.generate", ask, streamed)
        yield f"boto3-{suffix}", Call("bedrock.converse", partial(bedrock, streamed), streamed)


CALLS = dict(_calls())


def set_keys(monkeypatch):
    for name in KEYS:
        monkeypatch.setenv(name, f"real-{name.lower()}")


def unset_keys(monkeypatch):
    for name in KEYS:
        monkeypatch.delenv(name)
