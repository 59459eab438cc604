"""The types that the codec can rebuild. Read `kind.py` first; the rest each cover one family."""

from ..form import aside_of
from ..incidental import TAG
from ..introspection import Class, PerClass
from . import arrays, containers, enums, exceptions, http, models, records, rows, scalars, times
from .kind import ValueKind
from .registered import REGISTERED, registration_for

# The first kind that owns a class encodes it. An enum may also be a str, an exception a dataclass,
# and a NumPy scalar a float, so the more specific kinds come first.
_KINDS = (
    *enums.KINDS,
    *models.KINDS,
    *exceptions.KINDS,
    *http.KINDS,
    *arrays.KINDS,
    *rows.KINDS,
    *records.TUPLES,
    *containers.KINDS,
    *scalars.KINDS,
    *times.KINDS,
    *records.KINDS,
)

# Only `set_incidentals_aside` writes this kind. The encoder never does.
_INCIDENTAL = ValueKind(
    TAG,
    lambda cls: False,
    lambda encoder, value: {},
    lambda decoder, node: decoder.aside({"value": aside_of(node)["value"]})["value"],
)

BY_TAG = {kind.tag: kind for kind in (REGISTERED, _INCIDENTAL, *_KINDS)}


def kind_of(cls: Class) -> ValueKind | None:
    return REGISTERED if registration_for(cls) else _built_in_kind(cls)


@PerClass
def _built_in_kind(cls: Class) -> ValueKind | None:
    return next((kind for kind in _KINDS if kind.owns(cls)), None)
