"""Serialises JSON data to text, and parses it."""

import json
from itertools import accumulate
from math import isfinite

import msgspec.json

from .form import MAX_NESTING, DecodeError, Json
from .stack import with_headroom

_readable = json.JSONEncoder(separators=(",", ":"), allow_nan=False, ensure_ascii=False).encode
_escaped = json.JSONEncoder(separators=(",", ":"), allow_nan=False).encode

_STEPS = {ord("["): 1, ord("{"): 1, ord("]"): -1, ord("}"): -1}
_NOT_BRACKETS = bytes(byte for byte in range(256) if byte not in _STEPS)


def dumps(data: Json) -> str:
    """Return compact JSON that always encodes as UTF-8. `data` must hold no NaN or infinity."""
    try:
        return msgspec.json.encode(data).decode()
    except (ValueError, TypeError, RecursionError):
        pass  # A lone surrogate, a subclass of `str`, or a deep stack.
    text = with_headroom(_readable, data)
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError:
            return with_headroom(_escaped, data)
    return text


def loads(text: str | bytes) -> Json:
    """Parse strict JSON of bounded nesting, or raise `DecodeError`."""
    try:
        return with_headroom(_parse, text if isinstance(text, str) else str(text, "utf-8"))
    except (ValueError, TypeError, RecursionError) as error:
        raise DecodeError(f"A recorded value is not valid JSON: {error}.") from None


def _parse(text: str) -> Json:
    if _nests_too_deeply(text):
        raise ValueError(f"it nests more than {MAX_NESTING} levels deep")
    try:
        return msgspec.json.decode(text)
    except (ValueError, msgspec.DecodeError):  # msgspec rejects the lone surrogates of `dumps`.
        return _decoder.decode(text)


def _nests_too_deeply(text: str) -> bool:
    # Checked before parsing, since the parser can overflow the C stack of a program that has
    # raised its recursion limit.
    if text.count("[") + text.count("{") <= MAX_NESTING:
        return False
    between_strings = "".join(text.replace("\\\\", "").replace('\\"', "").split('"')[::2])
    brackets = between_strings.encode("ascii", "ignore").translate(None, _NOT_BRACKETS)
    return max(accumulate(map(_STEPS.__getitem__, brackets)), default=0) > MAX_NESTING


def _finite(literal: str) -> float:
    number = float(literal)
    if not isfinite(number):
        raise ValueError(f"{literal[:20]} is not a finite number")
    return number


_decoder = json.JSONDecoder(parse_float=_finite, parse_constant=_finite)
