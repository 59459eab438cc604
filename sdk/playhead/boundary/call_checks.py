"""Runs a check before a function, a method or a constructor, whether it is Python's or native."""

from __future__ import annotations

import functools
import inspect
import sys
from abc import ABCMeta
from collections.abc import Callable
from importlib.machinery import EXTENSION_SUFFIXES
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from playhead.boundary.patches import Builtin, Patches
from playhead.boundary.scope import Process, current

_IMMUTABLE_TYPE = 1 << 8


class Arguments(NamedTuple):
    """What a call was given. For a method, `self` is at position 0."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    @property
    def self(self) -> Any:
        return self.args[0]

    def get(self, position: int | None, *names: str) -> Any:
        """The argument at this position or else under one of these names, or None."""
        if position is not None and position < len(self.args):
            return self.args[position]
        return next((self.kwargs[name] for name in names if name in self.kwargs), None)


Afterwards = Callable[[Any], object]
Check = Callable[[Arguments], Afterwards | None]
"""Raises to stop the call. It may give a function, which is then called with the result."""


def check_method(patches: Patches, owner: type, name: str, check: Check) -> None:
    found = inspect.getattr_static(owner, name)
    if isinstance(found, classmethod):
        patches.replace(owner, name, classmethod(_checked(patches, found.__func__, check)))
    elif owner.__flags__ & _IMMUTABLE_TYPE:
        from playhead.boundary.entropy import type_dict

        type_dict.replace(patches, owner, name, _checked(patches, getattr(owner, name), check))
    else:
        patches.replace(owner, name, _checked(patches, getattr(owner, name), check))


def check_function(patches: Patches, function: Any, check: Check) -> None:
    """Replace a function in each module that holds it, so that `from x import f` is followed."""
    checked = _checked(patches, function, check)
    stand_in = checked if isinstance(function, FunctionType) else Builtin(function, checked)
    patches.rebind({id(function): stand_in}, lambda name: True)


def check_class(patches: Patches, module: ModuleType, cls: type, check: Check) -> None:
    """Replace a native class, whose constructor cannot be wrapped, with one that stands for it.

    Instances are of the real class, and `isinstance` and subclassing work as before. Compiled
    modules other than `module` keep the real class, since compiled code accepts nothing else.
    """
    construct = _checked(patches, type.__call__.__get__(cls), check)

    class StandingIn(ABCMeta):  # So that a subclass can have an abstract base too.
        def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
            return (construct if self is stand_in else super().__call__)(*args, **kwargs)

        def __instancecheck__(self, other: Any) -> bool:
            return isinstance(other, cls) if self is stand_in else super().__instancecheck__(other)

        def __subclasscheck__(self, other: type) -> bool:
            return issubclass(other, cls) if self is stand_in else super().__subclasscheck__(other)

    names = {"__module__": cls.__module__, "__doc__": cls.__doc__, "__slots__": ()}
    stand_in = StandingIn(cls.__name__, (cls,), names)
    patches.rebind(
        {id(cls): stand_in}, lambda name: name == module.__name__ or not _is_compiled(name)
    )


def _is_compiled(module: str) -> bool:
    file = getattr(sys.modules.get(module), "__dict__", {}).get("__file__")
    return str(file).endswith(tuple(EXTENSION_SUFFIXES))


def _checked(patches: Patches, original: Any, check: Check) -> Callable[..., Any]:
    # The wrapper outlives the modules, whose names become None at the very end of the process.
    # The check's own module is emptied first, since it was loaded after those that it uses.
    context, process, names = current, Process, check.__globals__

    def before(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Afterwards | None:
        if names["__name__"] is not None:
            return check(Arguments(args, kwargs)) if patches.active else None
        if (scope := context.get() or process.scope) and scope.offline:
            raise ConnectionRefusedError("replay has no network while Python shuts down")
        return None

    def call(*args: Any, **kwargs: Any) -> Any:
        afterwards = before(args, kwargs)
        result = original(*args, **kwargs)
        if afterwards is not None:
            afterwards(result)
        return result

    async def call_async(*args: Any, **kwargs: Any) -> Any:
        afterwards = before(args, kwargs)
        result = await original(*args, **kwargs)
        if afterwards is not None:
            afterwards(result)
        return result

    return functools.wraps(original)(call_async if inspect.iscoroutinefunction(original) else call)
