"""Members of enums and flags."""

from __future__ import annotations

from enum import Enum, Flag
from typing import Any

from ..form import Tagged, UnavailableError, aside_of, expect, set_aside
from ..introspection import Class, class_attribute, get_state, inherits, set_state
from .kind import Decoder, Encoder, ValueKind


def _is_enum(cls: Class) -> bool:
    return inherits(cls, Enum)


def _write(encoder: Encoder, member: Enum) -> Tagged:
    cls, state = type(member), get_state(member)
    name = state.get("_name_")
    if type(name) is not str:
        name = None
    if class_attribute(cls, "_member_map_").get(name) is member:
        return {**encoder.label(cls), "name": name}
    # A combination of flags, or a member that `_missing_` created for an unknown value.
    return set_aside({**encoder.label(cls), "value": encoder.value(state["_value_"])}, name=name)


def _read(decoder: Decoder, node: Tagged) -> object:
    cls = decoder.find_class(node, _is_enum)
    if "name" in node:
        members = class_attribute(cls, "_member_map_")
        if expect(node["name"], str) not in members:
            raise UnavailableError(f"it has no member {node['name']}. Record the run again")
        return members[node["name"]]
    [value] = decoder.keys([node["value"]])
    if (known := class_attribute(cls, "_value2member_map_").get(value)) is not None:
        return known
    mixin: Any = class_attribute(cls, "_member_type_")
    if not any(mixin is builtin for builtin in (object, int, str)):
        raise UnavailableError("only its own code can make that member. Use playhead.register_type")
    if inherits(cls, Flag):
        decoder.budget.check_division(expect(value, int))
        # Use the standard library's method, to avoid running an override.
        return vars(Flag)["_missing_"].__func__(cls, value)
    member = object.__new__(cls) if mixin is object else mixin.__new__(cls, expect(value, mixin))
    set_state(member, {"_name_": aside_of(node).get("name"), "_value_": value})
    return member


KINDS = (ValueKind("enum", _is_enum, _write, _read),)
