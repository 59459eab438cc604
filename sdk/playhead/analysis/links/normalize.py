"""Converts stored values, and values written as text, to one form that can be compared."""

import ast
import datetime
import json
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

from playhead.dialects.fields import as_list, as_object, as_text
from playhead.envelope import values
from playhead.envelope.values import Json
from playhead.envelope.values.form import ASIDE, TYPE, unescape

Value: TypeAlias = Any
"""Plain JSON data, or an `Opaque`, `EnumMember`, `TypedText`, `Instance` or `SetItems`."""

MAX_DEPTH = 64
_MAX_LITERAL_LENGTH = 2_000_000
_MAPPINGS = ("dict", "defaultdict", "counter", "ordereddict", "mappingproxy")
_UNREADABLE = ("opaque", "cycle", "ref", "registered", "exception", "validation_error")
_ENUM_REPR = re.compile(r"""<(\w{1,99}\.\w{1,99}): (?:'[^']{0,99}'|"[^"]{0,99}"|[-\w.]{1,99})>""")
_FIELD = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|(?<!,) (?=\w+=)""")
_QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\"""")
_CONSTANTS = {"true": True, "false": False, "null": None}


@dataclass(frozen=True)
class Opaque:
    """A value whose content is not in the recording."""

    name: str

    def __str__(self) -> str:
        return f"<{self.name}>"


@dataclass(frozen=True)
class EnumMember:
    """A member of an enum. Its name is stored, and its value is not."""

    enum: str
    name: str

    def __str__(self) -> str:
        return f"{self.enum}.{self.name}"


class TypedText(str):
    """The text of a value that can be written in several ways, such as a date, Decimal or path."""

    tag = ""


class Instance(dict[str, Any]):
    """An object's fields. Its class `cls` may rename, hide or add fields when it is serialised."""

    cls = ""
    fields_set: frozenset[str] | None = None
    """The fields that were given to its constructor, if that is known."""


class SetItems(list[Any]):
    """The items of a set, as a list whose order is not compared."""


def from_stored(data: Json, depth: int = 0) -> Value:
    """Convert a recording's type-tagged JSON to a `Value` that can be compared."""
    if not isinstance(data, list | dict):
        return data
    if depth > MAX_DEPTH:
        return Opaque("deeply nested value")
    if isinstance(data, list):
        return [from_stored(item, depth + 1) for item in data]
    if TYPE in data:
        return _tagged(data, depth + 1)
    return {name: from_stored(item, depth + 1) for name, item in data.items()}


def _tagged(data: dict[str, Json], depth: int) -> Value:
    tag, aside = as_text(data[TYPE]), as_object(data.get(ASIDE))
    name = as_text(data.get("class")).rpartition(".")[2] or tag
    if tag == "incidental":
        return from_stored(aside.get("value"), depth)
    if tag == "enum" and "name" in data:
        return EnumMember(name, as_text(data["name"]))
    if tag in _UNREADABLE or "base64" in data:
        return Opaque(name)
    if tag in _MAPPINGS and "items" in data:
        return dict(_entry(entry, depth) for entry in as_list(data["items"]))
    if "fields" in data:
        members = {**as_object(data["fields"]), **as_object(data.get("extra"))}
        fields = {unescape(key): from_stored(item, depth) for key, item in members.items()}
        if tag in _MAPPINGS:
            return fields
        record = Instance(fields)
        record.cls = name
        if tag == "pydantic":
            record.fields_set = frozenset(map(as_text, as_list(aside.get("fields_set", [*fields]))))
        return record
    if "items" in data and "shape" not in data:
        items = [from_stored(item, depth) for item in as_list(data["items"])]
        return SetItems(items) if tag in ("set", "frozenset") else items
    if isinstance(data.get("value"), list | dict):
        return from_stored(data["value"], depth)
    if isinstance(shown := values.plain(data), dict):
        return Opaque(name)
    if not isinstance(shown, str):
        return shown
    text = TypedText(shown)
    text.tag = tag
    return text


def _entry(entry: Json, depth: int) -> tuple[str, Value]:
    if len(as_list(entry)) == 2:
        return _key(values.plain(entry[0])), from_stored(entry[1], depth)
    name, item = next(iter(as_object(entry).items()), ("", None))
    return unescape(name), from_stored(item, depth)


def _key(key: object) -> str:
    return key if isinstance(key, str) else json.dumps(key, ensure_ascii=False, default=str)


def from_text(text: str) -> Value:
    """Parse a text that is JSON or a Python repr. If it is neither, return the same text object."""
    try:
        return json.loads(text, object_pairs_hook=_unique_keys, strict=False)
    except (ValueError, RecursionError):
        pass
    # Python's parser skips comments, which could hide anything that was said to the model.
    if len(text) > _MAX_LITERAL_LENGTH or ("#" in text and "#" in _QUOTED.sub("", text)):
        return text
    source = text.strip()
    if re.match(r"\w+=", source):  # `str()` of a pydantic model
        source = f"Model({_FIELD.sub(lambda found: found[0].strip() or ', ', source)})"
    for attempt in dict.fromkeys([source, _ENUM_REPR.sub(r"'\1'", source)]):
        try:
            with warnings.catch_warnings(action="ignore"):
                return _literal(ast.parse(attempt, mode="eval").body)
        except (SyntaxError, ValueError, TypeError, ArithmeticError, RecursionError, MemoryError):
            continue
    return text


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(members := dict(pairs)) != len(pairs):
        raise ValueError("a key is repeated")
    return members


def _literal(node: ast.expr | None) -> Value:
    """Convert a literal's syntax tree to a value, without evaluating anything."""
    match node:
        case ast.Constant(value=bytes() as data):
            return data.decode()
        case ast.Constant(value=str() | int() | float() | None as value):
            return value
        case ast.Name(id=name) if name in _CONSTANTS:
            return _CONSTANTS[name]
        case ast.Name(id="nan" | "inf" as name):
            return float(name)
        case ast.UnaryOp(op=ast.USub()):
            return -_literal(node.operand)
        case ast.List() | ast.Tuple() | ast.Set():
            return list(map(_literal, node.elts))
        case ast.Dict():
            keys = (_key(_literal(key)) for key in node.keys)
            return _unique_keys(list(zip(keys, map(_literal, node.values), strict=True)))
        case ast.Call(func=ast.Attribute(attr="date" | "time" | "datetime" as name)):
            moment = getattr(datetime, name)(*map(_literal, node.args)).isoformat()
            zones = [ast.unparse(keyword.value).lower() for keyword in node.keywords]
            is_utc = zones and all("utc" in zone or zone == "tzinfo(0)" for zone in zones)
            return Opaque(name) if zones and not is_utc else moment + ("+00:00" if zones else "")
        case ast.Call(func=ast.Name(id="set" | "frozenset"), args=[], keywords=[]):
            return []
        case ast.Call(args=[only], keywords=[]):
            return _literal(only)
        case ast.Call(args=[]):
            return _unique_keys([(each.arg or "", _literal(each.value)) for each in node.keywords])
    raise ValueError("not a literal")


def walk(value: Value) -> Iterator[Value]:
    """Yield a value and everything nested in it, in order."""
    stack = [value]
    while stack:
        yield (top := stack.pop())
        if isinstance(top, dict | list):
            stack.extend(reversed(top.values() if isinstance(top, dict) else top))


def leaves(value: Value) -> Iterator[Value]:
    return (each for each in walk(value) if not isinstance(each, dict | list))


def to_text(value: Value) -> str:
    """Return a string unchanged, and anything else as JSON with sorted keys."""
    if isinstance(value, str):
        return value
    try:
        return json.dumps(value, ensure_ascii=False, sort_keys=True, default=str)
    except RecursionError:
        return "<deeply nested value>"
