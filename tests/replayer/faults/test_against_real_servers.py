"""The same client code meets a server that misbehaves, and then the injected fault."""

import asyncio
import inspect
import json
import time

import anthropic
import httpx2
import openai
import pytest
from openai.lib.streaming.chat import ChatCompletionStreamState

import playhead
from playhead.replayer import faults
from tests.integrations.clients import NO_AUTHORITIES, PATIENT
from tests.replayer.faults import providers
from tests.replayer.faults.providers import SCHEMA, TEXT, Answer

TALK = [{"role": "user", "content": "Where is A-1042?"}]
RETRIED = ("timeout", "rate_limit", "server_error")


async def settled(value):
    return await value if inspect.isawaitable(value) else value


async def read(stream, seen):
    if hasattr(stream, "__aiter__"):
        async for event in stream:
            seen.append(event)
    else:
        for event in stream:
            seen.append(event)


async def chat(client, streamed, events):
    tools = [{"type": "function", "function": {"name": "find", "parameters": SCHEMA}}]
    create = client.chat.completions.create
    got = await settled(create(model="m", messages=TALK, tools=tools, stream=streamed))
    if streamed:
        await read(got, events)
        state = ChatCompletionStreamState()
        for event in events:
            state.handle_chunk(event)
        got = state.current_completion_snapshot
    [choice] = got.choices
    calls = [(c.function.name, c.function.arguments) for c in choice.message.tool_calls or ()]
    return choice.finish_reason, choice.message.content, choice.message.refusal, calls


async def responses(client, streamed, events):
    tools = [{"type": "function", "name": "find", "parameters": SCHEMA}]
    got = await settled(
        client.responses.create(model="m", input=TALK, tools=tools, stream=streamed)
    )
    if streamed:
        await read(got, events)
        assert events[-1].type == f"response.{events[-1].response.status}"
        got = events[-1].response
    blocks = [block for item in got.output if item.type == "message" for block in item.content]
    refusal = "".join(block.refusal for block in blocks if block.type == "refusal")
    calls = [(item.name, item.arguments) for item in got.output if item.type == "function_call"]
    reason = got.incomplete_details.reason if got.incomplete_details else got.status
    return reason, got.output_text, refusal, calls


async def messages(client, streamed, events):
    tools = [{"name": "find", "input_schema": SCHEMA}]
    asked = {"model": "m", "max_tokens": 99, "messages": TALK, "tools": tools}
    if not streamed:
        got = await settled(client.messages.create(**asked))
    elif isinstance(client, anthropic.Anthropic):
        with client.messages.stream(**asked) as stream:
            await read(stream, events)
            got = stream.get_final_message()
    else:
        async with client.messages.stream(**asked) as stream:
            await read(stream, events)
            got = await stream.get_final_message()
    text = "".join(block.text for block in got.content if block.type == "text")
    calls = [(b.name, json.dumps(b.input)) for b in got.content if b.type == "tool_use"]
    return got.stop_reason, text, None, calls


APIS = {
    "chat": (providers.Chat(), chat, openai.OpenAI, openai.AsyncOpenAI),
    "responses": (providers.Responses(), responses, openai.OpenAI, openai.AsyncOpenAI),
    "messages": (providers.Messages(), messages, anthropic.Anthropic, anthropic.AsyncAnthropic),
}


def judged_text(text):
    if not text or text == TEXT:
        return "whole" if text else "none"
    return "cut" if TEXT.startswith(text) else "other"


def judged_call(name, text):
    if name != "find":
        return "no such tool"
    try:
        return "valid" if "order" in json.loads(text) else "against the schema"
    except ValueError:
        return "not JSON"


def judged_error(error):
    """Two servers differ in their words, so only the client's own are compared."""
    own_words = not isinstance(error, json.JSONDecodeError) and not hasattr(error, "status_code")
    body = getattr(error, "body", None)
    return {
        "raised": type(error),
        "message": str(error) if own_words else None,
        "cause": type(error.__cause__) if not hasattr(error, "status_code") else None,
        "status": getattr(error, "status_code", None),
        "code": body and (body["error"]["type"] if "error" in body else body["code"]),
    }


def program(api, url, is_async, streamed, retries=0, first_patience=PATIENT):
    _, ask, *classes = APIS[api]
    attempts, events = [], []

    def count(request):
        attempts.append(request)
        if len(attempts) == 1:  # A retry must not time out on a busy machine.
            request.extensions["timeout"]["read"] = first_patience

    async def count_async(request):
        count(request)

    async def run():
        make, hook = (httpx2.AsyncClient, count_async) if is_async else (httpx2.Client, count)
        http = make(verify=NO_AUTHORITIES, event_hooks={"request": [hook]})
        client = classes[is_async](api_key="k", base_url=url, max_retries=retries, http_client=http)
        try:
            reason, text, refusal, calls = await ask(client, streamed, events)
            seen = {"reason": reason, "text": judged_text(text), "refusal": bool(refusal)}
            seen["calls"] = [judged_call(name, given) for name, given in calls]
        except Exception as error:
            seen = judged_error(error)
        await settled(client.close())
        return seen | {"attempts": len(attempts), "streamed": bool(events)}

    with playhead.run("ask"):
        return asyncio.run(run())


@pytest.fixture(autouse=True)
def short_back_off(monkeypatch):
    for library in (openai, anthropic):
        monkeypatch.setattr(library._base_client, "INITIAL_RETRY_DELAY", 0.001)


def once(first, then):
    return lambda request: first() if request.headers["x-stainless-retry-count"] == "0" else then()


def patience(fault):
    return 0.02 if fault == "timeout" else PATIENT


def forms(api, *names):
    return [
        pytest.param(api, "async" in name, "streamed" in name, id=f"{api}-{name}")
        for name in names or ("sync-whole", "sync-streamed", "async-whole", "async-streamed")
    ]


@pytest.mark.parametrize(
    ("api", "is_async", "streamed"),
    [*forms("chat"), *forms("messages"), *forms("responses", "sync-streamed", "async-whole")],
)
def test_a_fault_does_to_the_client_what_the_server_would(api, is_async, streamed, server, hold):
    provider, how = APIS[api][0], (api, server.url, is_async, streamed)
    text, call = Answer(), Answer(tool="find")
    every = ["connection_lost"] * streamed + ["invalid_json", "refusal", "truncated"]
    every += ["unknown_tool", "invalid_arguments"]
    cases = [(text, fault, retries) for fault in RETRIED for retries in (0, 2)]
    cases += [(text, fault, 2) for fault in every]
    cases += [(call, fault, 2) for fault in ("truncated", "invalid_arguments")]

    real, injected, usual, recordings = {}, {}, {}, {}
    for case in cases:
        answer, fault, retries = case
        server.respond = once(
            lambda f=fault, a=answer: providers.misbehave(provider, f, a, streamed, hold),
            lambda a=answer: providers.reply(provider, a, streamed),
        )
        real[case] = program(*how, retries, patience(fault))
    playhead.init()
    for answer in (text, call):
        server.respond = lambda _, a=answer: providers.reply(provider, a, streamed)
        usual[answer], recordings[answer] = program(*how), playhead.load("last")
    server.stop()
    for case in cases:
        answer, fault, retries = case
        with playhead.replay(recordings[answer], faults=f"{fault}@llm#1") as replay:
            injected[case] = program(*how, retries, patience(fault))
        sources = [node.source for node in replay.result.select("llm")]
        assert sources == ["fault", "recorded"][: injected[case]["attempts"]]

    for case in cases:
        assert injected[case] == real[case], case
    assert all(real[case] != usual[case[0]] for case in cases)
    assert all(real[text, fault, 2] == usual[text] | {"attempts": 2} for fault in RETRIED)
    assert faults.applicable(recordings[text].select("llm")[0]) == [*RETRIED, *every, "delay"]


@pytest.mark.parametrize(("api", "is_async", "streamed"), [*forms("chat"), *forms("messages")])
def test_a_delay_is_a_timeout_only_past_the_clients_patience(api, is_async, streamed, server, hold):
    provider, how = APIS[api][0], (api, server.url, is_async, streamed)

    def after(wait):
        return lambda _: (wait(), providers.reply(provider, Answer(), streamed))[1]

    server.respond = after(hold)
    impatient = program(*how, 0, 0.02)
    playhead.init()
    server.respond = after(lambda: time.sleep(0.01))
    patient = program(*how)
    server.stop()

    with playhead.replay("last", faults="delay=10ms"):
        assert program(*how) == patient
    with playhead.replay("last", faults="delay=60s"):
        assert program(*how, 0, 0.02) == impatient
    assert patient["text"] == "whole"
    assert impatient["raised"].__name__ == "APITimeoutError"
