"""The canonical form of encoded data, for comparing and hashing. Digests depend on its bytes."""

import codecs
import json
import re

import msgspec.json

from .form import ASIDE, TYPE, Json, is_plain_tree
from .stack import with_headroom

_UNORDERED = ("set", "frozenset", "dict", "defaultdict", "counter")
_EXCEPTIONS = ("exception", "validation_error")
_ADDRESS = re.compile(" at 0x[0-9a-fA-F]+")

_to_json = json.JSONEncoder(separators=(",", ":"), sort_keys=True, allow_nan=False).encode
_to_json_fast = msgspec.json.Encoder(order="sorted").encode
_ESCAPE = "playhead.json"


def comparable(data: Json) -> Json:
    """Return a copy for comparing: no "$aside", no memory addresses in errors, and sets sorted."""
    return with_headroom(_strip, data)


def canonical(data: Json) -> bytes:
    """Return JSON bytes that are equal for equal values, in any process."""
    # msgspec is faster, but outside this range it writes a float differently from `json`.
    if is_plain_tree(data, 1e-4, 1e16):
        try:
            return _escaped(_to_json_fast(data))
        except (ValueError, TypeError, RecursionError):
            pass  # A lone surrogate, or a deep stack.
    return with_headroom(_canonical, data)


def _escaped(text: bytes) -> bytes:
    """Rewrite UTF-8 JSON with the ASCII escapes that `json` would have used."""
    if not text.isascii():
        text = text.decode().encode("ascii", _ESCAPE)
    return text.replace(b"\x7f", b"\\u007f") if b"\x7f" in text else text


def _escape(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeEncodeError)
    return json.dumps(error.object[error.start : error.end])[1:-1], error.end


codecs.register_error(_ESCAPE, _escape)


def _canonical(data: Json) -> bytes:
    text = _to_json(data)
    if f'"{TYPE}"' in text or f'"{ASIDE}"' in text:
        text = _to_json(_strip(data))
    return text.encode("ascii")


def _strip(data: Json, in_exception: bool = False) -> Json:
    # Loops, because a comprehension costs a second frame for each level in Python 3.11.
    if isinstance(data, dict):
        tag = data.get(TYPE)
        in_exception = in_exception or tag in _EXCEPTIONS
        members = {}
        for name, member in data.items():
            if name != ASIDE:
                members[name] = _strip(member, in_exception)
        if tag in _UNORDERED and isinstance(members.get("items"), list):
            members["items"].sort(key=_to_json)
        return members
    if isinstance(data, list):
        items = []
        for item in data:
            items.append(_strip(item, in_exception))
        return items
    if in_exception and isinstance(data, str):
        return _ADDRESS.sub(" at 0x0", data)
    return data
