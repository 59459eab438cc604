"""Finds the user's own function that implements a framework's tool, to set as `Call.body`."""

from __future__ import annotations

import inspect
from functools import partial
from typing import Any

import wrapt

from playhead.boundary import callers

WRAPT_PROXIES = (wrapt.FunctionWrapper, wrapt.BoundFunctionWrapper)


def user_function(*candidates: Any) -> Any:
    """Return the first of these callables that the application defines, or None."""
    # Library functions are excluded: the variables that they read change between versions.
    for candidate in candidates:
        while isinstance(candidate, WRAPT_PROXIES):
            candidate = candidate.__wrapped__
        if callable(candidate) and _is_own(candidate):
            return candidate
    return None


def _is_own(function: Any) -> bool:
    while isinstance(function, partial):
        function = function.func
    if not inspect.isroutine(function):
        function = type(function).__call__
    function = inspect.unwrap(function)
    if (code := getattr(function, "__code__", None)) is None:
        return False
    origin = callers.origin(str(function.__module__), code.co_filename)
    return origin is callers.CodeOrigin.APPLICATION
