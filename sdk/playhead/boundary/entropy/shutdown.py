"""Keeps a hook working while the interpreter exits."""

from __future__ import annotations

import functools
from types import FunctionType
from typing import Any


def lasting(hook: Any) -> Any:
    """A copy with globals of its own. A module's are blanked while `__del__` methods still run."""
    copy = FunctionType(
        hook.__code__, dict(hook.__globals__), None, hook.__defaults__, hook.__closure__
    )
    for name in (*functools.WRAPPER_ASSIGNMENTS, "__dict__"):
        setattr(copy, name, getattr(hook, name))
    return copy
