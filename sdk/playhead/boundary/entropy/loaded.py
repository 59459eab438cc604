"""Sorts the loaded modules into the application's and libraries', inspecting each only once."""

from __future__ import annotations

import sys
from types import BuiltinFunctionType, MethodType, ModuleType
from typing import Any

from playhead.boundary import callers
from playhead.boundary.callers import CodeOrigin
from playhead.boundary.entropy.builtin_hooks import StandIn

Namespace = dict[str, Any]

_HOOKABLE = frozenset(map(id, (BuiltinFunctionType, MethodType, StandIn)))


class LoadedModules:
    def __init__(self) -> None:
        self.application: dict[str, Namespace] = {}
        self.libraries: dict[str, Namespace] = {}
        """Only libraries with a global that could be a clock or a random generator's method."""
        self._modules: dict[str, object] = {}
        self._adopted = callers.application_packages()

    def update(self) -> None:
        if self._adopted != callers.application_packages():
            self._adopted, self._modules = callers.application_packages(), {}
        before, self._modules = self._modules, dict(sys.modules.copy())
        for name in before.keys() - self._modules.keys():
            self.application.pop(name, None)
        for name, module in self._modules.items():
            if before.get(name) is not module and type(module) is ModuleType:
                self._sort(name, vars(module))

    def _sort(self, name: str, namespace: Namespace) -> None:
        file = namespace.get("__file__") or ("<string>" if name == "__main__" else None)
        if type(file) is not str:
            return
        origin = callers.origin(name, file)
        if origin is CodeOrigin.APPLICATION:
            self.application[name] = namespace
        elif origin is CodeOrigin.LIBRARY:
            kinds = map(id, map(type, list(namespace.values())))
            if not _HOOKABLE.isdisjoint(kinds):
                self.libraries[name] = namespace
