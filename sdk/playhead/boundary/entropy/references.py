"""Points the references that were taken before the hooks went in at the hooks.

`init()` usually comes after the application's imports, and `playhead record` before them. A run
recorded one way has to replay the other way.
"""

from __future__ import annotations

import atexit
import functools
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from types import ModuleType
from typing import Any

from playhead.boundary.entropy import fakes, holders, pydantic_defaults
from playhead.boundary.entropy.builtin_hooks import StandIn, keep_originals_picklable
from playhead.boundary.entropy.loaded import Loaded
from playhead.boundary.patches import Patches
from playhead.boundary.warnings import warn_once

Replacement = Callable[[Any], Any]
"""Gives what is to replace a C function or a bound method, or else the same object."""


class _Findings:
    """The hooks go in one after another, and share one look at the program."""

    def __init__(self) -> None:
        self.loaded = Loaded()
        self._searched: object = None
        self._search = holders.Search((), ())

    def search(self) -> holders.Search:
        self.loaded.update()
        own = self.loaded.application
        modules = [(name, id(namespace), len(namespace)) for name, namespace in own.items()]
        if modules != self._searched:
            self._search, self._searched = holders.Search(own, own.values()), modules
        return self._search


_findings = functools.cache(_Findings)

# They must not keep the program's objects from being finalised.
atexit.register(_findings.cache_clear)


def substitute(
    patches: Patches,
    module: ModuleType,
    stand_ins: Collection[StandIn],
    others: Replacement = lambda value: value,
) -> None:
    """Put stand-ins in their module, and wherever else their originals are held."""
    keep_originals_picklable()
    forth = {id(each.__wrapped__): each for each in stand_ins}
    back = {id(each): each.__wrapped__ for each in stand_ins}
    held = {id(vars(module).get(each.__name__)) for each in stand_ins}
    faked = not held <= forth.keys() | back.keys()

    def rebind(replacements: Mapping[int, Any]) -> None:
        # Libraries too: one may turn out to be the application, or be keeping it for a test.
        _rebind(vars(module), replacements)
        loaded = _findings().loaded
        loaded.update()
        for namespace in (*loaded.application.values(), *loaded.libraries.values()):
            _rebind(namespace, replacements)

    def replacement(value: Any) -> Any:
        # By equality too: while a fake hides a bound method, a copy has to do for the original.
        same = (each for each in stand_ins if each.__wrapped__ == value)
        return next(same, None) or others(value)

    patches.on_undo(lambda: rebind(back))
    rebind(forth)
    follow(replacement)
    if faked:
        _replace(holders.Search((), fakes.patchers()), replacement)


def as_held(module: ModuleType, method: Any) -> Any:
    """The module's own copy of a bound method, since each lookup makes a new object."""
    held = vars(module).get(method.__name__)
    return held if type(held) is type(method) and held == method else method


def follow(replacement: Replacement) -> None:
    """Replace what the application holds: in globals, classes, defaults, closures and objects."""
    try:
        search = _findings().search()
        if _replace(search, replacement):
            pydantic_defaults.refresh(search.models, replacement)
    except Exception as error:
        warn_once("clocks and generators that were taken before init() may not be recorded", error)


def _rebind(namespace: dict[str, Any], replacements: Mapping[int, Any]) -> None:
    if not replacements.keys().isdisjoint(map(id, list(namespace.values()))):
        for name, value in namespace.copy().items():
            if id(value) in replacements:
                namespace[name] = replacements[id(value)]


def _replace(search: holders.Search, replacement: Replacement) -> bool:
    changed, left = False, []
    for holder in search.holders:
        # The place may be gone since the search.
        with suppress(LookupError, AttributeError, ValueError):
            old = holder.get()
            if (new := _replaced(old, replacement)) is not old:
                holder.put(new)
                changed = True
            if _has_source(new):
                left.append(holder)
    search.holders = left  # Each keeps one of the program's objects alive.
    return changed


def _has_source(value: Any) -> bool:
    return any(map(_has_source, value)) if type(value) is tuple else holders.is_source(value)


def _replaced(value: Any, replacement: Replacement) -> Any:
    if type(value) is tuple:
        items = tuple(_replaced(each, replacement) for each in value)
        return value if all(new is old for new, old in zip(items, value, strict=True)) else items
    return replacement(value) if holders.is_source(value) else value
