"""Lets a package name things that it imports only when they are used."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from importlib import import_module
from typing import Any


def on_first_use(
    package: dict[str, Any],
    module_of: Mapping[str, str],
    within: Callable[[], AbstractContextManager[None]] = nullcontext,
) -> Callable[[str], object]:
    """A `__getattr__` for the package with these globals."""

    def load(name: str) -> object:
        if name not in module_of:
            raise AttributeError(f"module {package['__name__']!r} has no attribute {name!r}")
        with within():
            module = import_module(f"{package['__name__']}.{module_of[name]}")
        package[name] = getattr(module, name)
        return package[name]

    return load
