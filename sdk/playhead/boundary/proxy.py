"""The wrapper of a marked generator function, or of a callable that is no function."""

from __future__ import annotations

from typing import Any

import wrapt


class _Bound(wrapt.BoundFunctionWrapper):  # type: ignore[type-arg]
    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.__wrapped__.__reduce_ex__(protocol)  # As `getattr(instance, name)`.


class Marked(wrapt.FunctionWrapper):  # type: ignore[type-arg]
    """Has the kind and the attributes of what it wraps, yet can act when it is called.

    A real generator function would run nothing before its first item is asked for, and by then
    the run that called it may have ended.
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
