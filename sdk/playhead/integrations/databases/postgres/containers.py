"""Takes PostgreSQL's arrays and records apart, and puts them together. See `values.py`."""

from __future__ import annotations

import re
import struct
from collections.abc import Callable, Iterable
from typing import Any

from playhead.integrations.databases.postgres.messages import Cell, Reader, sized

_TOKEN = re.compile(rb'[{}]|"((?:[^"\\]|\\.)*+)"|[^{},]+', re.S)
_NEEDS_QUOTES = re.compile(rb'[{},"\\\s]|\A(?:null)?\Z', re.I)


def nested(convert: Callable[[Any], Any], items: Any) -> Any:
    """Convert each element of an array of any number of dimensions."""
    return [nested(convert, item) for item in items] if type(items) is list else convert(items)


def read_text_array(data: bytes) -> list[Any]:
    """Return the elements, as bytes or None, in a list for each dimension."""
    stack: list[list[Any]] = [[]]
    for token in _TOKEN.finditer(data):
        if token[0] == b"{":
            stack.append([])
        elif token[0] == b"}":
            stack[-2].append(stack.pop())
        elif token[1] is not None:
            stack[-1].append(re.sub(rb"\\(.)", rb"\1", token[1], flags=re.S))
        else:
            stack[-1].append(None if token[0] == b"NULL" else token[0])
    [[items]] = stack
    return list(items)


def write_text_array(items: Any) -> bytes:
    if type(items) is list:
        return b"{%b}" % b",".join(map(write_text_array, items))
    if items is None:
        return b"NULL"
    if _NEEDS_QUOTES.search(items):
        return b'"%b"' % re.sub(rb'["\\]', rb"\\\g<0>", items)
    return bytes(items)


def read_binary_array(data: bytes) -> tuple[int, list[Any]]:
    """Return the OID of the elements' type, and the elements as `read_text_array` does."""
    reader = Reader(data)
    dimensions, _, oid = reader.unpack("!IiI")
    if dimensions > 6:
        raise ValueError("not an array")
    lengths = [reader.unpack("!ii")[0] for _ in range(dimensions)]
    if any(length < 1 for length in lengths):
        raise ValueError("not an array")

    def level(length: int = 0, *inner: int) -> list[Any]:
        return [level(*inner) if inner else reader.cell() for _ in range(length)]

    return oid, level(*lengths)


def write_binary_array(oid: int, items: list[Any]) -> bytes:
    lengths = [len(items)] if items else []
    while items and type(items[0]) is list:
        lengths.append(len(items[0]))
        items = [item for inner in items for item in inner]
    head = struct.pack("!IiI", len(lengths), None in items, oid)
    return head + b"".join([*(struct.pack("!ii", n, 1) for n in lengths), *map(sized, items)])


def read_record(data: bytes) -> list[tuple[int, Cell]]:
    """Return the OID and the value of each field of a record in binary format."""
    reader = Reader(data)
    return [(reader.unpack("!I")[0], reader.cell()) for _ in range(reader.unpack("!I")[0])]


def write_record(fields: Iterable[tuple[int, Cell]]) -> bytes:
    parts = [struct.pack("!I", oid) + sized(cell) for oid, cell in fields]
    return struct.pack("!I", len(parts)) + b"".join(parts)
