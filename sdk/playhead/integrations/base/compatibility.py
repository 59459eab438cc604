"""Checks that a hook still fits its library, since one that the library passes by is silent."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from types import CodeType
from typing import Any, TypeVar

from playhead.boundary.patches import Patches
from playhead.boundary.seam import is_wanted
from playhead.boundary.signatures import signature_of

T = TypeVar("T")


def if_wanted(patches: Patches, describe: Callable[..., T], *args: Any) -> T | None:
    """A call's description, or None if nothing listens. If describing raises, the hook misfits."""
    if not (patches.active and is_wanted()):
        return None
    try:
        return describe(*args)
    except Exception as error:
        patches.incompatible(error)
        return None


def require_use(function: Callable[..., Any], *names: str) -> None:
    """The function, or one defined in it, must mention each of these globals or attributes."""
    used = _names_in(inspect.unwrap(function).__code__)
    if missing := [name for name in names if name not in used]:
        raise TypeError(f"{function.__qualname__} no longer uses {', '.join(missing)}")


def require_reach(owner: type, method: str, name: str) -> None:
    """Like `require_use`, but the method may leave the work to private methods of its class."""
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
