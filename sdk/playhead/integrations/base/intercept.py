"""Sends a library's function or method across the boundary."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from playhead.boundary.patches import Patches
from playhead.boundary.scope import Call
from playhead.boundary.seam import across, cross, is_wanted
from playhead.boundary.signatures import signature_of

D = TypeVar("D", bound=Callable[..., Call | None])


def intercept(patches: Patches, owner: Any, name: str) -> Callable[[D], D]:
    """Decorate a function that describes a call of `owner.name`, or gives None to let it pass.

    It names the parameters that it needs, as the library does, and is given those. If the library
    no longer has one, or describing raises, the hook does not fit: that is reported, the run is
    marked, and a replay refuses to go on.
    """
    original = getattr(owner, name)
    signature = signature_of(original)

    def attach(describe: D) -> D:
        needed = tuple(signature_of(describe).parameters)
        if missing := [each for each in needed if each not in signature.parameters]:
            raise TypeError(f"{name} no longer takes {', '.join(missing)}")

        def described(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call | None:
            if not (patches.active and is_wanted()):
                return None
            try:
                given = signature.bind(*args, **kwargs)
            except TypeError:
                return None  # The library is about to refuse the same call.
            given.apply_defaults()
            try:
                return describe(*(given.arguments[each] for each in needed))
            except Exception as error:
                patches.incompatible(error)
                return None

        def wrapper(*args: Any, **kwargs: Any) -> Any:
            if (call := described(args, kwargs)) is None:
                return original(*args, **kwargs)
            return cross(call, functools.partial(original, *args, **kwargs))

        async def async_wrapper(*args: Any, **kwargs: Any) -> Any:
            if (call := described(args, kwargs)) is None:
                return await original(*args, **kwargs)
            return await across(call, functools.partial(original, *args, **kwargs))

        chosen = async_wrapper if inspect.iscoroutinefunction(original) else wrapper
        patches.replace(owner, name, functools.wraps(original)(chosen))
        return describe

    return attach
