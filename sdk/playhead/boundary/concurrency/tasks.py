"""Hooks asyncio to give each new task a lane. A task inherits the scope with its context."""

from __future__ import annotations

import functools
import weakref
from collections.abc import KeysView, ValuesView
from types import CoroutineType, ModuleType
from typing import Any

from playhead.boundary import lanes
from playhead.boundary.patches import Patches
from playhead.boundary.scope import active_node

_COLLECTIONS = (list, tuple, dict, map, KeysView, ValuesView)
_indexes: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()


def install_for_asyncio(patches: Patches, asyncio: ModuleType) -> None:
    patches.instead(asyncio.BaseEventLoop, "create_task", _create_task)
    original = asyncio.as_completed

    # It starts coroutines in set order, which varies, so name each lane by its list position.
    @functools.wraps(original)
    def as_completed(fs: Any, **options: Any) -> Any:
        if patches.active and active_node() is not None and isinstance(fs, _COLLECTIONS):
            fs = list(fs)
            _indexes.update((c, i) for i, c in enumerate(fs) if type(c) is CoroutineType)
        return original(fs, **options)

    patches.rebind({id(original): as_completed}, lambda name: True)


def install_for_uvloop(patches: Patches, uvloop: ModuleType) -> None:
    patches.instead(uvloop.Loop, "create_task", _create_task)


def _create_task(loop: Any, coro: Any, *args: Any, original: Any, **kwargs: Any) -> Any:
    if (node := active_node()) is None:
        return original(loop, coro, *args, **kwargs)
    name = str(getattr(coro, "__qualname__", type(coro).__qualname__))
    name = name.rpartition("<locals>.")[2]
    if type(coro) is CoroutineType and coro in _indexes:
        name += f"@{_indexes.pop(coro)}"
    lane, before = node.spawn(name), lanes.thread.starting
    lanes.thread.starting = lane
    try:
        task = original(loop, coro, *args, **kwargs)
    finally:
        lanes.thread.starting = before
    lanes.assign(task, lane)
    node.task_started(lane, task)
    return task
