"""Puts hooks in place, and takes them out again."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable, Mapping
from types import FunctionType, ModuleType
from typing import Any, TypeVar

from playhead.boundary.scope import NOTHING, active

H = TypeVar("H", bound=Callable[..., Any])

_INHERITED = object()


class Patches:
    """The patches of one hook."""

    def __init__(self, on_misfit: Callable[[Exception, bool], str] = lambda *_: "") -> None:
        self._on_misfit = on_misfit
        self.active = True
        """False once the hook is switched off. A wrapper still in use must then do nothing."""
        self.awaited: list[str] = []
        self._undo: list[Callable[[], None]] = []

    def when_imported(self, name: str, install: Callable[[ModuleType], object]) -> None:
        """Call `install` with a module once that is imported, which it may already be.

        If it raises, or a package that is loaded has no such module, the hook does not fit.
        """
        import wrapt

        def guarded(module: ModuleType) -> None:
            try:
                if self.active:
                    install(module)
            except Exception as error:
                self._on_misfit(error, True)

        if self.awaited and not _is_in_its_package(name):
            raise ImportError(f"there is no module {name}")
        self.awaited.append(name)
        wrapt.register_post_import_hook(guarded, name)

    def incompatible(self, error: Exception) -> None:
        """Report that the library did something unforeseen. In a replay this does not return."""
        (active() or NOTHING).incompatible(self._on_misfit(error, False))

    def replace(self, owner: Any, name: str, new: Any) -> None:
        """Set an attribute until the hook is taken out."""
        old = vars(owner).get(name, _INHERITED)

        def restore() -> None:
            # Someone else's wrapper may sit on top by now.
            if vars(owner).get(name) is new:
                delattr(owner, name) if old is _INHERITED else setattr(owner, name, old)

        setattr(owner, name, new)
        self.on_undo(restore)

    def around(self, owner: Any, name: str) -> Callable[[H], H]:
        """Wrap a function or method. The hook is given the original, then the arguments."""
        found = getattr(owner, name)
        original = _through_binding(owner, name) or found

        def attach(hook: H) -> H:
            @functools.wraps(found)
            def wrapper(*args: Any, **kwargs: Any) -> Any:
                if self.active:
                    return hook(original, *args, **kwargs)
                return original(*args, **kwargs)

            self.replace(owner, name, wrapper)
            return hook

        return attach

    def rebind(self, replacements: Mapping[int, Any], where: Callable[[str], bool]) -> None:
        """Follow `from time import sleep` and its like, in the modules that are already loaded.

        `replacements` is keyed by the `id` of each original. `where` picks modules by name.
        """
        for module_name, module in list(sys.modules.items()):
            if type(module) is type(sys) and where(module_name):
                # Nearly every module holds none, and this finds that out at the speed of C.
                if replacements.keys().isdisjoint(map(id, list(vars(module).values()))):
                    continue
                for name, value in list(vars(module).items()):
                    if id(value) in replacements:
                        self.replace(module, name, replacements[id(value)])

    def on_undo(self, restore: Callable[[], None]) -> None:
        """Call `restore` when the hook is taken out."""
        self._undo.append(restore)

    def undo(self) -> None:
        self.active = False
        while self._undo:
            self._undo.pop()()


def _through_binding(owner: Any, name: str) -> Callable[..., Any] | None:
    """For a method under a wrapt proxy, as tracers put there, a call as its instance would make.

    Called on its class, wrapt 1 hands the tracer a function whose signature still has `self`.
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


def _is_in_its_package(name: str) -> bool:
    """Looks on disk, since `importlib` would import the packages above it."""
    if name in sys.modules:
        return True
    top, *rest = name.split(".")
    folders = list(getattr(sys.modules.get(top), "__dict__", {}).get("__path__", ()))
    paths = [os.path.join(folder, *rest) for folder in folders]
    return not paths or any(os.path.isdir(path) or os.path.isfile(f"{path}.py") for path in paths)


class Builtin:
    """Stands in for a built-in function.

    A Python function would not do: as a class attribute, it would bind as a method.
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
