"""Keeps a recording that nobody trusts from running code through a pickle.

Caches and job queues unpickle what their database returns, and a pickle may call any function.
"""

from __future__ import annotations

_VALUE_CLASSES = {
    "builtins": {"bytearray", "complex", "frozenset", "range", "set", "slice"},
    "collections": {"Counter", "OrderedDict", "deque"},
    "datetime": {"date", "datetime", "time", "timedelta", "timezone"},
    "decimal": {"Decimal"},
    "uuid": {"UUID", "SafeUUID"},
    "django.db.models.base": {"ModelState", "model_unpickle"},
    "django.utils.safestring": {"SafeString"},
}


def only_builds_a_value(module: str, name: str) -> bool:
    """Return whether what a pickle names is known to do nothing but build a value."""
    return name in _VALUE_CLASSES.get(module, ())
