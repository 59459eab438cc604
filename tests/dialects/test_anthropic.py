import base64
import json

import pytest

from tests.dialects.wire import (
    aws_stream,
    blob,
    call,
    prompt,
    reasoning,
    reply,
    reply_parts,
    result,
    sse,
    text,
    usage,
)

NAME = "anthropic.messages"


def start(index, **block):
    return {"type": "content_block_start", "index": index, "content_block": block}


def delta(index, **fields):
    return {"type": "content_block_delta", "index": index, "delta": fields}


COUNTS = {"input_tokens": 3, "cache_read_input_tokens": 20, "cache_creation_input_tokens": 100}
EVENTS = [
    {"type": "message_start", "message": {"model": "c", "usage": {**COUNTS, "output_tokens": 1}}},
    start(0, type="thinking", thinking=""),
    delta(0, type="thinking_delta", thinking="Hm"),
    start(1, type="tool_use", id="1", name="f", input={}),
    delta(1, type="input_json_delta", partial_json='{"a"'),
    delta(1, type="input_json_delta", partial_json=": 1}"),
    start(2, type="tool_use", id="2", name="g", input={}),
    delta(2, type="input_json_delta", partial_json=""),
    {
        "type": "message_delta",
        "delta": {"stop_reason": "tool_use"},
        "usage": {"input_tokens": None, "output_tokens": 9},
    },
    {"type": "message_stop"},
]
THROUGH_BEDROCK = aws_stream(
    *({"chunk": {"bytes": base64.b64encode(json.dumps(e).encode()).decode()}} for e in EVENTS)
)


@pytest.mark.parametrize("body", [sse(*EVENTS), THROUGH_BEDROCK], ids=["direct", "bedrock"])
def test_a_stream_is_assembled_with_cached_tokens_in_the_input(body):
    found = reply(NAME, body)

    parts = [reasoning("Hm"), call("1", "f", {"a": 1}), call("2", "g", {})]
    assert found.messages == [{"role": "assistant", "parts": parts, "finish_reason": "tool_call"}]
    assert found.attributes["gen_ai.response.finish_reasons"] == ("tool_use",)
    assert usage(found) == {
        "input_tokens": 123,
        "cache_read.input_tokens": 20,
        "cache_creation.input_tokens": 100,
        "output_tokens": 9,
    }
    assert found.complete


def test_a_stream_is_incomplete_until_message_stop():
    assert not reply(NAME, sse(*EVENTS[:-1])).complete


def test_an_error_event_keeps_what_came_before():
    found = reply(NAME, sse(*EVENTS[:3], {"type": "error", "error": {"type": "overloaded_error"}}))

    assert found.attributes["error.type"] == "overloaded_error"
    assert found.messages[0]["parts"] == [reasoning("Hm")]


def test_a_fallback_names_the_model_that_answered():
    found = reply(NAME, sse(EVENTS[0], start(0, type="fallback", to={"model": "d"})))

    assert found.attributes["gen_ai.response.model"] == "d"


def test_a_refusal_is_a_content_filter_in_the_conventions_words():
    found = reply(NAME, {"content": [], "stop_reason": "refusal"})

    assert found.attributes == {"gen_ai.response.finish_reasons": ("refusal",)}
    assert found.messages[0]["finish_reason"] == "content_filter"


def test_a_server_tool_is_a_call_and_its_result():
    content = [
        {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "q"}},
        {"type": "web_search_tool_result", "tool_use_id": "s", "content": []},
    ]

    assert reply_parts(NAME, {"content": content}) == [
        call("s", "web_search", {"query": "q"}, server=True),
        result("s", []),
    ]


def test_a_prompt_has_its_instructions_media_and_tool_results():
    image = {"type": "base64", "media_type": "image/png", "data": "AAAA"}
    media = [
        {"type": "image", "source": image},
        {"type": "document", "source": {"type": "url", "url": "https://example.com/a"}},
        {"type": "document", "source": {"type": "text", "data": "Terms"}},
    ]
    answered = [{"type": "tool_result", "tool_use_id": "1", "content": "2"}]
    found = prompt(
        NAME,
        system="Be brief",
        messages=[{"role": "user", "content": media}, {"role": "user", "content": answered}],
        tools=[{"name": "f", "description": "Adds", "input_schema": {}}],
    )

    link = {"type": "uri", "modality": "document", "uri": "https://example.com/a"}
    assert found.system_instructions == [text("Be brief")]
    assert found.messages == [
        {"role": "user", "parts": [blob("image", "image/png", "AAAA"), link, text("Terms")]},
        {"role": "tool", "parts": [result("1", "2")]},
    ]
    assert found.tool_definitions == [
        {"type": "function", "name": "f", "description": "Adds", "parameters": {}}
    ]
