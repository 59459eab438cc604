"""Numbers, text, t-strings, bytes, and the values that are stored as text, such as paths."""

from __future__ import annotations

import binascii
import sys
from importlib import import_module
from math import isfinite
from typing import Any

from ..form import SURROGATE_PAIR, Json, Tagged, expect, is_plain_scalar
from ..introspection import Class, get_state, loaded, qualname, recast
from .kind import Decoder, Encoder, ValueKind, is_one_of, standard

# Slow modules are imported where they are used: a program with such a value has loaded them.
if sys.version_info >= (3, 14):
    import_module("string.templatelib")  # The exception: a t-string does not load its module.

_INTERPOLATION = "string.templatelib:Interpolation"
_IP_CLASSES = tuple(
    f"IPv{version}{role}" for version in (4, 6) for role in ("Address", "Network", "Interface")
)


def to_base64(content: bytes) -> str:
    return binascii.b2a_base64(content, newline=False).decode("ascii")


def from_base64(text: Json) -> bytes:
    return binascii.a2b_base64(expect(text, str), strict_mode=True)


def _write_int(encoder: Encoder, value: int) -> Tagged:
    number = int.__int__(value)
    encoder.charge(number.bit_length() // 4)
    return {"value": number} if is_plain_scalar(number) else {"hex": hex(number)}


def _build_int(decoder: Decoder, node: Tagged, cls: Class) -> object:
    number = int(node["hex"], 16) if "hex" in node else expect(node["value"], int)
    return int.__new__(cls, number)


def _float_data(number: float) -> Json:
    return number if isfinite(number) else repr(number)


def _write_float(encoder: Encoder, value: float) -> Tagged:
    return {"value": _float_data(float.__float__(value))}


def _build_float(decoder: Decoder, node: Tagged, cls: Class) -> object:
    return float.__new__(cls, node["value"])


def _write_complex(encoder: Encoder, value: complex) -> Tagged:
    number = complex.__complex__(value)
    return {"real": _float_data(number.real), "imag": _float_data(number.imag)}


def _build_complex(decoder: Decoder, node: Tagged, cls: Class) -> object:
    return complex.__new__(cls, float(node["real"]), float(node["imag"]))


def _write_str(encoder: Encoder, value: str) -> Tagged:
    text = str.__str__(value)
    encoder.charge(len(text))
    cuts = [pair.end() for pair in SURROGATE_PAIR.finditer(text)]
    if not cuts:
        return {"value": text}
    return {"parts": [text[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True)]}


def _build_str(decoder: Decoder, node: Tagged, cls: Class) -> object:
    text = "".join(expect(node["parts"], list)) if "parts" in node else node["value"]
    return str.__new__(cls, expect(text, str))


def _bytes_data(encoder: Encoder, content: bytes) -> Tagged:
    encoder.charge(len(content))
    try:
        return {"text": content.decode()}  # As text, the redactor can see a secret in it.
    except UnicodeDecodeError:
        return {"base64": to_base64(content)}


def _content(node: Tagged) -> bytes:
    if "text" in node:
        return expect(node["text"], str).encode()
    if "[REDACTED:" in (text := expect(node["base64"], str)):
        return text.encode()
    return from_base64(text)


def _write_bytes(encoder: Encoder, value: bytes) -> Tagged:
    return _bytes_data(encoder, bytes.__bytes__(value))


def _build_bytes(decoder: Decoder, node: Tagged, cls: Class) -> object:
    return bytes.__new__(cls, _content(node))


def _write_bytearray(encoder: Encoder, value: bytearray) -> Tagged:
    return _bytes_data(encoder, bytes(bytearray.copy(value)))


def _build_bytearray(decoder: Decoder, node: Tagged, cls: Class) -> object:
    value = bytearray.__new__(cls)
    bytearray.extend(value, _content(node))
    return value


def _write_decimal(encoder: Encoder, value: Any) -> Tagged:
    from decimal import Decimal

    # The case of the exponent's letter depends on the thread's decimal context.
    return {"value": Decimal.__str__(value).replace("e", "E")}


def _build_decimal(decoder: Decoder, node: Tagged, cls: Class) -> object:
    from decimal import Decimal

    return Decimal.__new__(cls, expect(node["value"], str))


def _write_fraction(encoder: Encoder, value: object) -> Tagged:
    state = get_state(value)
    return {"items": encoder.items([state["_numerator"], state["_denominator"]])}


def _build_fraction(decoder: Decoder, node: Tagged, cls: Class) -> object:
    from fractions import Fraction

    numerator, denominator = decoder.items(node["items"])
    decoder.budget.check_division(expect(numerator, int), expect(denominator, int))
    return recast(Fraction(numerator, denominator), cls)


def _write_uuid(encoder: Encoder, value: object) -> Tagged:
    from uuid import UUID

    return {"value": str(UUID(int=get_state(value)["int"]))}


def _build_uuid(decoder: Decoder, node: Tagged, cls: Class) -> object:
    from uuid import UUID

    return recast(UUID(expect(node["value"], str)), cls)


def _path_kind(tag: str, name: str, aliases: tuple[str, ...] = ()) -> ValueKind:
    def base() -> Class:
        import pathlib

        return type(getattr(pathlib, name)())  # `Path()` picks this platform's class.

    def write(encoder: Encoder, value: object) -> Tagged:
        return {"value": recast(value, base()).as_posix()}

    def build(decoder: Decoder, node: Tagged, cls: Class) -> object:
        path = base()(expect(node["value"], str))
        return path if cls is loaded(f"pathlib:{name}") else recast(path, cls)

    return standard(tag, f"pathlib:{name}", write, build, aliases=aliases)


def _write_ip(encoder: Encoder, value: Any) -> Tagged:
    text = str(value)
    # Python 3.13 began to print the last 32 bits of these addresses in dotted form.
    if ":" in text and "." in text.partition("%")[0]:
        address = getattr(value, "network_address", value)
        high, low = divmod(int(address) & 0xFFFFFFFF, 0x10000)
        text = text.replace(str(address.ipv4_mapped), f"{high:x}:{low:x}", 1)
    return {"class": qualname(type(value)), "value": text}


def _read_ip(decoder: Decoder, node: Tagged) -> object:
    import ipaddress

    if node["class"] not in _IP_CLASSES:
        raise ValueError("not a class of IP address")
    return getattr(ipaddress, node["class"])(expect(node["value"], str))


def _write_template(encoder: Encoder, value: Any) -> Tagged:
    return {"items": encoder.items(value)}  # A t-string may be a prompt, so its parts are compared.


def _build_template(decoder: Decoder, node: Tagged, cls: Class) -> object:
    return cls(*decoder.items(node["items"]))


def _write_interpolation(encoder: Encoder, value: Any) -> Tagged:
    # Keyed by its expression, since the redactor looks for names such as `api_key`.
    return {
        "fields": encoder.fields({value.expression: value.value}),
        "format": encoder.items((value.conversion, value.format_spec)),
    }


def _build_interpolation(decoder: Decoder, node: Tagged, cls: Class) -> object:
    [(expression, value)] = decoder.fields(node["fields"]).items()
    return cls(value, expression, *decoder.items(node["format"]))


KINDS = (
    standard("int", int, _write_int, _build_int),
    standard("float", float, _write_float, _build_float),
    standard("complex", complex, _write_complex, _build_complex),
    standard("str", str, _write_str, _build_str),
    standard("bytes", bytes, _write_bytes, _build_bytes),
    standard("bytearray", bytearray, _write_bytearray, _build_bytearray),
    standard("decimal", "decimal:Decimal", _write_decimal, _build_decimal),
    standard("fraction", "fractions:Fraction", _write_fraction, _build_fraction),
    standard("uuid", "uuid:UUID", _write_uuid, _build_uuid),
    _path_kind("path", "Path", ("pathlib:PosixPath", "pathlib:WindowsPath")),
    _path_kind("pure_posix_path", "PurePosixPath"),
    _path_kind("pure_windows_path", "PureWindowsPath"),
    ValueKind("ip", is_one_of(*(f"ipaddress:{name}" for name in _IP_CLASSES)), _write_ip, _read_ip),
    standard("template", "string.templatelib:Template", _write_template, _build_template),
    standard("interpolation", _INTERPOLATION, _write_interpolation, _build_interpolation),
)
