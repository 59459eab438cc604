"""Turns the binary event stream that Bedrock sends into one JSON object for each event."""

import binascii

from playhead.dialects.fields import Object, as_object, as_text
from playhead.dialects.partial_json import parse
from playhead_exporter.redact.content.event_stream import read_frames

# The size of a header's value, by its type. Bytes and strings instead begin with their length.
_VALUE_SIZES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}


def is_event_stream(body: bytes) -> bool:
    """Return whether a body looks like an AWS event stream: eight bytes, then their checksum."""
    return body[8:12] == binascii.crc32(body[:8]).to_bytes(4)


def events(body: bytes) -> list[Object]:
    """Return each message as `{event type: payload}`, as boto3 does. Damaged ones are skipped."""
    frames, _ = read_frames(body, skip_damaged=True)
    return [_event(_headers(headers), _payload(payload)) for headers, payload in frames]


def _headers(block: bytes) -> dict[bytes, str]:
    headers = {}
    position = 0
    while position < len(block) and (name_end := position + 1 + block[position]) < len(block):
        name = block[position + 1 : name_end]
        position = name_end + 1
        size = _VALUE_SIZES.get(block[name_end])
        if size is None:
            size = 2 + int.from_bytes(block[position : position + 2])
            headers[name] = block[position + 2 : position + size].decode("utf-8", "replace")
        position += size
    return headers


def _payload(data: bytes) -> Object:
    return as_object(parse(data.decode("utf-8", "replace")))


def _event(headers: dict[bytes, str], payload: Object) -> Object:
    if failure := headers.get(b":exception-type") or headers.get(b":error-code"):
        return {"error": {"type": failure}}
    name = headers.get(b":event-type", "")
    if name != "chunk":
        return {name: payload}
    # InvokeModel wraps each event of the model's own format.
    try:
        return _payload(binascii.a2b_base64(as_text(payload.get("bytes"))))
    except ValueError:
        return {}
