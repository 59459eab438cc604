"""The part of encoded data that counts, and its one spelling. Digests depend on these bytes."""

import json
import re

from .form import ASIDE, TYPE, Json
from .stack import with_headroom

_UNORDERED = ("set", "frozenset", "dict", "defaultdict", "counter")
_EXCEPTIONS = ("exception", "validation_error")
_ADDRESS = re.compile(" at 0x[0-9a-fA-F]+")

_spell = json.JSONEncoder(separators=(",", ":"), sort_keys=True, allow_nan=False).encode


def comparable(data: Json) -> Json:
    """A copy of the data without what never counts."""
    return with_headroom(_strip, data)


def canonical(data: Json) -> bytes:
    """Bytes that are equal for equal values, in any process."""
    return with_headroom(_canonical, data)


def _canonical(data: Json) -> bytes:
    text = _spell(data)
    if f'"{TYPE}"' in text or f'"{ASIDE}"' in text:
        text = _spell(_strip(data))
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
            members["items"].sort(key=_spell)
        return members
    if isinstance(data, list):
        items = []
        for item in data:
            items.append(_strip(item, in_exception))
        return items
    if in_exception and isinstance(data, str):
        return _ADDRESS.sub(" at 0x0", data)
    return data
