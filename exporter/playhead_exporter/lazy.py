"""Lets a package name things that it imports only when they are used."""

from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any


def on_first_use(package: dict[str, Any], module_of: Mapping[str, str]) -> Callable[[str], object]:
    """A `__getattr__` for the package with these globals."""

    def load(name: str) -> object:
        if name not in module_of:
            raise AttributeError(f"module {package['__name__']!r} has no attribute {name!r}")
        package[name] = getattr(import_module(f"{package['__name__']}.{module_of[name]}"), name)
        return package[name]

    return load
