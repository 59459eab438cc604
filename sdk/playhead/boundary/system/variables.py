"""Hooks `os.environ`, to report each variable that the application reads to the current scope."""

from __future__ import annotations

import os
import sys
import threading
from types import FrameType, ModuleType
from typing import Any

from playhead.boundary import callers
from playhead.boundary.patches import Patches
from playhead.boundary.scope import active_scope

# These read one variable for their caller. `copy` and `items` read all, and are not reported.
_SINGLE_READERS = frozenset(
    {"getenv", "expandvars", "Mapping.get", "Mapping.__contains__", "MutableMapping.pop"}
    | {"_Environ.setdefault"}
)
_SETTINGS_LIBRARIES = frozenset(
    {"decouple", "dj_database_url", "django", "environ", "environs", "starlette"}
)

_APPLICATION = callers.CodeOrigin.APPLICATION
_MODEL_ENDPOINTS = ("_BASE_URL", "_API_BASE", "_API_VERSION", "AZURE_OPENAI_ENDPOINT")


class _AnyReader:
    suffixes: tuple[str, ...] = ()
    """The endings of the names that are reported even if it is a library that reads them."""


class _Thread(threading.local):
    copying: tuple[int, int] | None = None
    """The frame id and instruction of the last `keys()` call, to detect `dict(os.environ)`."""


_thread = _Thread()


def install(patches: Patches, _: ModuleType) -> None:
    kind, environ, get_scope = type(os.environ), os.environ, active_scope
    get, keys = kind.__getitem__, kind.keys

    def getitem(self: Any, name: Any) -> Any:
        if (
            self is environ
            and type(name) is str
            and (name.endswith(_AnyReader.suffixes) or _is_the_application(sys._getframe().f_back))
            and (scope := get_scope()) is not None
            and scope.listening
        ):
            scope.read_variable(name)
        return get(self, name)

    def all_keys(self: Any) -> Any:
        if (caller := sys._getframe().f_back) is not None:
            _thread.copying = id(caller), caller.f_lasti
        return keys(self)

    patches.replace(kind, "__getitem__", getitem)
    patches.replace(kind, "keys", all_keys)


def install_for_services(patches: Patches, _: ModuleType) -> None:
    """Also report where a model's client is pointed, since its requests depend on that."""
    patches.replace(_AnyReader, "suffixes", _MODEL_ENDPOINTS)


def install_for_pydantic_settings(patches: Patches, module: ModuleType) -> None:
    """Hook pydantic-settings, which reads its fields from a copy of the whole environment."""

    @patches.around(module.EnvSettingsSource, "get_field_value")
    def get_field_value(original: Any, source: Any, field: Any, name: str) -> Any:
        scope = active_scope()
        is_file = type(source) is module.DotEnvSettingsSource and source.env_file
        if scope and scope.listening and (is_file or type(source) is module.EnvSettingsSource):
            for _, key, _ in source._extract_field_info(field, name):
                spellings = [each for each in os.environ if each.lower() == key.lower()]
                variable = key if source.case_sensitive else next(iter(spellings), key.upper())
                if not is_file:
                    scope.read_variable(variable)
                elif not spellings:
                    # Under a name of its own, so that it never hides a `.env` file in a replay.
                    scope.read_variable(variable := f".{variable}", source.env_vars.get(key))
                if not spellings and (served := os.environ.get(variable)):
                    source.env_vars = {**source.env_vars, key: served}
        return original(source, field, name)


def _is_the_application(frame: FrameType | None) -> bool:
    while frame is not None:
        code = frame.f_code
        if (
            callers.known_origins.get(code.co_filename) or callers.origin_of(frame)
        ) is _APPLICATION:
            return _thread.copying != (id(frame), frame.f_lasti)
        if (
            code.co_qualname not in _SINGLE_READERS
            and str(frame.f_globals.get("__name__")).partition(".")[0] not in _SETTINGS_LIBRARIES
        ):
            break
        frame = frame.f_back
    return False
