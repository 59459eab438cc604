"""Template strings (Python 3.14). A prompt may be one, so its parts have to be compared."""

from __future__ import annotations

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from ..form import Tagged
from .kind import ValueKind, standard

if TYPE_CHECKING:
    from ..decoder import Decoder
    from ..encoder import Encoder

if sys.version_info >= (3, 14):
    import_module("string.templatelib")  # A t-string literal does not load this module.


def _write_template(encoder: Encoder, value: Any) -> Tagged:
    return {"items": encoder.items(value)}


def _build_template(decoder: Decoder, node: Tagged, cls: Any) -> object:
    return cls(*decoder.items(node["items"]))


def _write_interpolation(encoder: Encoder, value: Any) -> Tagged:
    # Keyed by its expression, since the redactor looks for names such as `api_key`.
    return {
        "fields": encoder.fields({value.expression: value.value}),
        "format": encoder.items((value.conversion, value.format_spec)),
    }


def _build_interpolation(decoder: Decoder, node: Tagged, cls: Any) -> object:
    [(expression, value)] = decoder.fields(node["fields"]).items()
    return cls(value, expression, *decoder.items(node["format"]))


KINDS: tuple[ValueKind, ...] = (
    standard("template", "string.templatelib:Template", _write_template, _build_template),
    standard(
        "interpolation",
        "string.templatelib:Interpolation",
        _write_interpolation,
        _build_interpolation,
    ),
)
