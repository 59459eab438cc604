"""The codec's JSON format: its reserved keys, limits and errors.

A *plain* value is stored as itself. Any other is *tagged*: an object whose "$type" names its kind.
Its "$aside" member, the *aside*, holds what is needed for decoding but is never compared or hashed.
"""

import re
from math import inf, isfinite
from typing import Any, Final, TypeAlias, TypeVar

from playhead_exporter.errors import PlayheadError

Json: TypeAlias = Any
Tagged: TypeAlias = dict[str, Json]
T = TypeVar("T")

TYPE: Final = "$type"
ASIDE: Final = "$aside"
REDACTED: Final = "[REDACTED:secret]"

# A plain list or dict takes one level of MAX_DEPTH, and a tagged value two. That keeps every walk
# within Python's default recursion limit, and the output of `encode` within MAX_NESTING.
MAX_DEPTH: Final = 200
MAX_NESTING: Final = 512

# NumPy's own limit.
MAX_DIMENSIONS: Final = 64

# A program may lower `sys.set_int_max_str_digits` to 640, and 2,000 bits are 603 digits.
MAX_INT_BITS: Final = 2000

# A JSON parser would join these two code points into one character.
SURROGATE_PAIR: Final = re.compile("[\ud800-\udbff](?=[\udc00-\udfff])")

_RESERVED = re.compile(r"\$+(?:type|aside)")


class DecodeError(PlayheadError):
    """Recorded data cannot be turned back into a value."""


class UnavailableError(Exception):
    """The data is valid, but this process cannot rebuild it. An `Opaque` may take its place."""


def is_plain_scalar(value: Any) -> bool:
    """Return whether the value is a scalar that survives JSON unchanged."""
    cls = type(value)
    if cls is str:
        return value.isascii() or SURROGATE_PAIR.search(value) is None
    if cls is int:
        return bool(value.bit_length() <= MAX_INT_BITS)
    if cls is float:
        return isfinite(value)
    return value is None or cls is bool


def is_plain_tree(data: Json, least: float = 0.0, limit: float = inf) -> bool:
    """Return whether JSON data needs no "$type" tag at any depth. Strings are not inspected.

    The magnitude of each float, except 0, must be from `least` up to but not including `limit`.
    """
    level = [data]
    for _ in range(MAX_DEPTH):
        below: list[Json] = []
        for item in level:
            cls = type(item)
            if cls is str:
                continue
            if cls is dict:
                if TYPE in item or ASIDE in item:
                    return False
                below += item.values()
            elif cls is list:
                below += item
            elif cls is float:
                if item and not least <= abs(item) < limit:
                    return False
            elif cls is int:
                if item.bit_length() > MAX_INT_BITS:
                    return False
            elif not (item is None or cls is bool):
                return False
        if not below:
            return True
        level = below
    return False


def is_plain_key(key: object) -> bool:
    return type(key) is str and is_plain_scalar(key)


def escape(name: str) -> str:
    """Return a key with an extra "$" if it would be taken for a reserved one."""
    return "$" + name if name[:1] == "$" and _RESERVED.fullmatch(name) else name


def unescape(name: str) -> str:
    return name[1:] if name[:2] == "$$" and _RESERVED.fullmatch(name) else name


def expect(data: object, cls: type[T]) -> T:
    """Return the data, or raise `TypeError` unless it is of exactly this type."""
    if type(data) is not cls:
        raise TypeError(f"expected {cls.__name__}, found {type(data).__name__}")
    return data


def aside_of(node: Tagged) -> Tagged:
    return expect(node.get(ASIDE, {}), dict)


def set_aside(node: Tagged, **members: Json) -> Tagged:
    """Add members to a tagged value's "$aside", skipping None and `{}`, and return the value."""
    for name, member in members.items():
        if member is not None and member != {}:
            node.setdefault(ASIDE, {})[name] = member
    return node
