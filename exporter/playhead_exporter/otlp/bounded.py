"""Parses protobuf only if the result will fit in memory.

An empty span is two bytes on the wire, but hundreds once parsed. The parser does not limit that
growth, so the nested messages are counted first.
"""

from functools import cache
from typing import Any, TypeVar

from google.protobuf.message import DecodeError, Message

from playhead_exporter.otlp.json_documents import MAX_VALUES

MAX_SPANS = 500_000

# How many of the `MAX_VALUES` an item of these lists costs. Any other nested message costs one.
_WEIGHTS = {
    "spans": MAX_VALUES // MAX_SPANS,
    **dict.fromkeys(("events", "links", "log_records", "metrics", "data_points", "exemplars"), 8),
}
_LENGTH_FOLLOWS = 2
_FIXED_SIZES = {1: 8, 5: 4}
_MAX_DEPTH = 100

# By tag: the weight and the shape of each field that holds a message.
_Shape = dict[int, tuple[int, "_Shape"]]
_Parsed = TypeVar("_Parsed", bound=Message)


class TooManyMessagesError(ValueError):
    def __init__(self) -> None:
        super().__init__(f"it holds over {MAX_SPANS:,} spans, or as much in their parts")


def parse(kind: type[_Parsed], data: bytes) -> _Parsed:
    """Parse a message of this type. Raises DecodeError or TooManyMessagesError."""
    shape, heavy = _layout(kind.DESCRIPTOR)
    # An exact count is slow, so it is made only if a quick upper bound is over the limit.
    upper_bound = len(data) // 2
    if upper_bound * max(_WEIGHTS.values()) > MAX_VALUES:
        upper_bound += sum(
            weight * (data.count(tag) + data.count(tag | 0x80)) for tag, weight in heavy
        )
    if upper_bound > MAX_VALUES:
        try:
            _spend(data, 0, len(data), shape, MAX_VALUES, 0)
        except IndexError:
            raise DecodeError("a field is cut off") from None
    return kind.FromString(data)


@cache
def _layout(outermost: Any) -> tuple[_Shape, set[tuple[int, int]]]:
    """Return a message type's `_Shape`, and (first tag byte, weight) for each `_WEIGHTS` field."""
    shapes: dict[str, _Shape] = {}
    heavy = set()

    def shape_of(descriptor: Any) -> _Shape:
        if descriptor.full_name not in shapes:
            shape = shapes[descriptor.full_name] = {}
            for each in (each for each in descriptor.fields if each.message_type):
                tag, weight = each.number << 3 | _LENGTH_FOLLOWS, _WEIGHTS.get(each.name, 1)
                shape[tag] = weight, shape_of(each.message_type)
                if weight > 1:
                    heavy.add((tag & 0x7F, weight))
        return shapes[descriptor.full_name]

    return shape_of(outermost), heavy


def _spend(data: bytes, at: int, end: int, shape: _Shape, left: int, depth: int) -> int:
    """Return the budget `left`, less the weights of the messages nested in `data[at:end]`."""
    if depth > _MAX_DEPTH:
        raise DecodeError("it is nested too deeply")
    while at < end:
        tag, at = _varint(data, at)
        if tag & 7 == _LENGTH_FOLLOWS:
            size, at = _varint(data, at)
            if nested := shape.get(tag):
                if (left := left - nested[0]) < 0:
                    raise TooManyMessagesError
                if size:
                    left = _spend(data, at, at + size, nested[1], left, depth + 1)
            at += size
        elif tag & 7 in _FIXED_SIZES:
            at += _FIXED_SIZES[tag & 7]
        elif tag & 7 == 0:
            at = _varint(data, at)[1]
        else:
            raise DecodeError("a field is of a type that OTLP does not use")
    if at > end:
        raise DecodeError("a field is cut off")
    return left


def _varint(data: bytes, at: int) -> tuple[int, int]:
    if (first := data[at]) < 0x80:
        return first, at + 1
    number = 0
    for index in range(10):
        number |= (data[at + index] & 0x7F) << 7 * index
        if data[at + index] < 0x80:
            return number, at + index + 1
    raise DecodeError("a number is too long")
