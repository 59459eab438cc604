import json

import pytest

from tests.dialects.wire import aws_message, chunk, reply, reply_parts, sse, text, usage

HELLO = sse(chunk(content="Hel"), chunk(content="lo"), "[DONE]")


def bedrock_text(piece, **options):
    return aws_message("contentBlockDelta", {"delta": {"text": piece}}, **options)


@pytest.mark.parametrize(
    "body",
    [
        pytest.param(HELLO.replace(b"\n", b"\r\n"), id="CRLF"),
        pytest.param(HELLO.replace(b"\n", b"\r"), id="CR"),
        pytest.param(HELLO.replace(b"data: ", b"data:"), id="no space"),
        pytest.param(HELLO.replace(b"data: ", b": alive\nid: 1\ndata: "), id="comments"),
        pytest.param(HELLO.replace(b'"delta"', b'\ndata: "delta"'), id="multi-line data"),
        pytest.param(HELLO.replace(b"\n\n", b"\n"), id="no blank lines"),
        pytest.param(b"\xef\xbb\xbf" + HELLO, id="byte order mark"),
        pytest.param(HELLO.rstrip(), id="unterminated"),
        pytest.param(b'data: {"choi\xff\n\n' + HELLO, id="damaged event"),
    ],
)
def test_server_sent_events_are_read_in_every_layout(body):
    result = reply("openai.chat", body, content_type="application/json")

    assert result.messages == [{"role": "assistant", "parts": [text("Hello")]}]
    assert (result.streamed, result.complete) == (True, True)


def test_a_unicode_line_separator_does_not_end_an_event():
    event = json.dumps(chunk(content="a\u2028b\x85c"), ensure_ascii=False)

    assert reply_parts("openai.chat", sse(event)) == [text("a\u2028b\x85c")]


def test_a_stream_cut_inside_an_event_keeps_the_earlier_ones():
    result = reply("openai.chat", HELLO[: HELLO.index(b'lo"')])

    assert result.messages == [{"role": "assistant", "parts": [text("Hel")]}]
    assert not result.complete


@pytest.mark.parametrize("label", ["text/event-stream", "application/vnd.amazon.eventstream"])
def test_an_unread_stream_is_known_by_its_content_type(label):
    result = reply("openai.chat", b"", content_type=label)

    assert (result.streamed, result.complete, result.messages) == (True, False, [])


def test_cut_json_keeps_half_a_sentence():
    result = reply("openai.chat", b'{"id": "c", "choices": [{"message": {"content": "Hal\\u00')

    assert result.attributes == {"gen_ai.response.id": "c"}
    assert result.messages[0]["parts"] == [text("Hal")]
    assert (result.streamed, result.complete) == (False, False)


def test_cut_json_never_states_half_a_name_or_number():
    counts = {"prompt_tokens": 123, "completion_tokens": 456}
    body = json.dumps({"id": 'a"],{', "model": "gpt-4o", "usage": counts}).encode()
    whole = reply("openai.chat", body).attributes

    for end in range(len(body)):
        assert reply("openai.chat", body[:end]).attributes.items() <= whole.items()
    assert usage(reply("openai.chat", body[:-3])) == {"input_tokens": 123}


def test_an_error_page_is_named_by_its_status():
    result = reply("openai.chat", b"<html>Bad Gateway</html>", 502, "text/html")

    assert result.attributes == {"error.type": "502"}


@pytest.mark.parametrize(
    ("event", "name"),
    [
        (b'data: {"error": {"type": "server_error", "code": null}}', "server_error"),
        (b'data: {"error": {"code": 502}}', "502"),
        (b'data: {"error": "out of memory"}', "_OTHER"),
        (b'event: error\ndata: {"code": "busy"}', "busy"),
        (b"event: error\ndata: busy", "_OTHER"),
        (b'{\n  "error": {\n    "status": "UNAVAILABLE"\n  }\n}', "UNAVAILABLE"),
    ],
)
def test_an_error_event_is_named_and_ends_the_message(event, name):
    result = reply("openai.chat", sse(chunk(content="Hel")) + event + b"\n\n")

    assert result.attributes == {"error.type": name}
    assert result.messages[0] == {
        "role": "assistant",
        "parts": [text("Hel")],
        "finish_reason": "error",
    }


def test_a_damaged_aws_message_is_skipped_and_a_cut_one_dropped():
    damaged = bedrock_text("b").replace(b'"b"', b'"x"')
    body = bedrock_text("a") + damaged + bedrock_text("c") + bedrock_text("d")[:-1]

    assert reply_parts("bedrock.converse", body) == [text("ac")]


def test_aws_headers_of_other_types_are_stepped_over():
    flag, timestamp, blob = b"\x01f\x00", b"\x01t\x08" + bytes(8), b"\x01b\x06\x00\x02\xff\xff"
    body = bedrock_text("a", extra_headers=flag + timestamp + blob)

    assert reply_parts("bedrock.converse", body) == [text("a")]
