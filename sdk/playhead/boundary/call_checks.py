"""Patches a function, method or constructor, Python or native, so that a check runs first."""

from __future__ import annotations

import functools
import inspect
import sys
from abc import ABCMeta
from collections.abc import Callable, Container
from importlib.machinery import EXTENSION_SUFFIXES
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from playhead.boundary.patches import Builtin, Patches
from playhead.boundary.scope import ProcessState, current

_IMMUTABLE_TYPE = 1 << 8


class CallArguments(NamedTuple):
    """The arguments of an intercepted call. For a method, `self` is at position 0."""

    args: tuple[Any, ...]
    kwargs: dict[str, Any]

    @property
    def self(self) -> Any:
        return self.args[0]

    def get(self, position: int | None, *names: str) -> Any:
        """Return the argument at `position`, else the first of these keywords, else None."""
        if position is not None and position < len(self.args):
            return self.args[position]
        return next((self.kwargs[name] for name in names if name in self.kwargs), None)


OnResult = Callable[[Any], object]
Check = Callable[[CallArguments], OnResult | None]
"""Runs before a call, and raises to stop it. It may return a callback for the call's result."""


def check_method(
    patches: Patches, owner: type, name: str, check: Check, exempt: Container[Any] = ()
) -> None:
    """Run `check` before each call of `owner.name`, except on the instances in `exempt`.

    `owner` may be a C type, if nothing is exempt.
    """
    if isinstance(found := inspect.getattr_static(owner, name), classmethod):
        patches.replace(owner, name, classmethod(_with_check(patches, found.__func__, check)))
    elif owner.__flags__ & _IMMUTABLE_TYPE:
        from playhead.boundary.entropy import type_dict

        type_dict.replace(patches, owner, name, _with_check(patches, getattr(owner, name), check))
    else:
        patches.replace(owner, name, _with_check(patches, getattr(owner, name), check, exempt))


def check_function(patches: Patches, function: Any, check: Check) -> None:
    """Run `check` before each call of a function, in every loaded module that imported it."""
    checked = _with_check(patches, function, check)
    wrapper = checked if isinstance(function, FunctionType) else Builtin(function, checked)
    patches.rebind({id(function): wrapper}, lambda name: True)


def check_class(patches: Patches, module: ModuleType, cls: type, check: Check) -> None:
    """Run `check` before each construction of a native class, by replacing it with a subclass.

    A native constructor cannot be wrapped. Instances are still of the real class, and `isinstance`
    and subclassing work as before. Compiled modules other than `module` keep the real class, since
    compiled code accepts nothing else.
    """
    construct = _with_check(patches, type.__call__.__get__(cls), check)

    class ReplacementMeta(ABCMeta):  # So that a subclass can have an abstract base too.
        def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
            return (construct if self is subclass else super().__call__)(*args, **kwargs)

        def __instancecheck__(self, other: Any) -> bool:
            return isinstance(other, cls) if self is subclass else super().__instancecheck__(other)

        def __subclasscheck__(self, other: type) -> bool:
            return issubclass(other, cls) if self is subclass else super().__subclasscheck__(other)

    names = {"__module__": cls.__module__, "__doc__": cls.__doc__, "__slots__": ()}
    subclass = ReplacementMeta(cls.__name__, (cls,), names)
    patches.rebind(
        {id(cls): subclass}, lambda name: name == module.__name__ or not _is_compiled(name)
    )


def _is_compiled(module: str) -> bool:
    file = getattr(sys.modules.get(module), "__dict__", {}).get("__file__")
    return str(file).endswith(tuple(EXTENSION_SUFFIXES))


def _with_check(
    patches: Patches, original: Any, check: Check, exempt: Container[Any] = ()
) -> Callable[..., Any]:
    # The wrapper may be called during shutdown, when module globals are set to None. The check's
    # module is cleared first, since it was loaded after the modules that it uses.
    context, process, names = current, ProcessState, check.__globals__

    def before(args: tuple[Any, ...], kwargs: dict[str, Any]) -> OnResult | None:
        if names["__name__"] is not None:
            return check(CallArguments(args, kwargs)) if patches.active else None
        if (scope := context.get() or process.scope) and scope.offline:
            raise ConnectionRefusedError("replay has no network while Python shuts down")
        return None

    def call(*args: Any, **kwargs: Any) -> Any:
        afterwards = None if args and args[0] in exempt else before(args, kwargs)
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
