"""Monkey-patching that can be undone. Each hook installs itself through a `Patches`."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable, Mapping
from types import FunctionType, ModuleType
from typing import Any, TypeVar

from playhead.boundary.scope import NULL_SCOPE, active_scope

H = TypeVar("H", bound=Callable[..., Any])

_INHERITED = object()


class Patches:
    """The patches that one hook has made, which `undo` removes together."""

    def __init__(self, on_incompatible: Callable[[Exception, bool], str] = lambda *_: "") -> None:
        """`on_incompatible(error, installing)` reports an unsupported library and returns text."""
        self._on_incompatible = on_incompatible
        self.active = True
        """False once the hook is removed. A wrapper that is still called must then pass through."""
        self.awaited: list[str] = []
        self._undo: list[Callable[[], None]] = []

    def when_imported(self, name: str, install: Callable[[ModuleType], object]) -> None:
        """Call `install(module)` when the module is imported, or now if it already is.

        The library counts as unsupported if `install` raises, or if the module's package is loaded
        and has no such module.
        """
        import wrapt

        def guarded(module: ModuleType) -> None:
            try:
                if self.active:
                    install(module)
            except Exception as error:
                self._on_incompatible(error, True)

        if self.awaited and not _may_exist(name):
            raise ImportError(f"there is no module {name}")
        self.awaited.append(name)
        wrapt.register_post_import_hook(guarded, name)

    def incompatible(self, error: Exception) -> None:
        """Report that the library behaved in an unsupported way. In a replay this raises."""
        (active_scope() or NULL_SCOPE).incompatible(self._on_incompatible(error, False))

    def replace(self, owner: Any, name: str, new: Any) -> None:
        """Set an attribute until the hook is removed."""
        old = vars(owner).get(name, _INHERITED)

        def restore() -> None:
            # Someone else's wrapper may sit on top by now.
            if vars(owner).get(name) is new:
                delattr(owner, name) if old is _INHERITED else setattr(owner, name, old)

        setattr(owner, name, new)
        self.on_undo(restore)

    def around(self, owner: Any, name: str) -> Callable[[H], H]:
        """Return a decorator that wraps `owner.name` in `hook(original, *args, **kwargs)`."""
        found = getattr(owner, name)
        original = _binding_caller(owner, name) or found

        def attach(hook: H) -> H:
            @functools.wraps(found)
            def wrapper(*args: Any, **kwargs: Any) -> Any:
                if self.active:
                    return hook(original, *args, **kwargs)
                return original(*args, **kwargs)

            self.replace(owner, name, wrapper)
            return hook

        return attach

    def around_coroutine(self, owner: Any, name: str, hook: Callable[..., Any]) -> None:
        """Like `around`, but the method stays a coroutine function, as libraries test for."""
        found = getattr(owner, name)
        original = _binding_caller(owner, name) or found

        @functools.wraps(found)
        async def method(*args: Any, **kwargs: Any) -> Any:
            if self.active:
                return await hook(original, *args, **kwargs)
            return await original(*args, **kwargs)

        self.replace(owner, name, method)

    def instead(self, owner: Any, name: str, hook: Any) -> None:
        """Replace `owner.name` with `hook`, which gets the old one as its keyword `original`.

        It spares the extra call of `around`, for what a service does in every request. The hook
        may still be called after it is removed, and must then do no harm.
        """
        found = getattr(owner, name)
        new = FunctionType(
            hook.__code__, hook.__globals__, None, hook.__defaults__, hook.__closure__
        )
        original = _binding_caller(owner, name) or found
        new.__kwdefaults__ = {**(hook.__kwdefaults__ or {}), "original": original}
        self.replace(owner, name, functools.wraps(found)(new))

    def rebind(self, replacements: Mapping[int, Any], where: Callable[[str], bool]) -> None:
        """Replace objects in the globals of loaded modules, to catch `from time import sleep`.

        `replacements` is keyed by the `id` of each original. `where` selects modules by name.
        """
        for module_name, module in list(sys.modules.items()):
            if type(module) is type(sys) and where(module_name):
                # A fast check in C, since nearly every module holds none of them.
                if replacements.keys().isdisjoint(map(id, list(vars(module).values()))):
                    continue
                for name, value in list(vars(module).items()):
                    if id(value) in replacements:
                        self.replace(module, name, replacements[id(value)])

    def on_undo(self, restore: Callable[[], None]) -> None:
        """Register a callback to run when these patches are removed."""
        self._undo.append(restore)

    def undo(self) -> None:
        self.active = False
        while self._undo:
            self._undo.pop()()


def _binding_caller(owner: Any, name: str) -> Callable[..., Any] | None:
    """Return a function that binds and calls a method that wrapt has wrapped, or else None.

    Other tracers patch with wrapt. If the method were called unbound, wrapt 1.x would hand the
    tracer a function whose signature still has `self`.
    """
    classes = owner.__mro__ if isinstance(owner, type) else ()
    method = next((vars(each)[name] for each in classes if name in vars(each)), None)
    if type(method) is FunctionType or not isinstance(method, FunctionType):
        return None

    @functools.wraps(method)
    def call(*args: Any, **kwargs: Any) -> Any:
        bound = method.__get__(args[0] if args else None, owner)
        return bound(*args[1:], **kwargs)

    return call


def _may_exist(name: str) -> bool:
    """Return False only if the module's package is loaded and lacks it. Import nothing."""
    if name in sys.modules:
        return True
    top, *rest = name.split(".")
    folders = list(getattr(sys.modules.get(top), "__dict__", {}).get("__path__", ()))
    paths = [os.path.join(folder, *rest) for folder in folders]
    return not paths or any(os.path.isdir(path) or os.path.isfile(f"{path}.py") for path in paths)


class Builtin:
    """Replaces a built-in function. Unlike a Python function, it does not bind as a method.

    Do not rename it: a recording stores the class name if a call is given one as an argument.
    """

    def __init__(self, original: Callable[..., Any], hook: Callable[..., Any]) -> None:
        functools.update_wrapper(self, original)
        self._original, self._hook = original, hook

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._hook(*args, **kwargs)

    def __reduce__(self) -> str:
        return self._original.__name__

    def __repr__(self) -> str:
        return repr(self._original)
