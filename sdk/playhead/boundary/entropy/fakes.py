"""Keeps the hooks compatible with `unittest.mock`, monkeypatch, freezegun and time-machine."""

from __future__ import annotations

import contextlib
import functools
import gc
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from importlib.machinery import ExtensionFileLoader, ModuleSpec, PathFinder
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

from playhead.boundary.entropy.builtin_hooks import StandIn
from playhead.boundary.patches import Patches

_PATCHERS = (
    ("unittest.mock", "_patch"),
    ("mock.mock", "_patch"),
    ("_pytest.monkeypatch", "MonkeyPatch"),
    ("freezegun.api", "_freeze_time"),
)

_TIME_MACHINE = "_time_machine"

Unhook = Callable[[], Callable[[], None]]
"""Removes a hook for a moment, and returns a function that installs it again."""

_unhooks: list[Unhook] = []


def real_functions(module: ModuleType, names: Iterable[str]) -> dict[str, Any]:
    """Return a module's original functions by name, even if a test has replaced them by fakes."""

    def is_own(value: Any) -> bool:
        if type(value) is BuiltinFunctionType:
            return value.__self__ is module
        return type(value) is FunctionType and value.__globals__ is vars(module)

    held = {name: vars(module)[name] for name in names if name in vars(module)}
    held = {name: v.__wrapped__ if type(v) is StandIn else v for name, v in held.items()}
    real = {name: value for name, value in held.items() if is_own(value)}
    if len(real) < len(held):
        found = filter(is_own, gc.get_objects())
        real |= {each.__qualname__: each for each in found if each.__qualname__ in held}
    return real


def patchers() -> list[dict[str, Any]]:
    """Return the `__dict__` of each live mock patcher, since those hold originals to restore."""
    everything = gc.get_objects()
    loaded = [(sys.modules[module], name) for module, name in _PATCHERS if module in sys.modules]
    kinds = {id(vars(module).get(name)) for module, name in loaded}
    return [vars(each) for each in everything if id(type(each)) in kinds]


def register_with_freezegun(functions: Iterable[object]) -> None:
    """Add functions to freezegun's list of real clocks, since it fakes only those."""
    known = getattr(sys.modules.get("freezegun.api"), "__dict__", {})
    known.get("_real_time_object_ids", set()).update(map(id, functions))
    known.get("_GLOBAL_MODULES_CACHE", {}).clear()


def is_time_machine_active() -> bool:
    """Return whether time-machine is faking the clock. A replay then uses the fake's values."""
    known = getattr(sys.modules.get("time_machine"), "__dict__", {})
    return bool(known.get("traveller_stack") or known.get("coordinates_stack"))


def hide_from_time_machine(patches: Patches, unhook: Unhook) -> None:
    """Have `unhook` called whenever time-machine patches the clocks: a hook would crash it."""
    _unhooks.append(unhook)
    patches.on_undo(lambda: _unhooks.remove(unhook))
    if _TIME_MACHINE in sys.modules:
        _shield(sys.modules[_TIME_MACHINE])
    elif _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)


@contextlib.contextmanager
def _unhooked() -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for unhook in list(_unhooks):
            stack.callback(unhook())
        yield


def _shield(module: ModuleType) -> None:
    # Older versions look the clocks up in these functions, and newer ones as they are imported.
    for name in ("patch", "patch_if_needed", "unpatch"):
        if type(function := vars(module).get(name)) is BuiltinFunctionType:
            setattr(module, name, functools.wraps(function)(_unhooked()(function)))


class _Loader(ExtensionFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        with _unhooked():
            super().exec_module(module)
        _shield(module)


class _Finder:
    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == _TIME_MACHINE else None
        if spec is None or not isinstance(spec.loader, ExtensionFileLoader):
            return None
        spec.loader = _Loader(name, spec.loader.path)
        return spec
