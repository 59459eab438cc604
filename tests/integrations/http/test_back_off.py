"""Two rate-limit replies, each asking for 30 seconds, cost a replay none of them.

The recording is made with short waits, which are then lengthened in its replies and in the
client's settings. A replay that really waited would run into the test's timeout.
"""

import json
from dataclasses import replace
from functools import partial

import pytest
import requests
import urllib3
from botocore.retries.standard import ExponentialBackoff

import playhead
from playhead_semconv import HTTP_RESPONSE_HEAD
from tests.integrations import providers
from tests.integrations.clients import exchanges
from tests.support.replays import replayed
from tests.support.server import Reply

pytestmark = [pytest.mark.usefixtures("log"), pytest.mark.timeout(50)]

SHORT, LONG = 0.01, 30


def with_long_waits(recording):
    def lengthened(node):
        if not node.failed:
            return node
        head = json.loads(node.attributes[HTTP_RESPONSE_HEAD])
        head["headers"] = [[k, str(LONG) if k == "Retry-After" else v] for k, v in head["headers"]]
        return replace(node, attributes={**node.attributes, HTTP_RESPONSE_HEAD: json.dumps(head)})

    return replace(recording, nodes=tuple(map(lengthened, recording.nodes)))


def obeying(name, url, wait, monkeypatch):
    return providers.CALLS[name].ask(url)


def gemini(how, url, wait, monkeypatch):
    retries = {"attempts": 3, "initial_delay": wait, "max_delay": wait, "jitter": SHORT}
    return providers.gemini(how, False, url, retry_options=retries)


def bedrock(url, wait, monkeypatch):
    monkeypatch.setattr(ExponentialBackoff, "delay_amount", lambda *_: wait)
    return providers.bedrock(False, url)


def through_litellm(url, wait, monkeypatch):
    import litellm  # It takes seconds to load.

    return litellm.completion("openai/gpt-4o", providers.MESSAGES, api_base=url).choices


def plain(url, wait, monkeypatch):
    class Retry(urllib3.Retry):
        parse_retry_after = staticmethod(float)  # Its own takes only whole seconds.

    with requests.Session() as session:
        session.mount(url, requests.adapters.HTTPAdapter(max_retries=Retry(2)))
        return session.get(url).json()


ASKS = {
    "openai": ("openai.chat", partial(obeying, "openai-create-sync-whole")),
    "openai-async": ("openai.chat", partial(obeying, "openai-create-async-whole")),
    "anthropic": ("anthropic.messages", partial(obeying, "anthropic-create-sync-whole")),
    "anthropic-async": ("anthropic.messages", partial(obeying, "anthropic-create-async-whole")),
    "gemini": ("gemini.generate", partial(gemini, "sync")),
    "gemini-aiohttp": ("gemini.generate", partial(gemini, "aiohttp")),
    "gemini-httpx": ("gemini.generate", partial(gemini, "httpx")),
    "boto3": ("bedrock.converse", bedrock),
    "litellm": ("openai.chat", through_litellm),
    "requests": ("openai.chat", plain),
}


@pytest.mark.parametrize("name", ASKS)
def test_back_off_after_rate_limits_costs_no_real_time(server, monkeypatch, name):
    dialect, ask = ASKS[name]
    headers = {"Retry-After": SHORT, "x-amzn-ErrorType": "ThrottlingException"}
    limited = Reply({"error": {"code": 429, "message": "Slow down."}}, 429, headers)
    replies = iter([limited, limited, providers.REPLIES[dialect](False)])
    server.respond = lambda _: next(replies)
    providers.set_keys(monkeypatch)
    seen = []

    def program(wait):
        return playhead.agent(name="agent")(lambda: seen.append(ask(server.url, wait, monkeypatch)))

    program(SHORT)()
    server.stop()
    replayed(program(LONG), with_long_waits(playhead.load("last")))

    assert [node.output["status"] for node in exchanges()] == [429, 429, 200]
    assert seen[0] == seen[1]
