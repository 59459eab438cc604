"""Finds the `module:name` by which a replay can import an application object."""

from __future__ import annotations

import contextlib
import os
import sys
import weakref
from collections.abc import Iterator
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

import playhead_semconv as semconv
from playhead.boundary import callers
from playhead.envelope.values.classes import importable_name

# Middleware keeps the application that it wraps under one of these.
_WRAPPED = ("app", "application", "wsgi_app", "wsgi_application", "asgi_app")
_MAX_WRAPPERS = 8

_makers: weakref.WeakKeyDictionary[Any, list[tuple[str, CodeType]]] = weakref.WeakKeyDictionary()
_found: weakref.WeakKeyDictionary[Any, dict[str, str]] = weakref.WeakKeyDictionary()


def note_creation(app: object) -> None:
    """Remember the application's functions that are creating `app`, since one may be a factory."""
    frames = (each for each in _stack(sys._getframe()) if _is_the_applications(each))
    with contextlib.suppress(TypeError):  # It cannot be hashed.
        _makers[app] = [(str(each.f_globals.get("__name__")), each.f_code) for each in frames]


def entry_point_of(app: object) -> dict[str, str]:
    """Return the attributes that name `app` or its factory. They are empty if nothing does."""
    with contextlib.suppress(TypeError, KeyError):
        return _found[app]
    found = next(_variables(app), None) or next(_factories(app), None)
    attributes = entry_point_in(*found) if found else {}
    with contextlib.suppress(TypeError):
        _found[app] = attributes
    return attributes


def entry_point_in(module: ModuleType, name: str) -> dict[str, str]:
    """Return the attributes that name an object in `module`, with its file if that is needed."""
    module_name, file = module.__name__, vars(module).get("__file__") or ""
    is_script = module_name in ("__main__", "__mp_main__")
    module_name = importable_name(module_name) if is_script else module_name
    attributes = {semconv.RUN_ENTRY_POINT: f"{module_name}:{name}"}
    path, stem = callers.short_path(os.path.abspath(file)), module_name.replace(".", "/")
    is_importable = path in (f"{stem}.py", f"{stem}/__init__.py") or os.path.isabs(path)
    if file and (not is_importable or (is_script and vars(module).get("__spec__") is None)):
        attributes[semconv.RUN_ENTRY_FILE] = path
    return attributes


def _variables(app: object) -> Iterator[tuple[ModuleType, str]]:
    """Yield the global variables that hold `app`, also inside middleware.

    A module that imports another ends up later in `sys.modules`, and may have added routes.
    """
    modules = [each for each in reversed(list(sys.modules.values())) if _is_own_module(each)]
    # A script may start the server as it is imported.
    for module in sorted(modules, key=lambda each: each.__name__ in ("__main__", "__mp_main__")):
        for name, value in list(vars(module).items()):
            if (path := _path_to(app, value)) is not None:
                yield module, name + path


def _path_to(app: object, value: Any) -> str | None:
    path = ""
    for _ in range(_MAX_WRAPPERS):
        if value is app:
            return path
        try:  # Without running any of its code: it may be a proxy, or lazy.
            fields = object.__getattribute__(value, "__dict__") if callable(value) else {}
        except AttributeError:
            return None
        if (name := next((each for each in _WRAPPED if each in fields), None)) is None:
            return None
        value, path = fields[name], f"{path}.{name}"
    return None


def _factories(app: object) -> Iterator[tuple[ModuleType, str]]:
    """Yield the functions that made `app`, take no arguments and have returned, outermost first."""
    running = {each.f_code for top in sys._current_frames().values() for each in _stack(top)}
    with contextlib.suppress(TypeError):
        for module_name, code in reversed(_makers.get(app, ())):
            module = sys.modules.get(module_name)
            function = getattr(module, "__dict__", {}).get(code.co_qualname)
            if module and type(function) is FunctionType and code not in running:
                optional = len(function.__defaults__ or ()) + len(function.__kwdefaults__ or ())
                if optional == code.co_argcount + code.co_kwonlyargcount:
                    yield module, f"{code.co_qualname}()"


def _is_own_module(module: object) -> bool:
    file = vars(module).get("__file__") if type(module) is ModuleType else None
    name = vars(module).get("__name__") if file else None
    return bool(name) and callers.origin(name, file) is callers.CodeOrigin.APPLICATION


def _is_the_applications(frame: FrameType) -> bool:
    return callers.origin_of(frame) is callers.CodeOrigin.APPLICATION


def _stack(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        yield frame
        frame = frame.f_back
