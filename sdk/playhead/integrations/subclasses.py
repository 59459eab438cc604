"""Reaches a class's subclasses, since any of them may override what is hooked."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from playhead.boundary.patching import Patches


def subclasses(base: type) -> list[type]:
    """Those that there are now, at any depth, the nearest first."""
    found: list[type] = type.__subclasses__(base)
    for cls in found:
        found.extend(type.__subclasses__(cls))
    return found


def for_each_subclass(patches: Patches, base: Any, visit: Callable[[type], None]) -> None:
    """Visit the subclasses that there are, and each one that is defined later."""
    own = vars(base).get("__init_subclass__")

    def __init_subclass__(cls: Any, /, **kwargs: Any) -> None:
        if own is None:
            super(base, cls).__init_subclass__(**kwargs)
        else:
            own.__get__(None, cls)(**kwargs)
        try:
            if patches.active:
                visit(cls)
        except Exception as error:
            patches.misfit(error)

    patches.replace(base, "__init_subclass__", classmethod(__init_subclass__))
    for cls in subclasses(base):
        visit(cls)
