"""Opens binary values that hold text, so that redaction reaches it: pickles, zlib and base64."""

from __future__ import annotations

import base64
import zlib
from typing import Any

from playhead.boundary.database import MAX_RESULT_BYTES
from playhead.integrations.databases.redis import pickles

_ZLIB, _BASE64 = "$zlib", "$base64"
MARKS = (pickles.PLAIN, pickles.PARTS, _ZLIB, _BASE64)
"""A dict with one of these keys is an opened value."""


def opened(data: bytes, *, may_be_compressed: bool = True) -> Any:
    """Return bytes as text, or as an opened value, or else unchanged."""
    try:
        return data.decode()
    except UnicodeDecodeError:
        pass
    if may_be_compressed and (inner := _decompressed(data)) is not None:
        return {_ZLIB: opened(inner, may_be_compressed=False)}
    return pickles.as_stored(data) or data


def opened_base64(text: Any) -> Any:
    try:
        return {_BASE64: opened(base64.b64decode(text, validate=True))}
    except (ValueError, TypeError):
        return text


def is_opened(value: object) -> bool:
    return isinstance(value, dict) and any(mark in value for mark in MARKS)


def closed(value: Any) -> bytes:
    """Undo `opened` or `opened_base64`."""
    if isinstance(value, str):
        return value.encode("utf-8", "surrogateescape")
    if isinstance(value, bytes):
        return value
    if _ZLIB in value:
        return zlib.compress(closed(value[_ZLIB]))
    if _BASE64 in value:
        return base64.b64encode(closed(value[_BASE64]))
    return pickles.from_stored(value)


def _decompressed(data: bytes) -> bytes | None:
    stream = zlib.decompressobj()
    try:
        inner = stream.decompress(data, MAX_RESULT_BYTES)
    except zlib.error:
        return None
    return inner if stream.eof and not stream.unused_data else None
