"""Finds the `module:name` by which a replay can import an application object."""

from __future__ import annotations

import ast
import contextlib
import inspect
import linecache
import os
import re
import sys
import weakref
from collections.abc import Iterator
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any, NamedTuple

import playhead_semconv as semconv
from playhead.boundary import callers
from playhead.envelope.values.classes import importable_name
from playhead_exporter.redact.secrets.names import secrecy_of
from playhead_exporter.redact.secrets.values import is_opaque

# Middleware keeps the application that it wraps under one of these.
_WRAPPED = ("app", "application", "wsgi_app", "wsgi_application", "asgi_app")
_MAX_WRAPPERS = 8

_SCRIPTS = ("__main__", "__mp_main__")
_WORD = re.compile(r"[A-Za-z_][A-Za-z_./-]{0,60}|")


class _Maker(NamedTuple):
    """A frame of the application's that was running as an application object was created."""

    module: str
    code: CodeType
    line: int
    arguments: str | None
    """The function's arguments as source text. None if a replay cannot call it."""


_makers: weakref.WeakKeyDictionary[Any, list[_Maker]] = weakref.WeakKeyDictionary()
_found: weakref.WeakKeyDictionary[Any, dict[str, str]] = weakref.WeakKeyDictionary()


def note_creation(app: object) -> None:
    """Remember the application's functions that are creating `app`, since one may be a factory."""
    frames = (each for each in _stack(sys._getframe()) if _is_the_applications(each))
    with contextlib.suppress(TypeError):  # It cannot be hashed.
        _makers[app] = [
            _Maker(str(x.f_globals.get("__name__")), x.f_code, x.f_lineno, _arguments(x))
            for x in frames
        ]


def _arguments(frame: FrameType) -> str | None:
    """Return the arguments of a module-level function. One that is no literal needs a default."""
    function = frame.f_globals.get(frame.f_code.co_qualname)
    while type(function) is FunctionType and function.__code__ is not frame.f_code:
        function = vars(function).get("__wrapped__")
    if type(function) is not FunctionType:
        return None
    given, now = [], frame.f_locals
    for name, each in inspect.signature(function, follow_wrapped=False).parameters.items():
        value = now.get(name, each.empty)
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD) or value is each.default:
            continue
        if _is_plain_setting(name, value) and each.kind is not each.POSITIONAL_ONLY:
            given.append(f"{name}={value!r}")
        elif each.default is each.empty:
            return None
    return ", ".join(given)


def _is_plain_setting(name: str, value: object) -> bool:
    """Whether a value is a literal, such as `True` or `"production"`, that is no credential."""
    is_word = type(value) is str and _WORD.fullmatch(value) and not is_opaque(value)
    is_literal = is_word or value is None or type(value) in (bool, int)
    return bool(is_literal) and secrecy_of(name) is None and name != "key"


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
    is_script = module_name in _SCRIPTS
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
    for module in sorted(modules, key=lambda each: each.__name__ in _SCRIPTS):
        if module.__name__ in _SCRIPTS and _is_made_only_as_a_script(app, module):
            continue
        for name, value in list(vars(module).items()):
            if (path := _path_to(app, value)) is not None:
                yield module, name + path


def _is_made_only_as_a_script(app: object, script: ModuleType) -> bool:
    """Whether `app` was created under `if __name__ == "__main__"`, so an import does not."""
    try:
        top = next(x for x in reversed(_makers[app]) if x.module == script.__name__)
        statements = ast.parse("".join(linecache.getlines(top.code.co_filename))).body
    except (KeyError, TypeError, StopIteration, SyntaxError):
        return False
    guards = (x for x in statements if isinstance(x, ast.If) and "__main__" in ast.dump(x.test))
    return any(x.lineno <= top.line <= (x.body[-1].end_lineno or 0) for x in guards)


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
    """Yield calls of the functions that made `app` and have returned, outermost first."""
    running = {each.f_code for top in sys._current_frames().values() for each in _stack(top)}
    with contextlib.suppress(TypeError):
        for maker in reversed(_makers.get(app, ())):
            module = sys.modules.get(maker.module)
            if module and maker.arguments is not None and maker.code not in running:
                yield module, f"{maker.code.co_qualname}({maker.arguments})"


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
