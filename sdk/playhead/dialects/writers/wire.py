"""Encodes JSON objects as a reply's bytes: plain JSON, an array, SSE or an AWS event stream."""

import base64
import json
import re
import struct
from collections.abc import Iterable
from dataclasses import dataclass

from playhead.dialects.fields import Object
from playhead_exporter.redact.content.event_stream import Frame, write_frame

JSON = "application/json"
_WORD = re.compile(r"\s*\S{1,32}|\s+")
_STRING_HEADER = 7


class UnwritableError(ValueError):
    """A reply cannot be written in the dialect, because something that it needs is unknown."""


@dataclass(frozen=True, slots=True)
class EncodedReply:
    """An encoded reply body: one chunk, or one for each event of a stream.

    `left_out` names what the dialect could not express, such as a `server_tool_call`.
    """

    content_type: str
    chunks: list[bytes]
    left_out: tuple[str, ...] = ()


def words(text: str) -> list[str]:
    """Split a text into the short pieces, about a word each, that a stream delivers."""
    return _WORD.findall(text)


def json_text(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=str)


def json_bytes(value: object) -> bytes:
    # A lone surrogate comes out as `\udXXX`, which is how JSON spells it.
    return json_text(value).encode("utf-8", "backslashreplace")


def json_body(body: Object) -> EncodedReply:
    return EncodedReply(JSON, [json_bytes(body)])


def server_sent(
    events: Iterable[Object], *, named: bool = False, done: bool = False
) -> EncodedReply:
    """Encode server-sent events. `named` adds `event:` lines, and `done` a final `[DONE]`."""
    chunks = [
        (f"event: {event['type']}\n".encode() if named else b"")
        + b"data: %b\n\n" % json_bytes(event)
        for event in events
    ]
    return EncodedReply("text/event-stream; charset=utf-8", chunks + [b"data: [DONE]\n\n"] * done)


def json_array(events: Iterable[Object], *, closed: bool) -> EncodedReply:
    chunks = [(b",\r\n" if i else b"[") + json_bytes(event) for i, event in enumerate(events)]
    return EncodedReply(JSON, (chunks or [b"["]) + [b"]"] * closed)


def aws_events(events: Iterable[Object], error: str | None) -> EncodedReply:
    """Encode `{event type: payload}` events as an AWS stream, ending with `error` if given."""
    chunks = [_aws_message("event", *item) for event in events for item in event.items()]
    if error:
        chunks.append(_aws_message("exception", error, {"message": error}))
    return EncodedReply("application/vnd.amazon.eventstream", chunks)


def aws_chunks(events: Iterable[Object], error: str | None) -> EncodedReply:
    """Encode events in a model's own format as an AWS stream, wrapped as InvokeModel does."""
    wrapped = ({"chunk": {"bytes": base64.b64encode(json_bytes(each)).decode()}} for each in events)
    return aws_events(wrapped, error)


def _aws_message(kind: str, name: str, payload: Object) -> bytes:
    headers = {f":{kind}-type": name, ":content-type": JSON, ":message-type": kind}
    block = b""
    for key, value in headers.items():
        data = value.encode()
        block += bytes([len(key)]) + key.encode() + struct.pack(">BH", _STRING_HEADER, len(data))
        block += data
    return write_frame(Frame(block, json_bytes(payload)))
