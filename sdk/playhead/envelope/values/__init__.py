"""Python values as strict JSON that keeps their types. `docs/values.md` describes the form."""

from .comparison import canonical, comparable
from .decoder import decode
from .display import plain
from .encoder import encode, from_json
from .errors import decode_error, encode_error
from .form import Json, Undecodable
from .incidental import set_incidentals_aside
from .opaque import Opaque, opaque_types
from .registry import register_type
from .text import dumps, loads

__all__ = [
    "Json",
    "Opaque",
    "Undecodable",
    "canonical",
    "comparable",
    "decode",
    "decode_error",
    "dumps",
    "encode",
    "encode_error",
    "from_json",
    "loads",
    "opaque_types",
    "plain",
    "register_type",
    "set_incidentals_aside",
]
