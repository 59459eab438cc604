"""Python values as strict JSON that keeps their types. `docs/values.md` describes the form."""

from typing import TYPE_CHECKING

from playhead_exporter.lazy import on_first_use

from .decoder import decode
from .encoder import by_type, encode, from_json
from .errors import decode_error, encode_error
from .form import DecodeError, Json, escape
from .incidental import set_incidentals_aside
from .opaque import Opaque, opaque_types
from .registry import register_type

if TYPE_CHECKING:
    from .comparison import canonical, comparable
    from .display import plain
    from .text import dumps, loads
else:
    # These bring libraries that only a program that records or reads needs. The codec cannot wait
    # likewise: it has to find the real `datetime` classes, and a test may fake them later.
    __getattr__ = on_first_use(
        globals(),
        {
            "canonical": "comparison",
            "comparable": "comparison",
            "plain": "display",
            "dumps": "text",
            "loads": "text",
        },
    )

__all__ = [
    "DecodeError",
    "Json",
    "Opaque",
    "by_type",
    "canonical",
    "comparable",
    "decode",
    "decode_error",
    "dumps",
    "encode",
    "encode_error",
    "escape",
    "from_json",
    "loads",
    "opaque_types",
    "plain",
    "register_type",
    "set_incidentals_aside",
]
