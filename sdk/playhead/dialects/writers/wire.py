"""From JSON objects to the bytes of a reply, in each framing."""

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
    """No reply that a client could trust can be made of what is known."""


@dataclass(frozen=True, slots=True)
class Written:
    """A reply's body: one chunk, or one for each event of a stream.

    `left_out` names what the reply held and the body does not, such as a `server_tool_call`.
    """

    content_type: str
    chunks: list[bytes]
    left_out: tuple[str, ...] = ()


def words(text: str) -> list[str]:
    """Cut a text into the pieces that a stream delivers."""
    return _WORD.findall(text)


def json_text(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=str)


def encoded(value: object) -> bytes:
    # A lone surrogate comes out as `\udXXX`, which is how JSON spells it.
    return json_text(value).encode("utf-8", "backslashreplace")


def whole(body: Object) -> Written:
    return Written(JSON, [encoded(body)])


def server_sent(events: Iterable[Object], *, named: bool = False, done: bool = False) -> Written:
    """Frame events. `named` repeats each one's type as its name, and `done` adds `[DONE]`."""
    chunks = [
        (f"event: {event['type']}\n".encode() if named else b"") + b"data: %b\n\n" % encoded(event)
        for event in events
    ]
    return Written("text/event-stream; charset=utf-8", chunks + [b"data: [DONE]\n\n"] * done)


def json_array(events: Iterable[Object], *, closed: bool) -> Written:
    chunks = [(b",\r\n" if i else b"[") + encoded(event) for i, event in enumerate(events)]
    return Written(JSON, (chunks or [b"["]) + [b"]"] * closed)


def aws_events(events: Iterable[Object], error: str | None) -> Written:
    """Frame events that are each `{event type: payload}`, and then a failure, if there is one."""
    chunks = [_aws_message("event", *item) for event in events for item in event.items()]
    if error:
        chunks.append(_aws_message("exception", error, {"message": error}))
    return Written("application/vnd.amazon.eventstream", chunks)


def aws_chunks(events: Iterable[Object], error: str | None) -> Written:
    """Frame the events of a model's own format, as InvokeModel wraps them."""
    wrapped = ({"chunk": {"bytes": base64.b64encode(encoded(each)).decode()}} for each in events)
    return aws_events(wrapped, error)


def _aws_message(kind: str, name: str, payload: Object) -> bytes:
    headers = {f":{kind}-type": name, ":content-type": JSON, ":message-type": kind}
    block = b""
    for key, value in headers.items():
        data = value.encode()
        block += bytes([len(key)]) + key.encode() + struct.pack(">BH", _STRING_HEADER, len(data))
        block += data
    return write_frame(Frame(block, encoded(payload)))
