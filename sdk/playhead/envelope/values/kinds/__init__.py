"""The table of the kinds of value that the codec can rebuild."""

from ..introspection import Class, PerClass
from ..registry import registration_for
from . import (
    arrays,
    containers,
    enums,
    exceptions,
    http,
    models,
    records,
    scalars,
    templates,
    times,
)
from .incidentals import INCIDENTAL
from .kind import Kind
from .registered import REGISTERED

# The first kind that owns a class writes it. An enum may also be a str, an exception a dataclass,
# and a NumPy scalar a float, so the more specific families come first.
_KINDS = (
    *enums.KINDS,
    *models.KINDS,
    *exceptions.KINDS,
    *http.KINDS,
    *arrays.KINDS,
    *records.TUPLES,
    *containers.KINDS,
    *scalars.KINDS,
    *templates.KINDS,
    *times.KINDS,
    *records.KINDS,
)

BY_TAG = {kind.tag: kind for kind in (REGISTERED, INCIDENTAL, *_KINDS)}


def kind_of(cls: Class) -> Kind | None:
    return REGISTERED if registration_for(cls) else _built_in_kind(cls)


@PerClass
def _built_in_kind(cls: Class) -> Kind | None:
    return next((kind for kind in _KINDS if kind.owns(cls)), None)
