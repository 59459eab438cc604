import base64
import json
import struct
from binascii import crc32

import pytest
from botocore.eventstream import EventStreamBuffer

from playhead_exporter.redact import Redactor
from tests.exporter.redact.planted import GONE, KEY, RANDOM, SHAPELESS

EVENTS = {
    "string": lambda piece: piece,
    "openai": lambda piece: {"id": "c1", "choices": [{"index": 0, "delta": {"content": piece}}]},
    "anthropic": lambda piece: {"index": 1, "delta": {"type": "text_delta", "text": piece}},
    "gemini": lambda piece: {"candidates": [{"content": {"parts": [{"text": piece}]}}]},
    "responses": lambda piece: {"output_index": 0, "delta": piece},
}
FORMATS = {
    "sse": lambda events: "".join(f"event: e\ndata: {json.dumps(e)}\n\n" for e in events),
    "sse with crlf": lambda events: (
        ": ping\r\n\r\n"
        + "".join(f"data:{json.dumps(e)} \r\n\r\n" for e in events)
        + "data: [DONE]"
    ),
    "json lines": lambda events: "".join(json.dumps(event) + "\n" for event in events),
    "array": lambda events: json.dumps(events, indent=1),
    "array cut short": lambda events: json.dumps(events)[:-1] + ', {"cho',
}


def cut(text, size):
    return [text[start : start + size] for start in range(0, len(text), size)]


@pytest.mark.parametrize("event", EVENTS.values(), ids=EVENTS)
def test_the_first_piece_of_a_secret_gets_the_marker(redactor, event):
    pieces = ["Use " + KEY[:2], KEY[2:30], KEY[30:] + " now", "."]
    expected = [event(piece) for piece in ["Use " + GONE, "", " now", "."]]
    assert redactor.events([event(piece) for piece in pieces]) == expected


@pytest.mark.parametrize("write", FORMATS.values(), ids=FORMATS)
def test_a_streamed_body_keeps_its_format(redactor, write):
    def body(*pieces):
        return write([EVENTS["openai"](piece) for piece in pieces])

    assert redactor.body(body("Use " + KEY[:25], KEY[25:], " é")) == body("Use " + GONE, "", " é")
    clean = body("Use ", "this")
    assert redactor.body(clean) is clean


@pytest.mark.parametrize(
    "text",
    [
        f"The key is {KEY}, or {KEY}b.",
        json.dumps({"user": "ann", "password": 'sword "fish"', "note": f"a\n{KEY}", "pin": 1234}),
        f"DB_PASSWORD={SHAPELESS}\nand again {SHAPELESS}",
    ],
    ids=["prose", "tool arguments", "learnt on the way"],
)
def test_pieces_of_any_size_join_to_the_redacted_text(text):
    expected = Redactor().text(text)
    assert GONE in expected
    for size in range(1, len(text)):
        assert "".join(Redactor().events(cut(text, size))) == expected, size


def test_interleaved_tool_calls_are_joined_apart(redactor):
    def events(*pieces):
        return [
            {"tool_calls": [{"index": number % 2, "function": {"arguments": piece}}]}
            for number, piece in enumerate(pieces)
        ]

    redacted = redactor.events(events('{"pass', '{"city', 'word": "abc"}', '": "Oslo"}'))
    assert redacted == events('{"pass', '{"city', f'word": "{GONE}"}}', '": "Oslo"}')


def test_whole_values_in_successive_items_are_not_run_together(redactor):
    def rows(key, token):
        return [{"a": key, "url": f"https://h/{n}?access_token={token}"} for n in range(3)]

    assert redactor.events(rows(KEY, SHAPELESS)) == rows(GONE, GONE)


def test_events_of_plain_text_are_joined(redactor):
    body = f"data: {KEY[:9]}\n\ndata: {KEY[9:]}!\n\n"
    assert redactor.body(body) == f"data: {GONE}\n\ndata: !\n\n"


def test_a_secret_outside_the_data_lines_goes(redactor):
    assert redactor.body(f": {KEY}\ndata: {{}}\n\nid: {KEY}") == (
        f": {GONE}\ndata: {{}}\n\nid: {GONE}"
    )


def test_binary_data_keeps_its_length(redactor):
    data = b"\xff\x00" + KEY.encode() + b"\x00\xfe password=abc \x80"
    overwritten = GONE.encode().ljust(len(KEY), b"*")
    expected = b"\xff\x00" + overwritten + b"\x00\xfe password=*** \x80"
    assert redactor.binary(data) == expected
    assert redactor.binary(expected) is expected


def frame(payload):
    headers = b"\x0b:event-type\x07\x00\x05chunk"
    body = json.dumps(payload).encode()
    lengths = struct.pack(">II", 16 + len(headers) + len(body), len(headers))
    message = lengths + struct.pack(">I", crc32(lengths)) + headers + body
    return message + struct.pack(">I", crc32(message))


def converse(piece):
    return {"contentBlockIndex": 0, "delta": {"text": piece}}


def invoke(piece):
    return {"bytes": base64.b64encode(json.dumps(EVENTS["anthropic"](piece)).encode()).decode()}


@pytest.mark.parametrize("event", [converse, invoke])
def test_botocore_reads_a_redacted_event_stream(redactor, event):
    stream = b"".join(frame(event(piece)) for piece in ["Use " + KEY[:7], KEY[7:] + " now"])
    buffer = EventStreamBuffer()
    buffer.add_data(redactor.binary(stream))
    messages = [(message.headers, json.loads(message.payload)) for message in buffer]
    assert messages == [({":event-type": "chunk"}, event(p)) for p in ["Use " + GONE, " now"]]


def test_a_frame_cut_short_is_overwritten_in_place(redactor):
    stream = frame(converse("Use")) + frame(converse(KEY))[:-5]
    redacted = redactor.binary(stream)
    assert len(redacted) == len(stream)
    assert RANDOM.encode() not in redacted
