"""The binary event stream of AWS (`application/vnd.amazon.eventstream`).

A message is its length, its headers' length and a CRC of those two, then the headers, the payload
and a CRC of all that went before.
"""

import binascii
from collections.abc import Iterator

from playhead.dialects.fields import Object, as_object, as_text
from playhead.dialects.partial_json import parse

_PRELUDE = 12
_CRC = 4
# By header type. The other two types, bytes and string, begin with their length.
_VALUE_SIZES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}


def starts(body: bytes) -> bool:
    """Say whether the bytes begin with a message's prelude."""
    return len(body) >= _PRELUDE and _is_intact(body[:_PRELUDE])


def events(body: bytes) -> Iterator[Object]:
    """Yield each intact message as `{event type: payload}`, which is how boto3 shows it."""
    start = 0
    while starts(prelude := body[start : start + _PRELUDE]):
        length = int.from_bytes(prelude[:4])
        if length < _PRELUDE + _CRC or start + length > len(body):
            return
        message = body[start : start + length]
        start += length
        if _is_intact(message):
            payload_start = _PRELUDE + int.from_bytes(prelude[4:8])
            headers = _headers(message[_PRELUDE:payload_start])
            yield _event(headers, _payload(message[payload_start:-_CRC]))


def _is_intact(checked: bytes) -> bool:
    return binascii.crc32(checked[:-_CRC]) == int.from_bytes(checked[-_CRC:])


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
