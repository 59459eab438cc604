"""Real exchanges, read by the dialects and by the providers' own clients."""

import json
import re

from playhead.dialects import by_name, read_prompt, read_reply, read_request, recognise
from tests.dialects import clients, traffic

pytestmark = traffic.needed


def read(exchange, body=None):
    dialect = by_name(exchange["dialect"])
    body = exchange["body"] if body is None else body
    return read_reply(dialect, exchange["status"], exchange["content_type"], body)


def parts_of(messages, kind):
    return [part for message in messages for part in message["parts"] if part["type"] == kind]


def prose(messages, kind):
    return "".join(part["content"] for part in parts_of(messages, kind))


def objects_in(value):
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from objects_in(item)


@traffic.each(lambda exchange: exchange["status"] == 200)
def test_an_answer_reads_as_it_does_to_the_providers_client(exchange):
    seen = clients.READERS[exchange["dialect"]](exchange)
    expected = {
        "gen_ai.response.id": seen.id,
        "gen_ai.response.model": seen.model,
        "gen_ai.response.finish_reasons": seen.finish_reasons or None,
        "gen_ai.usage.input_tokens": seen.input_tokens,
        "gen_ai.usage.output_tokens": seen.output_tokens,
        "gen_ai.usage.cache_read.input_tokens": seen.cache_read,
        "gen_ai.usage.cache_creation.input_tokens": seen.cache_creation,
        "gen_ai.usage.reasoning.output_tokens": seen.reasoning_tokens,
        "openai.response.system_fingerprint": seen.fingerprint,
    }

    reply = read(exchange)

    assert reply.attributes == {k: v for k, v in expected.items() if v is not None}
    assert seen.total_tokens in (None, (seen.input_tokens or 0) + (seen.output_tokens or 0))
    assert prose(reply.messages, "text") == seen.text
    assert prose(reply.messages, "reasoning") == seen.reasoning
    assert [
        (part.get("id"), part["name"], part.get("arguments"))
        for part in parts_of(reply.messages, "tool_call")
        if not part.get("server")
    ] == seen.calls
    assert reply.streamed == ("stream" in exchange["content_type"])
    assert reply.complete


@traffic.each(lambda exchange: exchange["status"] != 200)
def test_an_error_has_the_name_that_the_providers_client_gives_it(exchange):
    reply = read(exchange)

    assert reply.attributes == {"error.type": clients.error_name(exchange)}
    assert reply.messages == []


def test_every_request_is_recognised_with_its_model():
    for exchange in traffic.EXCHANGES:
        path, body = exchange["path"], exchange["request"]
        dialect = recognise("POST", path, body)
        model = body.get("model") or re.split(r"/models?/|/converse|:\w+Content", path)[1]

        assert dialect.name == exchange["dialect"]
        assert read_request(dialect, path, body, "localhost").model == model


def test_every_prompt_keeps_its_texts_and_the_names_of_its_tools():
    for exchange in traffic.EXCHANGES:
        body = exchange["request"]
        prompt = read_prompt(by_name(exchange["dialect"]), body)
        kept = json.dumps([prompt.messages, prompt.system_instructions])
        said = [v for k, v in body.items() if re.match("messages|input|contents|system", k)]
        texts = [each.get(key) for each in objects_in(said) for key in ("text", "content")]
        tools = objects_in([body.get("tools"), body.get("toolConfig", {}).get("tools")])
        names = {tool["name"] for tool in tools if isinstance(tool.get("name"), str)}

        assert all(json.dumps(text) in kept for text in texts if text and isinstance(text, str))
        assert names <= {tool["name"] for tool in prompt.tool_definitions}


def test_half_a_stream_is_incomplete_and_gives_the_start_of_the_text():
    streams = [exchange for exchange in traffic.EXCHANGES if "stream" in exchange["content_type"]]
    streams = [exchange for exchange in streams if exchange["status"] == 200]
    for exchange in streams:
        half = read(exchange, exchange["body"][: len(exchange["body"]) // 2])

        assert half.streamed
        assert not half.complete, exchange["source"]
        for kind in ("text", "reasoning"):
            assert prose(read(exchange).messages, kind).startswith(prose(half.messages, kind))


def test_the_deltas_of_a_responses_stream_add_up_to_its_last_event():
    for exchange in traffic.EXCHANGES:
        if exchange["dialect"] == "openai.responses" and "stream" in exchange["content_type"]:
            events = exchange["body"].split(b"\n\n")
            ends = re.compile(rb'"response\.(completed|output_item\.done)"')
            deltas = b"\n\n".join(event for event in events if not ends.search(event))
            built, whole = read(exchange, deltas).messages, read(exchange).messages

            assert prose(built, "text") == prose(whole, "text")
            assert prose(built, "reasoning") == prose(whole, "reasoning")
            assert len(parts_of(built, "tool_call")) == len(parts_of(whole, "tool_call"))
