"""`playhead.register_type`, and the kind that uses the encoders and decoders given to it."""

from __future__ import annotations

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from ..classes import full_name, import_module, module_name
from ..form import ASIDE, Tagged, UnavailableError, aside_of, expect
from ..introspection import Class, is_class, mro, qualname
from .kind import Decoder, Encoder, ValueKind

T = TypeVar("T")

_FIXED = (object, type(None), bool, int, float, str, list, dict)
_logger = logging.getLogger("playhead")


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
    name = name or qualname(cls)
    _registrations.pop(id(cls), None)
    _registrations[id(cls)] = Registration(cls, encode, decode, name, module_name(cls))


def registration_for(cls: Class) -> Registration | None:
    """Return the registration of the class or of its nearest registered base."""
    if _registrations:
        for base in mro(cls):
            if (found := _registrations.get(id(base))) is not None:
                return found
    return None


def _named(name: str) -> list[Registration]:
    """Return the registrations with this name, newest first."""
    return [found for found in list(_registrations.values()) if found.name == name][::-1]


def _write(encoder: Encoder, value: object) -> Tagged:
    registration = registration_for(type(value))
    assert registration is not None
    try:
        encoded = registration.encode(value)
        if encoded is value:
            raise TypeError("it returned its argument")
    except Exception as error:
        if isinstance(error, RecursionError) and not encoder.has_room:
            raise
        if not registration.has_warned:
            registration.has_warned = True
            _logger.warning(
                "The encode function registered for %s failed, so it is recorded as opaque.",
                full_name(registration.cls),
                exc_info=True,
            )
        if isinstance(error, RecursionError):
            raise ValueError("the encode function recurses without end") from None
        raise
    aside = {"module": registration.module}
    return {"class": registration.name, "value": encoder.value(encoded), ASIDE: aside}


def _read(decoder: Decoder, node: Tagged) -> object:
    registration = _find(decoder, expect(node["class"], str), aside_of(node).get("module"))
    encoded = decoder.value(node["value"])
    try:
        return registration.decode(encoded)
    except RecursionError:
        raise
    except Exception as error:
        raise UnavailableError(
            f"the decode function given to playhead.register_type raised {error!r}"
        ) from error


def _find(decoder: Decoder, name: str, module: str | None) -> Registration:
    if not _named(name) and decoder.imports and module:
        import_module(expect(module, str))  # A module often registers its own types.
    named = _named(name)
    if not named:
        raise UnavailableError("it is not registered. Call playhead.register_type before replaying")
    return next((found for found in named if found.module == module), named[0])


REGISTERED = ValueKind("registered", lambda cls: registration_for(cls) is not None, _write, _read)
