"""Reads and writes the binary format of PostgreSQL's scalar types. See `values.py`."""

from __future__ import annotations

import ipaddress
import struct
from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any, NamedTuple

_EPOCH = datetime(2000, 1, 1)
_MICROSECOND = timedelta(microseconds=1)
_NUMERIC_SPECIALS = {0xC000: "NaN", 0xD000: "Infinity", 0xF000: "-Infinity"}


class Scalar(NamedTuple):
    """Converts one type. Either function may raise for a value that it cannot convert."""

    read: Callable[[bytes], Any]
    write: Callable[[Any], bytes]


def _packed(layout: str, convert: Callable[[Any], Any]) -> Scalar:
    packer = struct.Struct(layout)
    return Scalar(lambda data: packer.unpack(data)[0], lambda value: packer.pack(convert(value)))


def _integer(value: Any) -> int:
    return int(str(value))  # A fraction is an error, and is not rounded.


def _boolean(value: Any) -> bool:
    return bool({True: True, False: False, "t": True, "f": False}[value])


def _counted(size: int, read: Callable[[int], str], write: Callable[[str], int]) -> Scalar:
    """Return a type that counts days or microseconds. Its two extremes are the infinities."""
    limit = 1 << (size * 8 - 1)
    names = {limit - 1: "infinity", -limit: "-infinity"}
    counts = {name: count for count, name in names.items()}
    return Scalar(
        lambda data: names.get(count := int.from_bytes(data, signed=True)) or read(count),
        lambda value: (counts.get(str(value)) or write(str(value))).to_bytes(size, signed=True),
    )


def _microseconds(moment: datetime) -> int:
    if moment.tzinfo:
        moment = moment.astimezone(UTC).replace(tzinfo=None)
    return (moment - _EPOCH) // _MICROSECOND


def _timestamp(suffix: str) -> Scalar:
    return _counted(
        8,
        lambda count: f"{_EPOCH + count * _MICROSECOND}{suffix}",
        lambda text: _microseconds(datetime.fromisoformat(text)),
    )


def _read_uuid(data: bytes) -> str:
    text = data.hex()
    return f"{text[:8]}-{text[8:12]}-{text[12:16]}-{text[16:20]}-{text[20:]}"


def _write_uuid(value: Any) -> bytes:
    return int(str(value).replace("-", ""), 16).to_bytes(16)


def _read_numeric(data: bytes) -> str:
    count, weight, sign, scale = struct.unpack_from("!HhHH", data)
    if sign in _NUMERIC_SPECIALS:
        return _NUMERIC_SPECIALS[sign]
    digits = "".join(f"{group:04}" for group in struct.unpack_from(f"!{count}H", data, 8))
    number = Decimal(f"{'-' if sign else ''}{digits or 0}e{(weight + 1 - count) * 4}")
    return f"{number:.{scale}f}"


def _write_numeric(value: Any) -> bytes:
    text = f"{Decimal(str(value)):f}"
    for sign, name in _NUMERIC_SPECIALS.items():
        if text == name:
            return struct.pack("!HhHH", 0, 0, sign, 0 if name == "NaN" else 32)
    whole, _, fraction = text.lstrip("-").partition(".")
    whole = "0" * (-len(whole) % 4) + whole
    digits = whole + fraction + "0" * (-len(fraction) % 4)
    groups, weight = [int(digits[at : at + 4]) for at in range(0, len(digits), 4)], len(whole) // 4
    while groups and not groups[0]:
        groups, weight = groups[1:], weight - 1
    while groups and not groups[-1]:
        groups.pop()
    head = (len(groups), weight - 1 if groups else 0, 0x4000 * (text[0] == "-"), len(fraction))
    return struct.pack(f"!HhHH{len(groups)}H", *head, *groups)


def _read_interval(data: bytes) -> str:
    microseconds, days, months = struct.unpack("!qii", data)
    return f"{months} mons {days} days {microseconds} microseconds"


def _write_interval(value: Any) -> bytes:
    if isinstance(value, timedelta):
        return struct.pack("!qii", value.seconds * 10**6 + value.microseconds, value.days, 0)
    months, days, microseconds = map(int, value.split()[::2])
    return struct.pack("!qii", microseconds, days, months)


def _address(*, is_network: bool) -> Scalar:
    def read(data: bytes) -> str:
        address = ipaddress.ip_address(data[4:])
        return str(address) if data[1] == address.max_prefixlen else f"{address}/{data[1]}"

    def write(value: Any) -> bytes:
        given = ipaddress.ip_interface(str(value))
        family = 2 if given.version == 4 else 3
        return (
            bytes([family, given.network.prefixlen, is_network, len(given.packed)]) + given.packed
        )

    return Scalar(read, write)


SCALARS: dict[int, Scalar] = {
    16: _packed("!?", _boolean),
    20: _packed("!q", _integer),
    21: _packed("!h", _integer),
    23: _packed("!i", _integer),
    26: _packed("!I", _integer),
    650: _address(is_network=True),
    700: _packed("!f", float),
    701: _packed("!d", float),
    869: _address(is_network=False),
    1082: _counted(
        4,
        lambda days: str(_EPOCH.date() + timedelta(days)),
        lambda text: (date.fromisoformat(text) - _EPOCH.date()).days,
    ),
    1083: _counted(
        8,
        lambda count: str((_EPOCH + count * _MICROSECOND).time()),
        lambda text: _microseconds(datetime.combine(_EPOCH, time.fromisoformat(text))),
    ),
    1114: _timestamp(""),
    1184: _timestamp("+00"),
    1186: Scalar(_read_interval, _write_interval),
    1700: Scalar(_read_numeric, _write_numeric),
    2950: Scalar(_read_uuid, _write_uuid),
}
"""The types that are not sent as text or as they are, by OID."""
