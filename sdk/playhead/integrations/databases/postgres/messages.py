"""Reads and writes the messages of PostgreSQL's protocol, version 3.

A function that reads takes a message's body. One that writes returns the whole message.
"""

from __future__ import annotations

import struct
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

Cell = bytes | None
"""One value on the wire. None is NULL."""

ERROR_FIELDS = {
    "S": "severity",
    "V": "severity_nonlocalized",
    "C": "sqlstate",
    "M": "message_primary",
    "D": "message_detail",
    "H": "message_hint",
    "P": "statement_position",
    "p": "internal_position",
    "q": "internal_query",
    "W": "context",
    "s": "schema_name",
    "t": "table_name",
    "c": "column_name",
    "d": "datatype_name",
    "n": "constraint_name",
    "F": "source_file",
    "L": "source_line",
    "R": "source_function",
}
"""The fields of an error or a notice, by their code. The names are those of psycopg's `diag`."""


class Column(NamedTuple):
    """One column of a result. It is stored as a list, and `Column(*stored)` reads that."""

    name: str
    oid: int = 25
    """The OID of its type."""
    binary: bool = False
    size: int = -1
    modifier: int = -1
    table: int = 0
    number: int = 0


class Bind(NamedTuple):
    """A Bind message. `binary` has a flag for each parameter; see `is_binary` for the results."""

    portal: bytes
    statement: bytes
    parameters: list[Cell]
    binary: list[bool]
    result_formats: tuple[int, ...]


class Reader:
    """Reads a message's body from the start."""

    def __init__(self, body: bytes) -> None:
        self._body, self._at = body, 0

    def unpack(self, layout: str) -> tuple[Any, ...]:
        found = struct.unpack_from(layout, self._body, self._at)
        self._at += struct.calcsize(layout)
        return found

    def counted(self, code: str) -> tuple[Any, ...]:
        """Read a count of 16 bits, then that many numbers of this `struct` code."""
        return self.unpack(f"!{self.unpack('!H')[0]}{code}")

    def string(self) -> bytes:
        start, self._at = self._at, self._body.index(0, self._at) + 1
        return self._body[start : self._at - 1]

    def cell(self) -> Cell:
        [size] = self.unpack("!i")
        if size < 0:
            return None
        self._at += size
        return self._body[self._at - size : self._at]


def message(kind: bytes, body: bytes = b"") -> bytes:
    return kind + struct.pack("!I", len(body) + 4) + body


def take_messages(buffer: bytearray) -> list[tuple[bytes, bytes]]:
    """Remove the whole messages at the start of `buffer`. Return their kinds and bodies."""
    found, at = [], 0
    while at + 5 <= len(buffer):
        end = at + 1 + int.from_bytes(buffer[at + 1 : at + 5])
        if end > len(buffer):
            break
        found.append((bytes(buffer[at : at + 1]), bytes(buffer[at + 5 : end])))
        at = end
    del buffer[:at]
    return found


def sized(cell: Cell) -> bytes:
    return b"\xff\xff\xff\xff" if cell is None else struct.pack("!i", len(cell)) + cell


def is_binary(formats: Sequence[int], index: int) -> bool:
    """Return whether a value is binary, given no format code, one for all, or one for each."""
    return bool(formats and formats[index if len(formats) > 1 else 0])


def read_parse(body: bytes) -> tuple[bytes, bytes, tuple[int, ...]]:
    """Return the prepared statement's name, its text, and the OIDs given for its parameters."""
    reader = Reader(body)
    return reader.string(), reader.string(), reader.counted("I")


def read_bind(body: bytes) -> Bind:
    reader = Reader(body)
    portal, statement, formats = reader.string(), reader.string(), reader.counted("h")
    cells = [reader.cell() for _ in range(reader.unpack("!H")[0])]
    binary = [is_binary(formats, index) for index in range(len(cells))]
    return Bind(portal, statement, cells, binary, reader.counted("h"))


def read_parameter_description(body: bytes) -> tuple[int, ...]:
    return Reader(body).counted("I")


def parameter_description(oids: Sequence[int]) -> bytes:
    return message(b"t", struct.pack(f"!H{len(oids)}I", len(oids), *oids))


def read_row_description(body: bytes, encoding: str = "utf-8") -> list[Column]:
    reader, columns = Reader(body), []
    for _ in range(reader.unpack("!H")[0]):
        name = reader.string().decode(encoding, "replace")
        table, number, oid, size, modifier, code = reader.unpack("!IhIhih")
        columns.append(Column(name, oid, bool(code), size, modifier, table, number))
    return columns


def row_description(columns: Sequence[Column], encoding: str = "utf-8") -> bytes:
    parts = [
        c.name.encode(encoding, "replace")
        + struct.pack("!xIhIhih", c.table, c.number, c.oid, c.size, c.modifier, c.binary)
        for c in columns
    ]
    return message(b"T", struct.pack("!H", len(parts)) + b"".join(parts))


def read_data_row(body: bytes) -> list[Cell]:
    reader = Reader(body)
    return [reader.cell() for _ in range(reader.unpack("!H")[0])]


def data_row(cells: Sequence[Cell]) -> bytes:
    return message(b"D", struct.pack("!H", len(cells)) + b"".join(map(sized, cells)))


def command_complete(tag: str) -> bytes:
    """Return CommandComplete, or for an empty tag, the answer to an empty statement."""
    return message(b"C", tag.encode() + b"\0") if tag else message(b"I")


def read_error(body: bytes, encoding: str = "utf-8") -> dict[str, str]:
    """Return the fields of an ErrorResponse or a NoticeResponse, by name."""
    parts = (part.decode(encoding, "replace") for part in body.split(b"\0") if part)
    return {ERROR_FIELDS[part[0]]: part[1:] for part in parts if part[0] in ERROR_FIELDS}


def error_response(fields: Mapping[str, str], encoding: str = "utf-8", kind: bytes = b"E") -> bytes:
    """Undo `read_error`. With the kind `N`, return a NoticeResponse."""
    parts = [f"{code}{fields[name]}\0" for code, name in ERROR_FIELDS.items() if name in fields]
    return message(kind, "".join([*parts, "\0"]).encode(encoding, "replace"))


def parameter_status(name: str, value: str) -> bytes:
    return message(b"S", f"{name}\0{value}\0".encode())


def ready_for_query(status: bytes) -> bytes:
    """`status` is `I` outside a transaction, `T` in one, and `E` in one that has failed."""
    return message(b"Z", status)
