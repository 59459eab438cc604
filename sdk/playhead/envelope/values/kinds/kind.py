"""`ValueKind`, which says how one family of types is encoded and decoded, and ways to build one."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from ..form import ASIDE, Tagged, UnavailableError
from ..introspection import Class, get_state, inherits, loaded, set_state, slot_names

if TYPE_CHECKING:
    from ..decoder import Decoder as Decoder
    from ..encoder import Encoder as Encoder
else:
    Decoder = Encoder = Any  # Their modules import the kinds, which need them only as annotations.


class ValueKind(NamedTuple):
    """The codec for the classes that `owns` accepts, whose values are tagged with `tag`.

    `read` must decode a value's members in the order in which `write` encoded them.
    """

    tag: str
    owns: Callable[[Class], bool]
    write: Callable[[Encoder, Any], Tagged]
    read: Callable[[Decoder, Tagged], object]


def descends_from(*paths: str) -> Callable[[Class], bool]:
    return lambda cls: any(inherits(cls, loaded(path)) for path in paths)


def is_one_of(*paths: str) -> Callable[[Class], bool]:
    return lambda cls: any(cls is loaded(path) for path in paths)


def merge(node: Tagged, more: Tagged) -> Tagged:
    aside = {**node.get(ASIDE, {}), **more.get(ASIDE, {})}
    return {**node, **more, ASIDE: aside} if aside else {**node, **more}


def standard(
    tag: str,
    base: Class | str,
    write: Callable[[Encoder, Any], Tagged],
    build: Callable[[Decoder, Tagged, Class], object],
    *,
    aliases: tuple[str, ...] = (),
) -> ValueKind:
    """Return the `ValueKind` for the standard library class `base` and its subclasses.

    For a subclass, its name and attributes are added to what `write` returns. `build` creates an
    instance of the class that it is passed, using only the base's own code. A base whose module is
    slow to import is given as `module:name`.
    """
    is_alias = is_one_of(*aliases)

    def loaded_base() -> Class | None:
        return loaded(base) if isinstance(base, str) else base

    def owns(cls: Class) -> bool:
        return inherits(cls, loaded_base())

    def write_any(encoder: Encoder, value: object) -> Tagged:
        cls, node = type(value), write(encoder, value)
        if cls is loaded_base() or is_alias(cls):
            return node
        inherited = slot_names(loaded_base() or object)
        state = {key: item for key, item in get_state(value).items() if key not in inherited}
        node = merge(encoder.label(cls), node)
        return {**node, "attributes": encoder.fields(state)} if state else node

    def read_any(decoder: Decoder, node: Tagged) -> object:
        if "class" not in node:
            return build(decoder, node, loaded_base() or _import(str(base)))
        value = decoder.shell(build(decoder, node, decoder.find_class(node, owns)))
        set_state(value, decoder.fields(node.get("attributes", {})))
        return value

    return ValueKind(tag, owns, write_any, read_any)


def _import(path: str) -> Class:
    module, _, name = path.partition(":")
    try:
        cls: Class = getattr(importlib.import_module(module), name)
    except (ImportError, AttributeError):
        raise UnavailableError("this version of Python does not have that type") from None
    return cls
