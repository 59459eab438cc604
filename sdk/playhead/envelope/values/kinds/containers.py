"""Sequences, sets and mappings."""

from __future__ import annotations

import gc
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Iterable
from types import MappingProxyType
from typing import Any, NoReturn

from .. import form
from ..form import Json, Tagged, aside_of, expect, is_plain_key, set_aside
from ..introspection import FROZENDICT, Class, loaded
from ..opaque import Opaque
from .kind import Decoder, Encoder, ValueKind, standard

_SCALARS = (bool, int, float, complex, str, bytes, bytearray)
_CONTAINERS = (list, tuple, set, frozenset, dict, Counter, OrderedDict, defaultdict, deque)
_FACTORIES = {cls.__name__: cls for cls in (*_SCALARS, *_CONTAINERS)}
_default_factory = vars(defaultdict)["default_factory"]


def _write_entries(encoder: Encoder, pairs: Iterable[tuple[Any, Any]]) -> list[Json]:
    # A string key stays an object's key, where the redactor looks for names such as `api_key`.
    entries: list[Json] = []
    for key, value in pairs:
        entry = encoder.fields({key: value}) if is_plain_key(key) else encoder.items((key, value))
        entries.append(entry)
    return entries


def _read_entries(decoder: Decoder, node: Tagged) -> list[tuple[Any, Any]]:
    if "fields" in node:
        return list(decoder.fields(node["fields"]).items())
    pairs: list[tuple[Any, Any]] = []
    for entry in expect(node["items"], list):
        if type(entry) is dict:
            pairs += decoder.fields(entry).items()
        else:
            key, value = decoder.items(entry)
            pairs.append((key, value))
    decoder.budget.check_keys([key for key, _ in pairs])
    return pairs


def _write_dict(encoder: Encoder, value: dict[Any, Any]) -> Tagged:
    pairs = list(dict.items(value))
    if all(is_plain_key(key) for key, _ in pairs):
        return {"fields": encoder.fields(dict(pairs))}
    return {"items": _write_entries(encoder, pairs)}


def _build_dict(decoder: Decoder, node: Tagged, cls: Class) -> object:
    value = decoder.shell(dict.__new__(cls))
    dict.update(value, _read_entries(decoder, node))
    return value


def _write_ordered(encoder: Encoder, value: OrderedDict[Any, Any]) -> Tagged:
    return {"items": _write_entries(encoder, list(OrderedDict.items(value)))}


def _build_ordered(decoder: Decoder, node: Tagged, cls: Class) -> object:
    value = decoder.shell(OrderedDict.__new__(cls))
    for key, item in _read_entries(decoder, node):
        OrderedDict.__setitem__(value, key, item)
    return value


def _unrecorded_factory() -> NoReturn:
    raise form.DecodeError(
        "A key is missing from a recorded defaultdict whose default_factory was not recorded. "
        "Use a builtin type as the factory, or give the class to playhead.register_type."
    )


def _write_defaultdict(encoder: Encoder, value: defaultdict[Any, Any]) -> Tagged:
    factory = _default_factory.__get__(value)
    name = next((name for name, cls in _FACTORIES.items() if cls is factory), "opaque")
    return set_aside(_write_dict(encoder, value), factory=None if factory is None else name)


def _build_defaultdict(decoder: Decoder, node: Tagged, cls: Class) -> object:
    value = decoder.shell(defaultdict.__new__(cls))
    if (name := aside_of(node).get("factory")) is not None:
        _default_factory.__set__(value, _FACTORIES.get(name, _unrecorded_factory))
    dict.update(value, _read_entries(decoder, node))
    return value


def _write_proxy(encoder: Encoder, value: object) -> Tagged:
    # Iterating the proxy would call the methods of whatever mapping is behind it.
    [mapping] = gc.get_referents(value)
    return {"value": encoder.value(mapping)}


def _read_proxy(decoder: Decoder, node: Tagged) -> object:
    mapping = decoder.value(node["value"])
    if type(mapping) is Opaque:
        raise form.UnavailableError("the mapping behind it cannot be rebuilt")
    return MappingProxyType(mapping)


def _write_frozendict(encoder: Encoder, value: object) -> Tagged:
    # Encode it as a nested dict, so that it is ordered, redacted and shown like any dict.
    base: Any = loaded(FROZENDICT)
    return {"value": encoder.value(dict(base.items(value)))}


def _build_frozendict(decoder: Decoder, node: Tagged, cls: Class) -> object:
    base: Any = loaded(FROZENDICT)
    return base.__new__(cls, expect(decoder.value(node["value"]), dict))


def _write_deque(encoder: Encoder, value: deque[Any]) -> Tagged:
    node = {"items": encoder.items(deque.__iter__(value))}
    maxlen = vars(deque)["maxlen"].__get__(value)
    return node if maxlen is None else {**node, "maxlen": maxlen}


def _build_deque(decoder: Decoder, node: Tagged, cls: Class) -> object:
    value = decoder.shell(deque.__new__(cls))
    deque.__init__(value, decoder.items(node["items"]), node.get("maxlen"))
    return value


def _collection(base: Any, *, mutable: bool) -> ValueKind:
    def write(encoder: Encoder, value: object) -> Tagged:
        return {"items": encoder.items(base.__iter__(value))}

    def build(decoder: Decoder, node: Tagged, cls: Class) -> object:
        read = decoder.keys if base in (set, frozenset) else decoder.items
        if not mutable:
            return base.__new__(cls, read(node["items"]))
        value = decoder.shell(base.__new__(cls))
        base.__init__(value, read(node["items"]))
        return value

    return standard(base.__name__, base, write, build)


def _stepped(base: Class) -> ValueKind:
    def write(encoder: Encoder, value: Any) -> Tagged:
        return encoder.fields({"start": value.start, "stop": value.stop, "step": value.step})

    def read(decoder: Decoder, node: Tagged) -> object:
        bounds = decoder.items([node["start"], node["stop"], node["step"]])
        if base is range:
            decoder.budget.check_division(*(expect(bound, int) for bound in bounds))
        return base(*bounds)

    return ValueKind(base.__name__, lambda cls: cls is base, write, read)


KINDS = (
    standard("ordereddict", OrderedDict, _write_ordered, _build_ordered),
    standard("defaultdict", defaultdict, _write_defaultdict, _build_defaultdict),
    standard("counter", Counter, _write_dict, _build_dict),
    standard("dict", dict, _write_dict, _build_dict),
    standard("frozendict", FROZENDICT, _write_frozendict, _build_frozendict),
    standard("deque", deque, _write_deque, _build_deque),
    ValueKind("mappingproxy", lambda cls: cls is MappingProxyType, _write_proxy, _read_proxy),
    _collection(list, mutable=True),
    _collection(set, mutable=True),
    _collection(tuple, mutable=False),
    _collection(frozenset, mutable=False),
    _stepped(range),
    _stepped(slice),
)
