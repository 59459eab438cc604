"""Checks that the installed version of a library still works the way that a hook expects.

Without these checks, a hook on a function that the library no longer calls would fail silently.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from types import CodeType
from typing import Any, TypeVar

from playhead.boundary.patches import Patches
from playhead.boundary.seam import is_listening
from playhead.boundary.signatures import signature_of

T = TypeVar("T")


def try_describe(patches: Patches, describe: Callable[..., T], *args: Any) -> T | None:
    """Return `describe(*args)`, or None if nothing is being recorded or replayed.

    If `describe` raises, report the hook as incompatible with its library and return None.
    """
    if not (patches.active and is_listening()):
        return None
    try:
        return describe(*args)
    except Exception as error:
        patches.incompatible(error)
        return None


def require_use(function: Callable[..., Any], *names: str) -> None:
    """Check that a library function's code still mentions `names`, or raise `TypeError`."""
    used = _names_in(inspect.unwrap(function).__code__)
    if missing := [name for name in names if name not in used]:
        raise TypeError(f"{function.__qualname__} no longer uses {', '.join(missing)}")


def require_indirect_use(owner: type, method: str, name: str) -> None:
    """Raise `TypeError` unless the method, or a private method that it calls, mentions `name`."""
    waiting, seen = [method], {method}
    while waiting:
        found = getattr(owner, waiting.pop(), None)
        used = _names_in(inspect.unwrap(found).__code__) if inspect.isfunction(found) else set()
        if name in used:
            return
        waiting += [each for each in used - seen if each.startswith("_")]
        seen |= used
    raise TypeError(f"{owner.__qualname__}.{method} no longer uses {name}")


def require_parameters(function: Callable[..., Any], *names: str) -> None:
    taken = signature_of(function).parameters
    if missing := [name for name in names if name not in taken]:
        raise TypeError(f"{function.__qualname__} no longer takes {', '.join(missing)}")


def _names_in(code: CodeType) -> set[str]:
    inner = (_names_in(each) for each in code.co_consts if isinstance(each, CodeType))
    return set(code.co_names).union(*inner)
