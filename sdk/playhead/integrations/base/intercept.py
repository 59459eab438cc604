"""A decorator that records and replays the calls of one function or method of a library."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from playhead.boundary.patches import Patches
from playhead.boundary.scope import Call
from playhead.boundary.seam import across, cross
from playhead.boundary.signatures import signature_of
from playhead.integrations.base.compatibility import try_describe

D = TypeVar("D", bound=Callable[..., Call | None])


def intercept(patches: Patches, owner: Any, name: str) -> Callable[[D], D]:
    """Return a decorator that hooks `owner.name`. The decorated function describes each call.

    That function returns a `Call`, or None to leave the call unrecorded. It takes any of the hooked
    function's parameters, by name. If the library lacks one of them, or the function raises, the
    hook is reported as incompatible: the run is marked as not replayable, and a replay stops.
    """
    original = getattr(owner, name)
    signature = signature_of(original)

    def attach(describe: D) -> D:
        needed = tuple(signature_of(describe).parameters)
        if missing := [each for each in needed if each not in signature.parameters]:
            raise TypeError(f"{name} no longer takes {', '.join(missing)}")

        def describe_call(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call | None:
            try:
                bound = signature.bind(*args, **kwargs)
            except TypeError:
                return None  # The library will raise its own error for these arguments.
            bound.apply_defaults()
            return describe(*(bound.arguments[each] for each in needed))

        def wrapper(*args: Any, **kwargs: Any) -> Any:
            if (call := try_describe(patches, describe_call, args, kwargs)) is None:
                return original(*args, **kwargs)
            return cross(call, functools.partial(original, *args, **kwargs))

        async def async_wrapper(*args: Any, **kwargs: Any) -> Any:
            if (call := try_describe(patches, describe_call, args, kwargs)) is None:
                return await original(*args, **kwargs)
            return await across(call, functools.partial(original, *args, **kwargs))

        chosen = async_wrapper if inspect.iscoroutinefunction(original) else wrapper
        patches.replace(owner, name, functools.wraps(original)(chosen))
        return describe

    return attach
