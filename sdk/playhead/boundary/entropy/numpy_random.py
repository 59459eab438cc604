"""Hooks NumPy's generators, recording the generator's state before each draw, not the values.

One state for each node is not enough, since a stubbed tool or another task may draw in between. A
replay draws from a temporary generator in the recorded state, and never seeds the program's.
"""

from __future__ import annotations

import functools
import os
import threading
from collections.abc import Callable
from types import MethodType, ModuleType
from typing import Any

from playhead.boundary.entropy import bulk, numpy_states, references, type_dict
from playhead.boundary.entropy.builtin_hooks import StandIn, shutdown_safe
from playhead.boundary.entropy.readers import reader, switch_on
from playhead.boundary.patches import Patches

_NOT_DRAWS = frozenset({"seed", "get_state", "set_state", "spawn"})
_LOCKS = 61

_BYTES_PER_DRAW = 400
"""What each draw counts towards `bulk.MAX_BYTES`: the memory of a small generator state."""

_locks: dict[tuple[int, int], threading.RLock] = {}


def install(patches: Patches, module: ModuleType) -> None:
    switch_on(patches, "numpy")
    for owner in (module.Generator, module.RandomState):
        for name, hook in _hooks(owner).items():
            type_dict.replace(patches, owner, name, hook)

    def hooked(method: Any) -> Any:
        generator = method.__self__
        for owner in (module.Generator, module.RandomState):
            if issubclass(type(generator), owner):
                hook = _hooks(owner).get(method.__name__)
                if hook is not None and method == hook.__wrapped__.__get__(generator, owner):
                    return MethodType(hook, generator)
        return method

    references.substitute(patches, module, _wrappers(module), hooked)


@functools.cache
def _wrappers(module: ModuleType) -> list[StandIn]:
    shared = module.mtrand._rand
    hooks = [hook for name, hook in _hooks(module.RandomState).items() if name in vars(module)]
    return [references.bound_stand_in(module, hook, shared) for hook in hooks]


@functools.cache
def _hooks(owner: type) -> dict[str, Any]:
    return {
        name: shutdown_safe(_hook(owner, method))
        for name, method in vars(owner).items()
        if callable(method) and not name.startswith("_") and name not in _NOT_DRAWS
    }


def _hook(owner: type, original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def hook(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        found = reader("numpy")
        if found is None or not isinstance(self, owner):
            return original(self, *args, **kwargs)
        if not (found[0].offline or bulk.charge(*found, _BYTES_PER_DRAW)):
            return original(self, *args, **kwargs)
        # No other thread may draw between the reading of the state and this draw.
        with _lock(self):
            return original(numpy_states.generator_for_draw(found, owner, self), *args, **kwargs)

    return hook


def _lock(generator: object) -> threading.RLock:
    # Keyed by process id, since a child may be forked while another thread holds the lock.
    key = os.getpid(), id(generator) % _LOCKS
    return _locks.get(key) or _locks.setdefault(key, threading.RLock())
