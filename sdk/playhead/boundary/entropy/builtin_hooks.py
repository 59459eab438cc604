"""Tools for hooks that replace built-in functions, and must work wherever the original did."""

from __future__ import annotations

import copyreg
import functools
import pkgutil
from collections.abc import Callable
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any


class StandIn:
    """Replaces a built-in function. It equals the original, and does not bind as a method.

    Do not rename it: a recording stores the class name if a call is given one as an argument.
    """

    # With the hook in a slot, a call adds no frame between the hook and the program.
    __slots__ = ("__call__", "__dict__", "__weakref__")
    __call__: Callable[..., Any]
    __wrapped__: Any

    def __init__(self, original: Callable[..., Any], hook: Callable[..., Any]) -> None:
        self.__call__ = hook
        functools.update_wrapper(self, original, updated=())

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "__wrapped__"), name)

    def __eq__(self, other: object) -> bool:
        return other is self or bool(self.__wrapped__ == other)

    def __hash__(self) -> int:
        return hash(self.__wrapped__)

    def __repr__(self) -> str:
        return repr(self.__wrapped__)

    def __reduce__(self) -> Any:
        return _reduce(self.__wrapped__, self)

    def __copy__(self) -> StandIn:
        return self

    def __deepcopy__(self, memo: object) -> StandIn:
        return self


def shutdown_safe(hook: Any) -> Any:
    """Return a copy of `hook` with its own globals, to keep working during interpreter shutdown."""
    copy = FunctionType(
        hook.__code__, dict(hook.__globals__), None, hook.__defaults__, hook.__closure__
    )
    for name in (*functools.WRAPPER_ASSIGNMENTS, "__dict__"):
        setattr(copy, name, getattr(hook, name))
    return copy


def keep_originals_picklable() -> None:
    """Let pickle accept a replaced built-in function, which the program may still refer to."""
    if BuiltinFunctionType not in copyreg.dispatch_table:
        copyreg.pickle(BuiltinFunctionType, lambda function: _reduce(function, function))


def _reduce(original: Any, pickled: object) -> Any:
    module, name = original.__self__, original.__name__
    if type(module) is ModuleType:
        held = vars(module).get(name)
        if held is not pickled and getattr(held, "__wrapped__", held) is original:
            return pkgutil.resolve_name, (f"{module.__name__}:{name}",)
    return original.__reduce__()
