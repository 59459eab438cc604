"""Reaches the parts of `sqlite3`'s C types that Python does not expose. It works on CPython only.

`self_test` tries each technique, so that a Python on which one fails is reported as unsupported.
"""

from __future__ import annotations

import _sqlite3
import contextlib
import ctypes
import functools
import gc
import inspect
import sys
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any

from playhead.boundary.patches import Patches

_IMMUTABLE_TYPE = 1 << 8
_FIELDS_BEFORE_FLAGS = 19
_MEMBERS_SLOT = 72

# The driver's own methods, whatever has replaced them since.
CONNECTION: Any = SimpleNamespace(**vars(_sqlite3.Connection))
CURSOR = SimpleNamespace(**vars(_sqlite3.Cursor))


class _Member(ctypes.Structure):
    """CPython's `PyMemberDef`, which is part of its stable ABI."""

    _fields_ = (
        ("name", ctypes.c_char_p),
        ("type", ctypes.c_int),
        ("offset", ctypes.c_ssize_t),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


def replace(patches: Patches, owner: type, name: str, new: object) -> None:
    """Set an attribute of a C type. Unlike a write to its dict, this works for `__next__` too."""
    old = vars(owner)[name]
    if inspect.isfunction(new):
        functools.update_wrapper(new, old, updated=())

    def put(value: object) -> None:
        with _mutable(owner):
            setattr(owner, name, value)

    put(new)
    patches.on_undo(lambda: put(old))


@contextlib.contextmanager
def _mutable(owner: type) -> Iterator[None]:
    offset = object.__basicsize__ + _FIELDS_BEFORE_FLAGS * ctypes.sizeof(ctypes.c_void_p)
    flags = ctypes.c_ulong.from_address(id(owner) + offset)
    if flags.value != owner.__flags__:
        raise RuntimeError("this interpreter lays out its types in another way")
    was_immutable = flags.value & _IMMUTABLE_TYPE
    flags.value &= ~_IMMUTABLE_TYPE
    try:
        yield
    finally:
        flags.value |= was_immutable


def assign(cursor: _sqlite3.Cursor, **values: object) -> None:
    """Set a cursor's read-only attributes, such as the `description` that `sqlite3.Row` reads."""
    set_member, members = _writable_members()
    for name, value in values.items():
        set_member(cursor, members[name], value)


@functools.cache
def _writable_members() -> tuple[Callable[..., int], dict[str, _Member]]:
    # Prototypes of its own, since `ctypes.pythonapi` shares its functions with the program.
    pointer, value, api = ctypes.POINTER(_Member), ctypes.py_object, ctypes.pythonapi
    get_slot = ctypes.PYFUNCTYPE(pointer, value, ctypes.c_int)(("PyType_GetSlot", api))
    set_member = ctypes.PYFUNCTYPE(ctypes.c_int, value, pointer, value)(("PyMember_SetOne", api))
    members = {}
    for each in get_slot(_sqlite3.Cursor, _MEMBERS_SLOT):
        if each.name is None:
            break
        members[each.name.decode()] = _Member(each.name, each.type, each.offset, 0, None)
    return set_member, members


def has_rows(cursor: _sqlite3.Cursor) -> bool:
    """Return whether the driver has another row, without making SQLite compute it."""
    # A cursor lets go of its statement when that is done.
    return type(gc.get_referents(cursor)[-1]).__name__ == "Statement"


def converters_of(cursor: _sqlite3.Cursor) -> list[Any]:
    """Return the driver's own list of each column's converter.

    It is empty without `detect_types`, or unless the cursor `has_rows`.
    """
    held = gc.get_referents(cursor)  # After the list come lastrowid, row_factory and statement.
    return held[-4] if type(held[-1]).__name__ == "Statement" and type(held[-4]) is list else []


def scratch_connection() -> contextlib.closing[_sqlite3.Connection]:
    connection = _sqlite3.Connection.__new__(_sqlite3.Connection)
    CONNECTION.__init__(connection, ":memory:", detect_types=_sqlite3.PARSE_COLNAMES)
    return contextlib.closing(connection)


def self_test() -> None:
    if sys.implementation.name != "cpython":
        raise RuntimeError("sqlite3 can be hooked on CPython only")
    with scratch_connection() as connection:
        cursor = CURSOR.execute(connection.cursor(), "SELECT 1, 2")
        found = has_rows(cursor), converters_of(cursor), CURSOR.fetchone(cursor), has_rows(cursor)
        assign(cursor, rowcount=7)
    if (*found, cursor.rowcount) != (True, [None, None], (1, 2), False, 7):
        raise RuntimeError("sqlite3's cursors work in another way")
