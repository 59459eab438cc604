"""Types that the codec's tests share, and the trip that a recorded value makes."""

import enum
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from playhead.envelope.values import (
    canonical,
    decode,
    decode_error,
    dumps,
    encode,
    encode_error,
    loads,
    plain,
)


def stored(data):
    return loads(dumps(data).encode().decode())


def round_trip(value, *, strict=True):
    """The value as a replay gets it. It must match as the original did."""
    data = encode(value)
    back = decode(stored(data), imports=False, strict=strict)
    assert canonical(encode(back)) == canonical(data)
    assert '"$aside":{' not in dumps(plain(data)) or "$$aside" in dumps(data)
    return back


def raise_again(error):
    """The error as a replay raises it. It must print and match as the original did."""
    data = encode_error(error)
    back = decode_error(stored(data), imports=False)
    assert type(back) is type(error)
    assert str(back) == str(error)
    assert canonical(encode(back)) == canonical(data["value"])
    return back


def matches(first, second):
    return canonical(encode(first)) == canonical(encode(second))


class Colour(enum.Enum):
    RED = 1
    GREEN = "g"


class Access(enum.Flag):
    READ = 1
    WRITE = 2


class Point(NamedTuple):
    x: Any
    y: Any = None


@dataclass
class Box:
    item: Any


@dataclass(frozen=True, slots=True)
class Sealed:
    item: Any


@dataclass(eq=False)
class Tree:
    name: str
    parent: Any = None
    children: list = field(default_factory=list)


class Refused(Exception):
    def __init__(self, order, *, api_key=None):
        super().__init__(f"refused {order}")
        self.order = order
        self.api_key = api_key
