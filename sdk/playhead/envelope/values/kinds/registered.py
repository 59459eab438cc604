"""Values of the types given to `register_type`."""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING

from ..classes import full_name, import_module
from ..form import ASIDE, Tagged, UnavailableError, aside_of, expect
from ..registry import Registration, registration_for, registrations_named
from .kind import ValueKind

if TYPE_CHECKING:
    from ..decoder import Decoder
    from ..encoder import Encoder

_logger = logging.getLogger("playhead")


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
    return {
        "class": registration.name,
        "value": encoder.value(encoded),
        ASIDE: {"module": registration.module},
    }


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
    if not registrations_named(name) and decoder.imports and module:
        import_module(expect(module, str))  # A module often registers its own types.
    named = registrations_named(name)
    if not named:
        raise UnavailableError("it is not registered. Call playhead.register_type before replaying")
    return next((found for found in named if found.module == module), named[0])


REGISTERED = ValueKind("registered", lambda cls: registration_for(cls) is not None, _write, _read)
