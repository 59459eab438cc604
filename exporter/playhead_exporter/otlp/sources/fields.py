"""Parses ids, times and values in every form that JSON formats use. Bad input raises ValueError."""

import base64
import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import cache
from typing import Any

from playhead_exporter.otlp.protobuf import MAX_DEPTH
from playhead_exporter.otlp.spans import SpanKind, StatusCode

Object = dict[str, Any]
Warn = Callable[[str], None]

TRACE, SPAN = 32, 16  # Hex digits in an id

_HEX = re.compile("[0-9a-fA-F]+")
_BASE64 = {TRACE: re.compile(r"[\w+/-]{22}(==)?", re.A), SPAN: re.compile(r"[\w+/-]{11}=", re.A)}
_NUMBER = re.compile(r"[-+]?\d{1,30}(\.\d{0,30})?([eE][-+]?\d{1,2})?")
_FRACTION = re.compile(r"[.,](\d+)")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def get(fields: Object, key: str) -> Any:
    """Return the field named `key` in camel case, or else in snake case, or None."""
    value = fields.get(key)
    return fields.get(_snake_case(key)) if value is None else value


def string(fields: Object, key: str) -> str:
    value = get(fields, key)
    if not isinstance(value, str | None):
        raise ValueError(f"{key} is not a string")
    return value or ""


def items(fields: Object, key: str) -> list[Any]:
    value = get(fields, key)
    if not isinstance(value, list | None):
        raise ValueError(f"{key} is not a list")
    return value or []


def rows(document: Object) -> list[Any]:
    """Return the list under an API response's `data` key, or else `[document]`."""
    return document["data"] if isinstance(document.get("data"), list) else [document]


def first_row(document: Object) -> Object:
    return next((row for row in rows(document) if isinstance(row, dict)), {})


def hex_id(fields: Object, key: str, digits: int) -> str:
    """Return an id as lower-case hex. It may be in hex, with or without `0x`, or in base64."""
    text = string(fields, key)
    bare = text[2:] if len(text) == digits + 2 and text[:2] in ("0x", "0X") else text
    if len(bare) == digits and _HEX.fullmatch(bare):
        return bare.lower()
    if _BASE64[digits].fullmatch(text) and not _HEX.fullmatch(text):
        return binary(text).hex()
    raise ValueError(f"the {key} {text[:40]!r} is not {digits} hex digits")


def optional_id(fields: Object, key: str, digits: int) -> str:
    return hex_id(fields, key, digits) if string(fields, key) else ""


def parent_id(fields: Object, key: str) -> str | None:
    found = hex_id(fields, key, SPAN) if string(fields, key).strip("0") else ""
    return found if found.strip("0") else None


def binary(text: str) -> bytes:
    padded = text.rstrip("=") + "=" * (-len(text.rstrip("=")) % 4)
    return base64.b64decode(padded.replace("-", "+").replace("_", "/"), validate=True)


def integer(value: Any) -> int:
    if type(value) is int:
        return value
    if _NUMBER.fullmatch(text := str(value).strip()) and (number := Decimal(text)) == int(number):
        return int(number)
    raise ValueError(f"{text[:40]!r} is not a whole number")


def nanoseconds(value: Any, unit: int = 1) -> int:
    """Return a time in nanoseconds, from a count of `unit` nanoseconds each. A missing one is 0."""
    if not 0 <= (count := integer(value or 0) * unit) < 2**64:
        raise ValueError(f"the time {str(value)[:40]} is out of range")
    return count


def iso_time(fields: Object, key: str) -> int:
    """Return an ISO 8601 time in Unix nanoseconds, or 0 if missing. With no zone, it is UTC."""
    if not (text := string(fields, key)):
        return 0
    try:
        # `datetime` would drop the nanoseconds.
        moment = datetime.fromisoformat(_FRACTION.sub("", text, 1))
    except ValueError:
        raise ValueError(f"the {key} {text[:40]!r} is not an ISO 8601 time") from None
    seconds = (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // timedelta(seconds=1)
    fraction = found[1][:9] if (found := _FRACTION.search(text)) else ""
    return nanoseconds(seconds * 10**9 + int(fraction.ljust(9, "0")))


def enum(value: Any, names: type[SpanKind] | type[StatusCode]) -> int:
    """Parse a number, or a name like `client`, `SpanKind.CLIENT` or `SPAN_KIND_CLIENT`."""
    if isinstance(value, str) and not value.isdigit():
        return int(names.__members__.get(re.split("[_.]", value)[-1].upper(), 0))
    if not 0 <= (number := integer(value or 0)) < 2**31:
        raise ValueError(f"{number} is no {names.__name__}")
    return number


def plain_attributes(pairs: Any) -> Object:
    """Return attributes from an ordinary JSON object, with its lists turned into tuples."""
    return {key: plain(value) for key, value in (pairs or {}).items()}


def plain(value: Any, depth: int = 0) -> Any:
    if depth > MAX_DEPTH:
        raise ValueError("an attribute is nested too deeply")
    if isinstance(value, list):
        return tuple(plain(item, depth + 1) for item in value)
    if isinstance(value, dict):
        return {key: plain(item, depth + 1) for key, item in value.items()}
    return value


@cache
def _snake_case(key: str) -> str:
    return re.sub("(?<=[a-z])(?=[A-Z])", "_", key).lower()
