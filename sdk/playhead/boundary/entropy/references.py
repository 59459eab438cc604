"""Redirects references that were taken before the hooks, such as `from time import time`.

`init()` usually comes after the application's imports, and `playhead record` before them. A run
recorded one way has to replay the other way.
"""

from __future__ import annotations

import atexit
import functools
import sys
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from types import BuiltinFunctionType, MethodType, ModuleType
from typing import Any

from playhead.boundary import callers
from playhead.boundary.entropy import fakes, holders, pydantic_defaults
from playhead.boundary.entropy.builtin_hooks import StandIn, keep_originals_picklable
from playhead.boundary.patches import Patches
from playhead.boundary.warning_log import warn_once

Replacement = Callable[[Any], Any]
"""Returns the hook for a C function or bound method, or the same object if it has none."""

_HOOKABLE = frozenset(map(id, (BuiltinFunctionType, MethodType, StandIn)))


class _SearchCache:
    """Caches, for all hooks, the loaded modules' globals and the search of the application."""

    def __init__(self) -> None:
        self.application: dict[str, dict[str, Any]] = {}
        self.libraries: dict[str, dict[str, Any]] = {}
        """The globals of each library module that may hold a clock or random function."""
        self._modules: dict[str, object] = {}
        self._adopted = callers.application_packages()
        self._searched: object = None
        self._search = holders.Search((), ())

    def search(self) -> holders.Search:
        self.update()
        own = self.application
        modules = [(name, id(namespace), len(namespace)) for name, namespace in own.items()]
        if modules != self._searched:
            self._search, self._searched = holders.Search(own, own.values()), modules
        return self._search

    def update(self) -> None:
        if self._adopted != callers.application_packages():
            self._adopted, self._modules = callers.application_packages(), {}
        before, self._modules = self._modules, dict(sys.modules.copy())
        for name in before.keys() - self._modules.keys():
            self.application.pop(name, None)
        for name, module in self._modules.items():
            if before.get(name) is not module and type(module) is ModuleType:
                self._sort(name, vars(module))

    def _sort(self, name: str, namespace: dict[str, Any]) -> None:
        file = namespace.get("__file__") or ("<string>" if name == "__main__" else None)
        if type(file) is not str:
            return
        origin = callers.origin(name, file)
        if origin is callers.CodeOrigin.APPLICATION:
            self.application[name] = namespace
        elif origin is callers.CodeOrigin.LIBRARY:
            kinds = map(id, map(type, list(namespace.values())))
            if not _HOOKABLE.isdisjoint(kinds):
                self.libraries[name] = namespace


_search_cache = functools.cache(_SearchCache)

# The cache must not keep the program's objects from being finalised.
atexit.register(_search_cache.cache_clear)


def substitute(
    patches: Patches,
    module: ModuleType,
    wrappers: Collection[StandIn],
    others: Replacement = lambda value: value,
) -> None:
    """Replace functions by their `wrappers`, in `module` and wherever else they are referred to.

    `others` gives the hook for any other entropy function that is found, such as a bound method.
    """
    keep_originals_picklable()
    to_hook = {id(each.__wrapped__): each for each in wrappers}
    to_original = {id(each): each.__wrapped__ for each in wrappers}
    held = {id(vars(module).get(each.__name__)) for each in wrappers}
    faked = not held <= to_hook.keys() | to_original.keys()

    def rebind(replacements: Mapping[int, Any]) -> None:
        # Libraries too: one may turn out to be the application, or hold the original for a test.
        _rebind(vars(module), replacements)
        loaded = _search_cache()
        loaded.update()
        for namespace in (*loaded.application.values(), *loaded.libraries.values()):
            _rebind(namespace, replacements)

    def replacement(value: Any) -> Any:
        # By equality: while a fake hides a bound method, the wrapped original is only a copy of it.
        same = (each for each in wrappers if each.__wrapped__ == value)
        return next(same, None) or others(value)

    patches.on_undo(lambda: rebind(to_original))
    rebind(to_hook)
    redirect(replacement)
    if faked:
        _replace(holders.Search((), fakes.patchers()), replacement)


def bound_stand_in(module: ModuleType, hook: Any, generator: object) -> StandIn:
    """Return a `StandIn` for a function like `random.random`, a method of a global `generator`."""
    method = hook.__wrapped__.__get__(generator, type(generator))
    # Prefer the module's own object for the bound method, since each lookup creates a new one.
    held: Any = vars(module).get(method.__name__)
    original = held if type(held) is type(method) and held == method else method
    return StandIn(original, MethodType(hook, generator))


def redirect(replacement: Replacement) -> None:
    """Apply `replacement` in the application's globals, classes, defaults, closures and objects."""
    try:
        search = _search_cache().search()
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
        # The variable may have been deleted since the search.
        with suppress(LookupError, AttributeError, ValueError):
            old = holder.get()
            if (new := _replaced(old, replacement)) is not old:
                holder.put(new)
                changed = True
            if _has_source(new):
                left.append(holder)
    search.holders = left  # Drop the rest, which would keep the program's objects alive.
    return changed


def _has_source(value: Any) -> bool:
    return any(map(_has_source, value)) if type(value) is tuple else holders.is_source(value)


def _replaced(value: Any, replacement: Replacement) -> Any:
    if type(value) is tuple:
        items = tuple(_replaced(each, replacement) for each in value)
        return value if all(new is old for new, old in zip(items, value, strict=True)) else items
    return replacement(value) if holders.is_source(value) else value
