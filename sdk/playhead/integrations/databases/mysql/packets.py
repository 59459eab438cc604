"""Converts the packets of a response in MySQL's text protocol to the stored form, and back."""

from __future__ import annotations

import json
import re
import struct
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from playhead.integrations.databases.queries import as_stored, from_stored

GAP = b""
"""Stands for the rest of a response, or of one result's rows, which the program did not read."""

AUTOCOMMIT = 2
_MORE_RESULTS = 8
_OK, _NULL, _EOF, _ERROR = 0x00, 0xFB, 0xFE, 0xFF
_WIDTHS = {0xFC: 2, 0xFD: 3, 0xFE: 8}
_INTEGERS, _FLOATS, _DECIMALS = (1, 2, 3, 8, 9, 13), (4, 5), (0, 246)
_NUMBER = re.compile(r"[-+]?\d*\.?\d+(?:e[-+]?\d+)?", re.I)
_DOUBLE, _LONGLONG, _BLOB, _VAR_STRING = 5, 8, 252, 253
_UTF8, _BINARY = 45, 63
_FIELD = struct.Struct("<xHIBHBxx")


def is_eof(packet: bytes) -> bool:
    return 0 < len(packet) < 9 and packet[0] == _EOF


def is_error(packet: bytes) -> bool:
    return packet[:1] == b"\xff"


class _Reader:
    def __init__(self, packet: bytes, start: int = 0) -> None:
        self._packet, self._at = packet, start

    def take(self, count: int | None = None) -> bytes:
        start, self._at = self._at, len(self._packet) if count is None else self._at + count
        return self._packet[start : self._at]

    def number(self) -> int:
        (first,) = self.take(1)
        return int.from_bytes(self.take(_WIDTHS[first]), "little") if first in _WIDTHS else first

    def string(self) -> bytes:
        return self.take(self.number())

    def cell(self) -> bytes | None:
        if self._packet[self._at] != _NULL:
            return self.string()
        self._at += 1
        return None


def to_stored(packets: Sequence[bytes], encoding: str) -> dict[str, Any]:
    """Return a response's first result, with any others under `next`."""
    rest = iter(packets)
    first, *others = [_result(head, rest, encoding) for head in rest]
    return first | {"next": others} if others else first


def _result(head: bytes, rest: Iterator[bytes], encoding: str) -> dict[str, Any]:
    if head == GAP:
        return {"more": True}
    if is_error(head):
        return _error(head)
    if head[0] == _OK:
        reader = _Reader(head, 1)
        count, key = reader.number(), reader.number()
        status, warnings = struct.unpack("<HH", reader.take(4))
        optional = {"lastrowid": key, "warnings": warnings, "info": _text(reader.take(), encoding)}
        stated = {name: value for name, value in optional.items() if value}
        return {"count": count, "status": status & ~_MORE_RESULTS, **stated}
    columns = [_column(next(rest), encoding) for _ in range(_Reader(head).number())]
    next(rest)
    rows, ending = [], dict[str, Any]()
    for packet in rest:
        if packet == GAP:
            ending["more"] = True
        elif is_error(packet):
            ending |= _error(packet)
            break
        elif is_eof(packet):
            if warnings := int.from_bytes(packet[1:3], "little"):
                ending["warnings"] = warnings
            break
        else:
            reader = _Reader(packet)
            rows.append([_value(reader.cell(), column[1], encoding) for column in columns])
    names = [column[0] for column in columns]
    return {"columns": columns, "rows": as_stored(names, rows), "count": len(rows), **ending}


def _error(packet: bytes) -> dict[str, Any]:
    code = int.from_bytes(packet[1:3], "little")
    return {"error": {"number": code, "message": packet[3:].decode(errors="replace")}}


def _column(packet: bytes, encoding: str) -> list[Any]:
    reader = _Reader(packet)
    _, _, table, _, name, _ = [reader.string().decode(encoding) for _ in range(6)]
    charset, length, kind, flags, scale = _FIELD.unpack(reader.take(_FIELD.size))
    return [name, kind, table, charset, length, flags, scale]


def _value(data: bytes | None, kind: int, encoding: str) -> Any:
    if data is None:
        return None
    text = _text(data, encoding)
    if kind in _INTEGERS or kind in _FLOATS:
        number = int(text) if kind in _INTEGERS else float(text)
        return number if str(number) == text else text  # `ZEROFILL` pads it.
    return text


def _text(data: bytes, encoding: str) -> str | bytes:
    try:
        text = data.decode(encoding)
        return text if text.encode(encoding) == data else data
    except UnicodeError:
        return data


def from_stored_response(stored: dict[str, Any], encoding: str, status: int) -> list[bytes]:
    """Undo `to_stored`. `status` is the server's, for a result that has none."""
    results = [stored, *stored.get("next", ())]
    return [
        packet
        for result in results
        for packet in _packets(result, encoding, status, is_last=result is results[-1])
    ]


def _packets(
    result: dict[str, Any], encoding: str, status: int, *, is_last: bool
) -> Iterator[bytes]:
    status = result.get("status", status) & ~_MORE_RESULTS | (0 if is_last else _MORE_RESULTS)
    warnings, rows = result.get("warnings", 0), result.get("rows") or []
    if columns := result.get("columns") or _columns_of(rows):
        eof = struct.pack("<BHH", _EOF, warnings, status)
        yield _number(len(columns))
        table = from_stored([column[0] for column in columns], rows)
        for at, column in enumerate(columns):
            yield _field(_fitted(column, (row[at] for row in table)), encoding)
        yield eof
        for row in table:
            yield b"".join(b"\xfb" if x is None else _string(_bytes(x, encoding)) for x in row)
        yield from [GAP] if result.get("more") else []
        yield error_packet(result["error"]) if "error" in result else eof
    elif "error" in result:
        yield error_packet(result["error"])
    elif result.get("more"):
        yield GAP
    else:
        counts = _number(result.get("count", 0)) + _number(result.get("lastrowid", 0))
        info = _bytes(result.get("info", ""), encoding)
        yield b"\0" + counts + struct.pack("<HH", status, warnings) + info


def error_packet(error: dict[str, Any]) -> bytes:
    return struct.pack("<BH", _ERROR, error["number"]) + _bytes(error["message"], "utf-8")


def _columns_of(rows: list[dict[str, Any]]) -> list[list[Any]]:
    """Return columns for the rows of an override, each with the type of its first value."""
    kinds: dict[str, type | None] = {}
    for row in rows:
        kinds |= {k: None if v is None else type(v) for k, v in row.items() if not kinds.get(k)}
    known: dict[type | None, int] = {bool: _LONGLONG, int: _LONGLONG, float: _DOUBLE, bytes: _BLOB}
    return [
        [name, known.get(kind, _VAR_STRING), "", _BINARY if kind in known else _UTF8, 0, 0, 0]
        for name, kind in kinds.items()
    ]


def _fitted(column: list[Any], cells: Iterable[Any]) -> list[Any]:
    """Make a numeric column one of text, if redaction or an override has put other text in it."""
    name, kind, table, _, *rest = column
    is_numeric = kind in (*_INTEGERS, *_FLOATS, *_DECIMALS)
    if is_numeric and any(isinstance(x, str) and not _NUMBER.fullmatch(x) for x in cells):
        return [name, _VAR_STRING, table, _UTF8, *rest]
    return column


def _field(column: list[Any], encoding: str) -> bytes:
    name, kind, table, charset, length, flags, scale = column
    names = b"".join(_string(x.encode(encoding)) for x in ("def", "", table, table, name, name))
    return names + _FIELD.pack(charset, length, kind, flags, scale)


def _bytes(value: object, encoding: str) -> bytes:
    if isinstance(value, bytes):
        return value
    text = json.dumps(value) if isinstance(value, dict | list) else str(value)
    return (str(int(value)) if isinstance(value, bool) else text).encode(encoding, "replace")


def _string(data: bytes) -> bytes:
    return _number(len(data)) + data


def _number(value: int) -> bytes:
    return bytes([value]) if value < _NULL else b"\xfe" + value.to_bytes(8, "little")
