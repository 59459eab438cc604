"""The wrapper for a decorated generator function, or for a callable that is not a function."""

from __future__ import annotations

from typing import Any

import wrapt


class _Bound(wrapt.BoundFunctionWrapper):  # type: ignore[type-arg]
    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.__wrapped__.__reduce_ex__(protocol)  # As `getattr(instance, name)`.


class Marked(wrapt.FunctionWrapper):  # type: ignore[type-arg]
    """A transparent proxy for a decorated callable, which opens its node as soon as it is called.

    A wrapper written as a generator function would run nothing until its first item is requested,
    and by then the run that called it may have ended. Do not rename the class: a recording stores
    its name if an instance is an argument of a recorded call.
    """

    __bound_function_wrapper__ = _Bound

    def __reduce_ex__(self, protocol: Any) -> Any:
        # Like any function, it is pickled and copied by name.
        if not isinstance(name := getattr(self, "__qualname__", None), str):
            raise TypeError("a marked callable that has no name cannot be pickled")
        return name

    def __copy__(self) -> Any:
        return self

    def __deepcopy__(self, memo: Any) -> Any:
        return self
