"""Hooks `functools.lru_cache` and `functools.cache` on the application's own functions."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from types import FunctionType, ModuleType
from typing import Any

from playhead.boundary import callers
from playhead.boundary.patches import Patches
from playhead.boundary.scope import active_node


@dataclass(slots=True)
class _Entry:
    value: Any
    origin: object
    """What `CallScope.fill_cache` returned with the value. None if no run has to know."""


def install(patches: Patches, module: ModuleType) -> None:
    real = module.lru_cache

    @functools.wraps(real)
    def lru_cache(maxsize: Any = 128, typed: bool = False) -> Any:
        if callable(maxsize) and isinstance(typed, bool):
            return lru_cache(128, typed)(maxsize)
        decorate = real(maxsize, typed)
        return lambda function: (
            _observed(function, decorate)
            if patches.active and _is_observed(function)
            else decorate(function)
        )

    patches.rebind({id(real): lru_cache}, lambda name: True)


def _is_observed(function: object) -> bool:
    if type(function) is not FunctionType:
        return False
    code = function.__code__
    # Extra frames would bring a recursive function to the recursion limit sooner.
    if function.__name__ in (*code.co_names, *code.co_freevars):
        return False
    origin = callers.origin(str(function.__module__), code.co_filename)
    return origin is callers.CodeOrigin.APPLICATION


def _observed(function: Callable[..., Any], decorate: Callable[[Any], Any]) -> Any:
    def fill(*args: Any, **kwargs: Any) -> _Entry:
        if (node := active_node()) is None:
            return _Entry(function(*args, **kwargs), None)
        return _Entry(*node.fill_cache(lambda: function(*args, **kwargs)))

    cached = decorate(fill)

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        entry = cached(*args, **kwargs)
        if (
            entry.origin is not None
            and (node := active_node())
            and not node.hit_cache(entry.origin)
        ):
            fresh = fill(*args, **kwargs)
            entry.value, entry.origin = fresh.value, fresh.origin
        return entry.value

    for name in ("cache_info", "cache_clear", "cache_parameters"):
        setattr(call, name, getattr(cached, name))
    return call
