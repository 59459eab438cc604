"""Objects made of named fields: dataclasses, attrs classes, named tuples and namespaces."""

from __future__ import annotations

from collections import namedtuple
from collections.abc import Callable, Collection
from functools import lru_cache
from types import BuiltinFunctionType, MemberDescriptorType, SimpleNamespace
from typing import Any

from .. import introspection
from ..form import Tagged, UnavailableError, aside_of, set_aside
from ..introspection import Class, class_attribute, get_state, inherits, namespace, set_state
from .kind import Decoder, Encoder, ValueKind, is_one_of

# String hashes differ between processes, so a cached hash is not stored.
_CACHED_HASH = "_attrs_cached_hash"
# These make a named tuple for the columns of each query, which a stub does not run.
_MAKE_ROW_CLASSES = ("psycopg.rows", "psycopg2.extras")
_is_like_a_namespace = is_one_of("argparse:Namespace", "subprocess:CompletedProcess")


def _record(
    tag: str, marker: str, marker_type: Class, field_names: Callable[[Any], Collection[str]]
) -> ValueKind:
    def owns(cls: Class) -> bool:
        return inherits(type(class_attribute(cls, marker)), marker_type)

    def write(encoder: Encoder, value: object) -> Tagged:
        cls, state = type(value), get_state(value)
        names = field_names(class_attribute(cls, marker))
        if _CACHED_HASH in state:
            state[_CACHED_HASH] = None
        fields = {name: state.pop(name) for name in names if name in state}
        # Other attributes are usually caches, and go in the aside. They are compared if a subclass
        # or a property keeps its data in them.
        if state and (marker not in namespace(cls) or _has_computed_field(cls, names)):
            fields, state = {**fields, **state}, {}
        node = {**encoder.label(cls), "fields": encoder.fields(fields)}
        return set_aside(node, attributes=encoder.aside(state))

    def read(decoder: Decoder, node: Tagged) -> object:
        def fits(cls: Class) -> bool:
            return set(field_names(class_attribute(cls, marker))) == set(node["fields"])

        value = decoder.shell(object.__new__(decoder.find_class(node, owns, fits)))
        set_state(value, decoder.fields(node["fields"]))
        set_state(value, decoder.aside(aside_of(node).get("attributes", {})))
        return value

    return ValueKind(tag, owns, write, read)


def _has_computed_field(cls: Class, names: Collection[str]) -> bool:
    return any(
        class_attribute(type(class_attribute(cls, name)), "__set__") is not None
        for name in names
        if name not in introspection.slot_names(cls)
    )


def _is_namespace(cls: Class) -> bool:
    return inherits(cls, SimpleNamespace) or _is_like_a_namespace(cls)


def _write_namespace(encoder: Encoder, value: object) -> Tagged:
    label = {} if type(value) is SimpleNamespace else encoder.label(type(value))
    return {**label, "fields": encoder.fields(get_state(value))}


def _read_namespace(decoder: Decoder, node: Tagged) -> object:
    cls = decoder.find_class(node, _is_namespace) if "class" in node else SimpleNamespace
    base: Any = SimpleNamespace if inherits(cls, SimpleNamespace) else object
    value = decoder.shell(base.__new__(cls))
    set_state(value, decoder.fields(node["fields"]))
    return value


def _is_named_tuple(cls: Class) -> bool:
    names = class_attribute(cls, "_fields")
    return inherits(cls, tuple) and type(names) is tuple and all(type(n) is str for n in names)


def _write_named_tuple(encoder: Encoder, value: tuple[Any, ...]) -> Tagged:
    cls = type(value)
    fields = dict(zip(class_attribute(cls, "_fields"), tuple.__iter__(value), strict=True))
    node = {**encoder.label(cls), "fields": encoder.fields(fields)}
    return set_aside(node, attributes=encoder.aside(get_state(value)))


def _read_named_tuple(decoder: Decoder, node: Tagged) -> object:
    def fits(cls: Class) -> bool:
        return set(class_attribute(cls, "_fields")) == set(node["fields"])

    if (module := aside_of(node).get("module")) in _MAKE_ROW_CLASSES:
        cls = _row_class(module, node["class"], tuple(node["fields"]))
    else:
        cls = decoder.find_class(node, _is_named_tuple, fits)
    if not fits(cls):
        raise UnavailableError("its fields are not the ones recorded. Record the run again")
    fields = decoder.fields(node["fields"])
    items = [fields[name] for name in class_attribute(cls, "_fields")]
    value = decoder.shell(tuple.__new__(cls, items))
    set_state(value, decoder.aside(aside_of(node).get("attributes", {})))
    return value


@lru_cache(maxsize=256)
def _row_class(module: str, name: str, fields: tuple[str, ...]) -> Class:
    return namedtuple(name, fields, module=module)


def _is_struct_sequence(cls: Class) -> bool:
    """Return whether this is one of the interpreter's named tuples, such as `time.struct_time`."""
    new = namespace(cls).get("__new__")
    is_native = type(new) is BuiltinFunctionType and new.__self__ is cls
    return is_native and inherits(cls, tuple) and "n_sequence_fields" in namespace(cls)


def _write_struct_sequence(encoder: Encoder, value: tuple[Any, ...]) -> Tagged:
    cls = type(value)
    # Members beyond the tuple's items differ between platforms, so they go in the aside.
    beyond = {
        name: member.__get__(value)
        for name, member in namespace(cls).items()
        if type(member) is MemberDescriptorType and name not in namespace(cls)["__match_args__"]
    }
    node = {**encoder.label(cls), "items": encoder.items(value)}
    return set_aside(node, attributes=encoder.aside(beyond))


def _read_struct_sequence(decoder: Decoder, node: Tagged) -> object:
    cls = decoder.find_class(node, _is_struct_sequence)
    items = decoder.items(node["items"])
    beyond = decoder.aside(aside_of(node).get("attributes", {}))
    known = {name: item for name, item in beyond.items() if name in namespace(cls)}
    return namespace(cls)["__new__"](cls, items, known)


TUPLES = (
    ValueKind("namedtuple", _is_named_tuple, _write_named_tuple, _read_named_tuple),
    ValueKind("structseq", _is_struct_sequence, _write_struct_sequence, _read_struct_sequence),
)

KINDS = (
    ValueKind("namespace", _is_namespace, _write_namespace, _read_namespace),
    _record("dataclass", "__dataclass_fields__", dict, list),
    _record("attrs", "__attrs_attrs__", tuple, lambda fields: [field.name for field in fields]),
)
