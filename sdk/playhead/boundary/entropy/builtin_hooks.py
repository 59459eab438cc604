"""What takes the place of a built-in function, and passes for it."""

from __future__ import annotations

import copyreg
import functools
import pkgutil
from collections.abc import Callable
from types import BuiltinFunctionType, ModuleType
from typing import Any


class StandIn:
    """Does not bind as a class attribute, and equals the original, which tables may be keyed by."""

    # With the hook in a slot, a call costs one frame, and the hook's caller is the program.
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


def keep_originals_picklable() -> None:
    """Pickle refuses a function that its module no longer holds, and the program may have one."""
    if BuiltinFunctionType not in copyreg.dispatch_table:
        copyreg.pickle(BuiltinFunctionType, lambda function: _reduce(function, function))


def _reduce(original: Any, pickled: object) -> Any:
    module, name = original.__self__, original.__name__
    if type(module) is ModuleType:
        held = vars(module).get(name)
        if held is not pickled and getattr(held, "__wrapped__", held) is original:
            return pkgutil.resolve_name, (f"{module.__name__}:{name}",)
    return original.__reduce__()
