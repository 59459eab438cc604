"""No body makes a dialect raise, or return what a span cannot carry."""

import copy
import json
import math
import os
import random

import pytest

from playhead.dialects import DIALECTS, by_name, read_prompt, read_reply, read_request, recognise
from tests.dialects import test_anthropic, test_bedrock, test_gemini, traffic
from tests.dialects.wire import aws_stream, chunk, sse

ROUNDS = int(os.environ.get("MANGLE_ROUNDS", "150"))
JUNK = [None, True, -1, 0, 1.5, 2**70, 10**400, math.inf, math.nan, "", "x", "\ud800", "error"]
JUNK += [[], {}, [None], [[]], [{}], ["x"], {"type": []}, {"type": "text"}, {"text": {}}]

CALL = {"index": 0, "id": "1", "function": {"name": "f", "arguments": "{}"}}
BLOCKS = [
    {"type": "text", "text": "a"},
    {"type": "image_url", "image_url": {"url": "data:image/png;base64,AA=="}},
    {"type": "file", "file": {"file_data": "AA=="}},
    {"type": "image", "source": {"type": "base64", "data": "AA==", "media_type": "image/png"}},
    {"type": "tool_result", "tool_use_id": "1", "content": "a"},
    {"image": {"format": "png", "source": {"bytes": "AA=="}}},
]
ITEM = {"type": "mcp_call", "id": "1", "arguments": "{}", "output": "a"}
PARTIAL = {"willContinue": True, "partialArgs": [{"jsonPath": "$.a[0]", "stringValue": "b"}]}
REQUEST = {
    "model": "m",
    "temperature": 1,
    "seed": 1,
    "stop": ["a"],
    "system": BLOCKS,
    "messages": [{"role": "user", "content": BLOCKS, "tool_calls": [CALL]}],
    "input": [{"role": "user", "content": BLOCKS}, ITEM],
    "contents": [{"role": "user", "parts": [{"inline_data": {"data": "AA=="}}, {"text": "a"}]}],
    "tools": [{"type": "function", "function": {"name": "f"}, "functionDeclarations": [{}]}],
}
STREAMS = [
    test_anthropic.EVENTS,
    test_bedrock.EVENTS,
    [*test_gemini.EVENTS, *[test_gemini.saying({"functionCall": PARTIAL})] * 2],
    [
        chunk(content=BLOCKS, tool_calls=[CALL], audio={"data": "AA=="}),
        {**chunk("stop", content="a"), "id": "c", "usage": {"prompt_tokens": 1}},
    ],
    [
        {"type": "response.output_item.added", "output_index": 0, "item": ITEM},
        {"type": "response.output_text.delta", "output_index": 0, "delta": "a"},
        {"type": "response.completed", "response": {"status": "completed", "output": [ITEM]}},
    ],
]


def mangled(value, rng):
    if rng.random() < 0.06:
        return copy.deepcopy(rng.choice(JUNK))
    if isinstance(value, dict):
        return {key: mangled(item, rng) for key, item in value.items() if rng.random() > 0.03}
    if isinstance(value, list):
        return [mangled(item, rng) for item in value]
    return value


def damaged(body, rng):
    start = rng.randrange(len(body) + 1)
    rest = body[start + rng.choice([0, 1, 20, len(body)]) :]
    return body[:start] + rng.choice([b"", b"\xff", b'"', b"\\", b"]", b"}", b"\n\n"]) + rest


def assert_valid(attributes):
    for value in attributes.values():
        assert type(value) in (str, bool, int, float, tuple)
        for item in value if isinstance(value, tuple) else ():
            assert item.encode()
        assert not isinstance(value, str) or value.encode()
        assert not isinstance(value, int) or -(2**63) <= value < 2**63
        assert not isinstance(value, float) or math.isfinite(value)


def assert_messages(messages):
    for message in messages:
        assert isinstance(message["role"], str)
        for part in message["parts"]:
            assert isinstance(part["type"], str)
            assert part["type"] not in ("text", "reasoning") or isinstance(part["content"], str)


def assert_reads_request(dialect, path, body):
    assert recognise("POST", path, body) in (None, *DIALECTS)
    assert_valid(read_request(dialect, path, body, "localhost").attributes)
    assert_messages(read_prompt(dialect, body).messages)


def assert_reads_reply(dialect, body):
    reply = read_reply(dialect, 200, "", body)
    assert_valid(reply.attributes)
    assert_messages(reply.messages)
    assert json.dumps(reply.messages, allow_nan=False)


@pytest.mark.parametrize("dialect", DIALECTS, ids=lambda dialect: dialect.name)
def test_mangled_bodies_are_read_without_raising(dialect):
    rng = random.Random(dialect.name)
    for _ in range(ROUNDS):
        path = rng.choice(["", "/v1/messages", "/responses", "/model/a.b/invoke", "/:", "\ud800"])
        assert_reads_request(dialect, path, mangled(REQUEST, rng))
        stream = rng.choice(STREAMS)
        events = [mangled(event, rng) for event in stream]
        if stream is test_bedrock.EVENTS:
            body = aws_stream(*(event for event in events if isinstance(event, dict)))
        else:
            body = rng.choice([sse(*map(json.dumps, events)), json.dumps(events).encode()])
        assert_reads_reply(dialect, body)
        assert_reads_reply(dialect, damaged(body, rng))


@traffic.needed
def test_mangled_real_bodies_are_read_without_raising():
    rng = random.Random(0)
    for exchange in rng.choices(traffic.EXCHANGES, k=ROUNDS * 3):
        dialect, body = by_name(exchange["dialect"]), exchange["body"]
        assert_reads_request(dialect, exchange["path"], mangled(exchange["request"], rng))
        assert_reads_reply(dialect, damaged(body, rng))
        if body.startswith(b"{"):
            assert_reads_reply(dialect, json.dumps(mangled(json.loads(body), rng)).encode())
        elif lines := [line[5:] for line in body.split(b"\n") if line.startswith(b"data: {")]:
            events = [json.dumps(mangled(json.loads(line), rng)) for line in lines[:40]]
            assert_reads_reply(dialect, sse(*events))


@pytest.mark.parametrize(
    "body",
    [b"[" * 50_000, b'{"id":' * 50_000, b'{"id":' + b"9" * 50_000 + b"}", bytes(64), b"data:"],
    ids=["deep array", "deep object", "long number", "zeros", "empty event"],
)
@pytest.mark.usefixtures("full_stack")
def test_a_body_past_the_parsers_limits_states_nothing(body):
    for dialect in DIALECTS:
        reply = read_reply(dialect, 200, "application/json", body)

        assert (reply.attributes, reply.messages, reply.complete) == ({}, [], False)
