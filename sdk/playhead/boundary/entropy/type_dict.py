"""Sets an attribute on a type that is written in C, such as `datetime`.

A subclass would not do: pydantic and sqlite3 tell it from the real type. Python forbids the
assignment, so it is made in the type's own dict, which works on CPython only. The technique is
first tested on a throwaway type, and the hooks that need it can be disabled.
"""

from __future__ import annotations

import ctypes
import functools
import gc
import sys
from collections.abc import Callable
from typing import Any

from playhead.boundary.patches import Patches


def replace(patches: Patches, owner: type, name: str, new: object) -> None:
    old = vars(owner)[name]
    write(owner, name, new)

    def restore() -> None:
        if vars(owner)[name] is new:
            write(owner, name, old)

    patches.on_undo(restore)
    if vars(owner)[name] is not new:
        raise RuntimeError(f"{owner.__name__}.{name} cannot be replaced")


def write(owner: type, name: str, value: object) -> None:
    """Set a C type's attribute. Keep the old value alive: the type cache may still point to it."""
    _write(owner, name, value, _tested_invalidator())


def _write(owner: type, name: str, value: object, invalidate: Callable[[type], None]) -> None:
    (attributes,) = gc.get_referents(vars(owner))
    attributes[name] = value
    invalidate(owner)


@functools.cache
def _tested_invalidator() -> Callable[[type], None]:
    if sys.implementation.name != "cpython":
        raise RuntimeError("built-in types can be changed on CPython only")
    # A prototype of its own, since `ctypes.pythonapi` shares its functions with the program.
    prototype = ctypes.PYFUNCTYPE(None, ctypes.py_object)
    invalidate: Callable[[type], None] = prototype(("PyType_Modified", ctypes.pythonapi))
    probe: Any = type("Probe", (), {"value": False})
    below: Any = type("Below", (probe,), {})
    for value in (True, False):
        _write(probe, "value", value, invalidate)
        if probe.value is not value or below.value is not value:
            raise RuntimeError("this interpreter does not notice a change to a type's dict")
    return invalidate
