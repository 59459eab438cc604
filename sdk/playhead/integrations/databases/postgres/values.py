"""Converts one PostgreSQL value between the wire, in text or binary format, and the stored form.

The stored form is readable, so that redaction and overrides reach it, and is alike in both formats.

- Booleans, integers and floats are themselves, `bytea` is bytes, and an array is a list.
- A JSON object or array is parsed, if it is laid out as `jsonb` prints it.
- Everything else is text: `"12.50"`, `"2024-05-01 09:30:00+00"`, a UUID, other JSON.
- In binary format, a record is `{"types", "fields"}`, and an array of a type that is not built in
  is `{"type", "items"}`. A value that cannot be read as any of these is bytes.

Nothing is lost: a form is used only if converting it back gives the same bytes.
"""

from __future__ import annotations

import json
import math
import re
import struct
from collections.abc import Callable, Iterator
from typing import Any

from playhead.integrations.databases.postgres import containers
from playhead.integrations.databases.postgres.binary import SCALARS
from playhead.integrations.databases.postgres.messages import Cell

BOOL, BYTEA, INT8, TEXT, JSON, FLOAT8, JSONB = 16, 17, 20, 25, 114, 701, 3802
_INTEGERS, _FLOATS = (20, 21, 23, 26), (700, 701)
_STRINGS = (19, 25, 1042, 1043)
_TIMES = (1082, 1083, 1114, 1184)
ELEMENT_OF = {
    143: 142,
    199: 114,
    651: 650,
    1000: 16,
    1001: 17,
    1002: 18,
    1003: 19,
    1005: 21,
    1007: 23,
    1009: 25,
    1014: 1042,
    1015: 1043,
    1016: 20,
    1021: 700,
    1022: 701,
    1028: 26,
    1041: 869,
    1115: 1114,
    1182: 1082,
    1183: 1083,
    1185: 1184,
    1187: 1186,
    1231: 1700,
    2287: 2249,
    2951: 2950,
    3807: 3802,
}
"""The OID of each built-in array type, with that of its elements."""

_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1f]")
_TIME = re.compile(r"-?infinity|(\w{3} )*\d")
_UNFIT = (ValueError, TypeError, LookupError, ArithmeticError, AttributeError, struct.error)


class UnfitValueError(ValueError):
    """A value cannot be sent as its column's type, as when a number has been redacted."""


def to_stored(oid: int, binary: bool, cell: Cell, encoding: str = "utf-8") -> Any:
    """Return the stored form of a result's value or of a parameter. An unknown `oid` may be 0."""
    if cell is None:
        return None
    for read in _readers(oid, binary, encoding):
        try:
            value = read(cell)
            if _write(oid, binary, value, encoding) == cell:
                return value
        except (*_UNFIT, RecursionError):
            pass
    return cell


def to_wire(oid: int, binary: bool, value: Any, encoding: str = "utf-8") -> Cell:
    """Undo `to_stored`. It also takes what an override may hold, such as a `datetime`."""
    try:
        return _write(oid, binary, value, encoding)
    except _UNFIT as error:
        raise UnfitValueError(f"{value!r:.80} is not a value of the type with OID {oid}") from error


def _readers(oid: int, binary: bool, encoding: str) -> Iterator[Callable[[bytes], Any]]:
    """Yield the ways to read a value of this type, the most readable first."""

    def text(cell: bytes) -> str:
        return cell[binary and oid == JSONB :].decode(encoding)

    def elements(of: int, items: list[Any]) -> Any:
        def element(cell: Cell) -> Any:
            value = to_stored(of, binary, cell, encoding)
            # A JSON array would be taken for one more dimension.
            is_list = type(value) is list and of in (JSON, JSONB)
            return json.dumps(value, ensure_ascii=False) if is_list else value

        return containers.nested(element, items)

    def array(cell: bytes) -> Any:
        of, items = containers.read_binary_array(cell)
        found = elements(of, items)
        return found if oid in ELEMENT_OF else {"type": of, "items": found}

    def record(cell: bytes) -> Any:
        fields = containers.read_record(cell)
        found = [to_stored(of, True, field, encoding) for of, field in fields]
        return {"types": [of for of, _ in fields], "fields": found} if fields else cell

    if oid in (JSON, JSONB):
        yield lambda cell: json.loads(text(cell)) if cell[-1:] in (b"}", b"]") else text(cell)
        yield text
    elif oid in _STRINGS:
        yield text
    elif oid == BYTEA:
        yield bytes if binary else lambda cell: bytes.fromhex(cell[2:].decode())
        yield text
    elif not binary:
        if oid in ELEMENT_OF:
            yield lambda cell: elements(ELEMENT_OF[oid], containers.read_text_array(cell))
        elif oid in _INTEGERS or oid in _FLOATS:
            yield int if oid in _INTEGERS else float
        elif oid == BOOL:
            yield lambda cell: cell == b"t"
        yield text
    elif oid in SCALARS:
        yield SCALARS[oid].read
    else:
        yield lambda cell: None if _CONTROL.search(found := text(cell)) else found
        yield array
        yield record


def _write(oid: int, binary: bool, value: Any, encoding: str) -> Cell:
    if value is None:
        return None
    if isinstance(value, bytes):
        return b"\\x" + value.hex().encode() if oid == BYTEA and not binary else value
    if oid in (JSON, JSONB):
        return (b"\x01" if binary and oid == JSONB else b"") + _json(value).encode(encoding)
    if oid in ELEMENT_OF and isinstance(value, list | tuple):
        return _array(ELEMENT_OF[oid], binary, list(value), encoding)
    if not binary:
        return _text(oid, value).encode(encoding)
    if oid in SCALARS:
        return SCALARS[oid].write(value)
    if isinstance(value, dict) and "items" in value:
        return _array(value["type"], True, value["items"], encoding)
    if isinstance(value, dict) and "fields" in value:
        fields = zip(value["types"], value["fields"], strict=True)
        return containers.write_record((of, _write(of, True, v, encoding)) for of, v in fields)
    if oid in ELEMENT_OF or not (oid in _STRINGS or isinstance(value, str)):
        raise TypeError("its binary format is not known")
    return _text(oid, value).encode(encoding)


def _array(of: int, binary: bool, items: list[Any], encoding: str) -> bytes:
    cells = containers.nested(lambda item: _write(of, binary, item, encoding), items)
    return (
        containers.write_binary_array(of, cells) if binary else containers.write_text_array(cells)
    )


def _json(value: Any) -> str:
    if isinstance(value, str):
        try:
            json.loads(value)
        except ValueError:
            pass  # It is a plain string, such as a redaction marker.
        else:
            return value
    return json.dumps(value, ensure_ascii=False)


def _text(oid: int, value: Any) -> str:
    """Return a value in text format. Raise if a driver could not parse it as this type."""
    if oid == BOOL:
        return "t" if SCALARS[BOOL].write(value) == b"\x01" else "f"
    if oid in _FLOATS and not isinstance(value, str):
        if math.isfinite(value):
            return repr(float(value)).removesuffix(".0")
        return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
    text = _json(value) if isinstance(value, dict | list) else str(value)
    if oid in _TIMES:
        is_fit = bool(_TIME.match(text))
    elif oid in ELEMENT_OF:
        is_fit = text.endswith("}")
    else:
        is_fit = oid not in SCALARS or oid == 1186 or bool(SCALARS[oid].write(text))
    if not is_fit:
        raise ValueError(text)
    return text
