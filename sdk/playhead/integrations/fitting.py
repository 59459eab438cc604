"""Checks that a library still calls what is hooked, since a hook that it passes by is silent."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from types import CodeType
from typing import Any


def require_use(function: Callable[..., Any], *names: str) -> None:
    """The function, or one defined in it, must mention each of these globals or attributes."""
    used = _names_in(inspect.unwrap(function).__code__)
    if missing := [name for name in names if name not in used]:
        raise TypeError(f"{function.__qualname__} no longer uses {', '.join(missing)}")


def require_parameters(function: Callable[..., Any], *names: str) -> None:
    taken = inspect.signature(function).parameters
    if missing := [name for name in names if name not in taken]:
        raise TypeError(f"{function.__qualname__} no longer takes {', '.join(missing)}")


def _names_in(code: CodeType) -> set[str]:
    inner = (_names_in(each) for each in code.co_consts if isinstance(each, CodeType))
    return set(code.co_names).union(*inner)
