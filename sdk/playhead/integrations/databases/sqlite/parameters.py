"""Takes a statement's parameters as they are now, calling each adapter once, as the driver does."""

from __future__ import annotations

import _sqlite3
import contextlib
import re
from functools import lru_cache
from typing import Any

from playhead.integrations.databases.queries import IMMUTABLE

_NAME = re.compile(r"""'[^']*'|"[^"]*"|--[^\n]*|/\*.*?\*/|(?<![\w$])[:@$?]([\w$]+)""", re.S)


class _Adapted:
    """The result of an adapter, in a form that the driver does not adapt again."""

    def __init__(self, value: object) -> None:
        self._value = value

    def __conform__(self, protocol: object) -> object:
        return self._value


def take(statement: str, given: Any) -> tuple[Any, Any]:
    """Return the parameters to record, and those to give to the driver in place of `given`."""
    if type(given) in (tuple, list) and IMMUTABLE.issuperset(map(type, given)):
        return list(given), given
    if isinstance(given, dict):
        named = {}
        for name in _names_in(statement):
            with contextlib.suppress(LookupError):  # The driver reports it.
                named[name] = given[name]
        pairs = {name: _adapt(value) for name, value in named.items()}
        return {k: pair[0] for k, pair in pairs.items()}, {k: pair[1] for k, pair in pairs.items()}
    try:
        items = [_adapt(given[index]) for index in range(len(given))]
    except Exception:
        return given, given  # The driver reports it.
    return [pair[0] for pair in items], [pair[1] for pair in items]


@lru_cache(maxsize=512)
def _names_in(statement: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(filter(None, _NAME.findall(statement))))


def _adapt(value: Any) -> tuple[Any, Any]:
    if type(value) in IMMUTABLE:
        return value, value
    try:
        adapted = _sqlite3.adapt(value, _sqlite3.PrepareProtocol, value)
    except Exception:
        return value, value  # The driver reports it.
    recorded = bytes(adapted) if type(adapted) in (bytearray, memoryview) else adapted
    return recorded, None if adapted is None else _Adapted(adapted)
