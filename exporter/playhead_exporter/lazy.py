"""Lazy imports for the names that a package exports."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from importlib import import_module
from typing import Any


def lazy_getattr(
    package: dict[str, Any],
    module_of: Mapping[str, str],
    within: Callable[[], AbstractContextManager[None]] = nullcontext,
) -> Callable[[str], object]:
    """Return a module-level `__getattr__` that imports each name when it is first used.

    `package` is the package's `globals()`, and `module_of` maps each name to its submodule. The
    import runs inside the context manager that `within` returns.
    """

    def load(name: str) -> object:
        if name not in module_of:
            raise AttributeError(f"module {package['__name__']!r} has no attribute {name!r}")
        with within():
            module = import_module(f"{package['__name__']}.{module_of[name]}")
        package[name] = getattr(module, name)
        return package[name]

    return load
