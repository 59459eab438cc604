"""NumPy's generators. What is kept is the state before each draw, however large the draw is.

Once for each node would not do, since a stubbed tool or another task may draw in between. A
replay draws from a scratch generator in that state, and so never seeds the program's own.
"""

from __future__ import annotations

import functools
import os
import threading
from collections.abc import Callable
from types import MethodType, ModuleType
from typing import Any

from playhead.boundary.entropy import bulk, numpy_states, references, type_dict
from playhead.boundary.entropy.builtin_hooks import StandIn
from playhead.boundary.entropy.readers import Reader, reader, switch_on
from playhead.boundary.entropy.shutdown import lasting
from playhead.boundary.patches import Patches

_NOT_DRAWS = frozenset({"seed", "get_state", "set_state", "spawn"})
_LOCKS = 61

_BYTES_A_DRAW = 400
"""What a small state costs in memory. It also ends the work that a hot loop would cause."""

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

    references.substitute(patches, module, _stand_ins(module), hooked)


@functools.cache
def _stand_ins(module: ModuleType) -> list[StandIn]:
    shared = module.mtrand._rand
    return [
        StandIn(
            references.as_held(module, hook.__wrapped__.__get__(shared, type(shared))),
            MethodType(hook, shared),
        )
        for name, hook in _hooks(module.RandomState).items()
        if name in vars(module)
    ]


@functools.cache
def _hooks(owner: type) -> dict[str, Any]:
    return {
        name: lasting(_hook(owner, method))
        for name, method in vars(owner).items()
        if callable(method) and not name.startswith("_") and name not in _NOT_DRAWS
    }


def _hook(owner: type, original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def hook(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        found = reader("numpy")
        if found is None or not isinstance(self, owner) or not _worth_reading(found):
            return original(self, *args, **kwargs)
        # No other thread may draw between the reading of the state and this draw.
        with _lock(self):
            return original(numpy_states.to_draw_from(found, owner, self), *args, **kwargs)

    return hook


def _worth_reading(found: Reader) -> bool:
    return found[0].offline or bulk.affords(*found, _BYTES_A_DRAW)


def _lock(generator: object) -> threading.RLock:
    # By process id: a child may be forked while another thread holds its parent's.
    key = os.getpid(), id(generator) % _LOCKS
    return _locks.get(key) or _locks.setdefault(key, threading.RLock())
