"""Copies the plain data out of the application's objects, without running any of their code.

Plain data is scalars and containers of them. It tells one customer's order or settings from
another's; locks, clients and the like are left out.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import lru_cache
from itertools import repeat
from pathlib import PurePath
from types import SimpleNamespace
from typing import Any
from uuid import UUID

from playhead.boundary import callers
from playhead.envelope import generated, values
from playhead.envelope.values import Json
from playhead.envelope.values.introspection import (
    Class,
    class_attribute,
    declared_module,
    get_state,
    inherits,
    module_namespace,
)
from playhead_exporter.redact.secrets.names import secrecy_of

MAX_VALUES = 2000
"""The most values in one field. Of a larger field, only the type is recorded."""
_MAX_DEPTH = 8

_SCALARS: tuple[Any, ...] = (
    *(str, int, float, bytes, type(None)),
    *(Decimal, UUID, Enum, date, time, timedelta, PurePath),
)
_GENERATED = re.compile(f"{generated.ID}|{generated.TOKEN}")
_TIME = re.compile(generated.TIME)
_ADDRESS = re.compile(r"[a-z][\w+.-]*://\S*|~?/\S+/.*|(?:localhost|[\w-]+(?:\.[\w-]+)+):\d+", re.S)
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_ADDRESS_WORDS = frozenset(
    ["host", "hostname", "port", "url", "uri", "endpoint", "dsn", "addr", "socket"]
)
_TIME_WORDS = frozenset(
    ["at", "ts", "time", "timestamp", "started", "start", "deadline", "now", "epoch"]
)
_ID_WORDS = frozenset(["request", "trace", "span", "correlation", "idempotency"])
# The id of a user, an account or the like is compared, however random it looks.
_PARTY_WORDS = frozenset(
    {"user", "customer", "account", "owner", "member", "patient", "merchant", "employee"}
    | {"tenant", "org", "organization", "organisation", "workspace", "team", "project", "company"}
)


class _TooLargeError(Exception):
    """A field holds more than `MAX_VALUES` values, or is nested too deeply."""


def is_simple(value: object) -> bool:
    """Whether the value is a scalar, such as a string or date, or a tuple or frozenset of them."""
    cls = type(value)
    if cls is str or cls is int:
        return True
    if cls is tuple or cls is frozenset:
        return all(map(is_simple, value))  # type: ignore[call-overload]
    return any(map(type.__subclasscheck__, _SCALARS, repeat(cls)))


def is_application_class(cls: Class) -> bool:
    module = declared_module(cls)
    file = module_namespace(module).get("__file__") or "<string>"
    return module != "builtins" and callers.origin(module, file) is callers.CodeOrigin.APPLICATION


def has_fields(cls: Class) -> bool:
    """Whether instances keep their data in attributes, as dataclasses and models do."""
    return (
        cls is SimpleNamespace
        or is_application_class(cls)
        or class_attribute(cls, "__dataclass_fields__") is not None
        or class_attribute(cls, "__pydantic_fields__") is not None
    )


def names_a_user_or_account(name: str) -> bool:
    """Whether a field's name refers to a user, customer, tenant or the like."""
    return not _PARTY_WORDS.isdisjoint(_words(name))


def is_incidental(owner: str, name: str, value: Any) -> bool:
    """Whether a field of class `owner` varies between runs: a secret, address, fresh id or time."""
    words, kind = _words(name), type(value)
    last = words[-1] if words else ""
    is_id = last in ("nonce", "pid") or (last in ("id", "key") and not _ID_WORDS.isdisjoint(words))
    if is_id or last in _ADDRESS_WORDS or secrecy_of(name) or inherits(kind, datetime):
        return is_simple(value)
    if kind is float:
        return last in _TIME_WORDS or 1.5e9 < value < 4e9
    if kind is int:
        return last in _TIME_WORDS and value > 1e9
    if not (kind is str or inherits(kind, UUID) or inherits(kind, PurePath)):
        return False
    if len(text := str(value)) > 1000:
        return False
    if _ADDRESS.fullmatch(text) or _TIME.fullmatch(text):
        return True
    is_of_a_party = names_a_user_or_account(name) or (
        words == ("id",) and names_a_user_or_account(owner)
    )
    return not is_of_a_party and " " not in text and _GENERATED.search(text) is not None


class PlainData:
    """Copies the plain data out of the objects in one call's input."""

    def __init__(self, excluded: frozenset[str] = frozenset(), *, everything: bool = False) -> None:
        """Skip the `excluded` fields and, unless `everything`, those that `is_incidental` finds."""
        self._excluded, self._everything = excluded, everything
        self._left = MAX_VALUES
        self.objects: list[object] = []
        """The objects whose fields have been copied so far."""

    def encode(self, value: object) -> Json:
        """Like `values.encode`, but include the fields of the application's objects."""
        return values.encode(value, self._look_into)

    def of(self, name: str, value: object) -> Json:
        """Return the plain data of one value, or None if it has none."""
        return self.fields(name, {name: value}).get(name)

    def fields(self, owner: str, members: Mapping[str, object]) -> dict[str, Json]:
        """Return the plain data of each member. `owner` is the name of their class, if any."""
        found = {}
        for name, member in members.items():
            self._left = MAX_VALUES
            try:
                found.update(self._members(owner, {name: member}, ()))
            except _TooLargeError:
                found[name] = values.encode_opaque(type(member))
        return found

    def _look_into(self, value: object) -> Json:
        if not is_application_class(type(value)):
            return None
        self.objects.append(value)
        return self.fields(type(value).__name__, get_state(value))

    def _members(
        self, owner: str, members: Mapping[Any, object], above: tuple[int, ...]
    ) -> dict[str, Json]:
        found = {}
        for key, member in list(members.items()):
            if not is_simple(key) or (name := str(key)) in self._excluded:
                continue
            if not self._everything and is_incidental(owner, name, member):
                continue
            if (data := self._copy(name, member, above)) is not _SKIPPED:
                found[values.escape(name)] = data
        return found

    def _copy(self, name: str, value: Any, above: tuple[int, ...]) -> Json:
        self._left -= 1
        if self._left < 0 or len(above) > _MAX_DEPTH:
            raise _TooLargeError
        if is_simple(value):
            return values.encode(value)
        if id(value) in above:
            return _SKIPPED
        cls, above = type(value), (*above, id(value))
        if inherits(cls, dict):
            return self._members(name, dict(dict.items(value)), above)
        if cls in (list, tuple, set):
            items = [self._copy(name, item, above) for item in list(value)]
            items = [item for item in items if item is not _SKIPPED]
            if cls is list:
                return items
            return {"$type": cls.__name__, "items": items}
        if has_fields(cls):
            self.objects.append(value)
            fields = self._members(cls.__name__, get_state(value), above)
            return {**values.encode_opaque(cls), "fields": fields}
        # A lock or a client holds no data. A table or an array does, and is listed as unchecked.
        holds_data = class_attribute(cls, "__array__") is not None or (
            class_attribute(cls, "__len__") is not None
            and declared_module(cls).partition(".")[0] in sys.stdlib_module_names
        )
        return values.encode_opaque(cls) if holds_data else _SKIPPED


_SKIPPED: Any = object()


@lru_cache(maxsize=4096)
def _words(name: str) -> tuple[str, ...]:
    return tuple(word.lower() for word in _WORD.findall(name[-100:]))
