"""The value codec: converts Python values to strict JSON that keeps their types, and back.

Read `form.py` for the format, which `docs/reference/values.md` specifies, then `encoder.py` and
`decoder.py`. `kinds/` handles each type. `comparison.py` has the canonical bytes that digests are
made from. In this package a `node` is a JSON object and a *kind* is a family of types, not a call.
"""

from typing import TYPE_CHECKING

from playhead_exporter.lazy import lazy_getattr

from .decoder import decode
from .encoder import encode, encode_opaque, from_json
from .errors import decode_error, encode_error
from .form import DecodeError, Json, escape
from .incidental import set_incidentals_aside
from .kinds.registered import register_type
from .opaque import Opaque, opaque_types

if TYPE_CHECKING:
    from .comparison import canonical, comparable
    from .display import plain
    from .text import dumps, loads
else:
    # These import libraries that only recording or reading needs, so they load lazily. The rest
    # cannot: it must find the real `datetime` classes before a test fakes them.
    _MODULE_OF = {
        **dict.fromkeys(("canonical", "comparable"), "comparison"),
        **dict.fromkeys(("dumps", "loads"), "text"),
        "plain": "display",
    }
    __getattr__ = lazy_getattr(globals(), _MODULE_OF)

__all__ = [
    "DecodeError",
    "Json",
    "Opaque",
    "canonical",
    "comparable",
    "decode",
    "decode_error",
    "dumps",
    "encode",
    "encode_error",
    "encode_opaque",
    "escape",
    "from_json",
    "loads",
    "opaque_types",
    "plain",
    "register_type",
    "set_incidentals_aside",
]
