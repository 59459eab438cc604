"""Every fault, at real exchanges with the providers. `EXHAUSTIVE=1` takes all of them."""

import json
import os

import httpx
import pytest

import playhead
from playhead import dialects
from playhead.replayer import faults
from tests.dialects import traffic

REASONS = {"truncated": "length", "unknown_tool": "tool_call", "invalid_arguments": "tool_call"}


def chosen():
    """One for each dialect, streamed and whole. It offers tools if any does."""
    good = [each for each in traffic.EXCHANGES if each["status"] == 200]
    sorts = {
        (each["dialect"], "stream" in each["content_type"]): each
        for each in sorted(good, key=lambda each: ("tools" in each["request"], -len(each["body"])))
    }
    return (good if os.environ.get("EXHAUSTIVE") else list(sorts.values())) or [None]


@traffic.needed
@pytest.mark.parametrize("exchange", chosen(), ids=lambda each: each and each["dialect"])
def test_each_fault_that_applies_reads_as_what_it_is(log, exchange):
    headers = {"content-type": exchange["content_type"]}
    answer = httpx.MockTransport(
        lambda _: httpx.Response(200, headers=headers, content=exchange["body"])
    )
    client = httpx.Client(transport=answer, base_url="http://127.0.0.1", trust_env=False)

    @playhead.agent
    def ask():
        return client.post(exchange["path"], json=exchange["request"], params={"alt": "sse"})

    ask()
    recording = playhead.load("last")
    [node] = recording.select("llm")
    dialect = dialects.by_name(node.attributes["playhead.dialect"])
    for kind in faults.applicable(node)[1:-1]:
        with playhead.replay(recording, faults=kind):
            if kind == "connection_lost":
                with pytest.raises(httpx.RemoteProtocolError):
                    ask()
                continue
            got = ask()
        reply = dialects.read_reply(
            dialect, got.status_code, got.headers["content-type"], got.content
        )
        assert got.content != node.body
        assert got.status_code == {"rate_limit": 429, "server_error": 500}.get(kind, 200)
        if kind == "invalid_json" and "stream" not in exchange["content_type"]:
            with pytest.raises(json.JSONDecodeError):
                got.json()
        if kind in (*REASONS, "refusal"):
            assert reply.complete
            assert reply.streamed == ("stream" in exchange["content_type"])
        if kind in REASONS:
            assert reply.messages[0]["finish_reason"] == REASONS[kind]
