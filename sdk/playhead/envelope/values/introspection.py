"""Reads and sets the state of objects without running any of their code.

Everything goes through the interpreter's own descriptors, which bypasses metaclasses, proxies,
properties and `__getattr__`. For the same reason classes are compared with `is`, never hashed.
"""

import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from types import GetSetDescriptorType, MappingProxyType, MemberDescriptorType, ModuleType
from typing import Any, Generic, TypeAlias, TypeVar
from weakref import ref

Class: TypeAlias = type[Any]
T = TypeVar("T")

mro: Callable[[Class], tuple[Class, ...]] = vars(type)["__mro__"].__get__
namespace: Callable[[Class], MappingProxyType[str, Any]] = vars(type)["__dict__"].__get__
qualname: Callable[[Class], str] = vars(type)["__qualname__"].__get__
layout_base: Callable[[Class], Class | None] = vars(type)["__base__"].__get__


class PerClass(Generic[T]):
    """A decorator that caches `compute(cls)` for each class, for as long as the class lives."""

    def __init__(self, compute: Callable[[Class], T]) -> None:
        self._compute = compute
        self._results: dict[int, tuple[T, ref[Class]]] = {}

    def __call__(self, cls: Class) -> T:
        results, key = self._results, id(cls)
        if key not in results:
            results[key] = self._compute(cls), ref(cls, lambda _: results.pop(key, None))
        return results[key][0]


def declared_module(cls: Class) -> str:
    with suppress(AttributeError):
        if type(name := vars(type)["__module__"].__get__(cls)) is str:
            return name
    return "builtins"


def inherits(cls: Class, base: Class | None) -> bool:
    return base is not None and type.__subclasscheck__(base, cls)


def is_class(value: object) -> bool:
    return inherits(type(value), type)


def class_attribute(cls: Class, name: str) -> Any:
    """Return a class attribute without invoking descriptors, or None."""
    for owner in mro(cls):
        members = namespace(owner)
        if name in members:
            return members[name]
    return None


def module_namespace(name: str) -> Mapping[str, Any]:
    """Return the globals of a module, or `{}` if it is not loaded."""
    module = sys.modules.get(name)
    if not inherits(type(module), ModuleType):
        return {}
    members: Mapping[str, Any] = vars(ModuleType)["__dict__"].__get__(module)
    return members


def class_in(module: str, name: str) -> Class | None:
    """Return the class with this qualified name in a loaded module, or None."""
    members, found = module_namespace(module), None
    for part in name.split("."):
        found = members.get(part)
        if found is None or not is_class(found):
            return None
        members = namespace(found)
    return found


def builtin_base(cls: Class) -> Class:
    """Return the nearest class in `builtins` that determines the layout of `cls`."""
    while class_in("builtins", qualname(cls)) is not cls:
        cls = layout_base(cls) or object
    return cls


FROZENDICT = "builtins:frozendict"
"""The `module:name` of `frozendict`, which is new in Python 3.15."""


def loaded(path: str) -> Class | None:
    """Return the class at `module:name`, or None if its module is not loaded."""
    module, _, name = path.partition(":")
    return class_in(module, name)


@PerClass
def slot_names(cls: Class) -> tuple[str, ...]:
    names = {
        name: None
        for owner in reversed(mro(cls))
        if "__slots__" in namespace(owner)
        for name, member in namespace(owner).items()
        if type(member) is MemberDescriptorType and class_attribute(cls, name) is member
    }
    return tuple(names)


def instance_dict(value: object) -> dict[str, Any] | None:
    for owner in mro(type(value)):
        member = namespace(owner).get("__dict__")
        if type(member) is GetSetDescriptorType or type(member) is MemberDescriptorType:
            members: dict[str, Any] = member.__get__(value)
            return members
    return None


def get_state(value: object) -> dict[str, Any]:
    """Return the object's slots and instance attributes, by name."""
    cls = type(value)
    state = {}
    for name in slot_names(cls):
        with suppress(AttributeError):
            state[name] = class_attribute(cls, name).__get__(value)
    members = instance_dict(value)
    if members is not None:
        state.update(pair for pair in list(dict.items(members)) if type(pair[0]) is str)
    # `Box[int](...)` sets this and `Box(...)` does not, but the two are the same value.
    state.pop("__orig_class__", None)
    return state


def set_state(value: object, state: Mapping[str, Any]) -> None:
    cls = type(value)
    slots, members = slot_names(cls), instance_dict(value)
    for name, item in state.items():
        if name in slots:
            class_attribute(cls, name).__set__(value, item)
        elif members is not None:
            members[name] = item
        else:
            raise AttributeError(f"{qualname(cls)} has no attribute {name!r}")


def recast(value: object, cls: Class) -> Any:
    """Return the value as an instance of a related pure-Python class, by copying its slots."""
    if type(value) is cls:
        return value
    twin = object.__new__(cls)
    slots = slot_names(cls)
    set_state(twin, {name: item for name, item in get_state(value).items() if name in slots})
    return twin
