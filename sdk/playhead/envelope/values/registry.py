"""`playhead.register_type`: the application's own encoders and decoders."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from .classes import module_name
from .introspection import Class, is_class, mro, qualname

T = TypeVar("T")

_FIXED = (object, type(None), bool, int, float, str, list, dict)


@dataclass
class Registration:
    cls: Class
    encode: Callable[[Any], object]
    decode: Callable[[Any], object]
    name: str
    module: str
    has_warned: bool = False


# By id, which stays valid because the registration keeps its class alive.
_registrations: dict[int, Registration] = {}


def register_type(
    cls: type[T],
    encode: Callable[[T], object],
    decode: Callable[[Any], T],
    *,
    name: str | None = None,
) -> None:
    """Teach Playhead to record and replay instances of `cls` and of its subclasses.

    `encode(obj)` returns any value that Playhead can record, and `decode` makes the object again
    from that value. Recordings know the type by `name`, which defaults to the class's own. Give
    one to keep them valid when the class is renamed.
    """
    if not is_class(cls):
        raise TypeError(f"register_type needs a class, not a {type(cls).__name__}.")
    if any(cls is fixed for fixed in _FIXED):
        raise TypeError(f"register_type cannot change how every {cls.__name__} is recorded.")
    if not callable(encode) or not callable(decode):
        raise TypeError("register_type needs functions for encode and decode.")
    if name is not None and (type(name) is not str or not name):
        raise TypeError("register_type needs a non-empty string for name.")
    _registrations.pop(id(cls), None)
    _registrations[id(cls)] = Registration(
        cls, encode, decode, name or qualname(cls), module_name(cls)
    )


def registration_for(cls: Class) -> Registration | None:
    """Return the registration of the class or of its nearest registered base."""
    if _registrations:
        for base in mro(cls):
            if (found := _registrations.get(id(base))) is not None:
                return found
    return None


def registrations_named(name: str) -> list[Registration]:
    """Return the registrations with this name, newest first."""
    return [found for found in list(_registrations.values()) if found.name == name][::-1]
