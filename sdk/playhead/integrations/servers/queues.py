"""Hooks queues, to notice a worker that one request started and that serves later ones too.

A request's run waits for the tasks and threads that it started. It does not wait for one that waits
for a queue, and once another run has put something into that queue, the worker leaves the run.
Otherwise one user's run would hold the work that it does for others.
"""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Awaitable, Iterator
from types import FrameType, ModuleType
from typing import Any
from weakref import WeakKeyDictionary

from playhead.boundary import callers
from playhead.boundary.lanes import Lane, current_lane
from playhead.boundary.patches import Patches
from playhead.boundary.scope import active_node
from playhead.recorder.background import Background
from playhead.recorder.open_node import OpenNode

_readers: WeakKeyDictionary[Any, str | None] = WeakKeyDictionary()
"""For each queue that a run's background work reads, that run's id. None once it is shared."""


def install_for_threads(patches: Patches, module: ModuleType) -> None:
    patches.instead(module.Queue, "put", _put)

    @patches.around(module.Queue, "get")
    def get(original: Any, queue: Any, *args: Any, **kwargs: Any) -> Any:
        if (worker := _worker(sys._getframe(2))) is None:
            return original(queue, *args, **kwargs)
        with _waiting(queue, *worker):
            return original(queue, *args, **kwargs)


def install_for_asyncio(patches: Patches, module: ModuleType) -> None:
    patches.instead(module.Queue, "put_nowait", _put)

    async def wait(queue: Any, worker: Any, item: Awaitable[Any]) -> Any:
        with _waiting(queue, *worker):
            return await item

    @patches.around(module.Queue, "get")
    def get(original: Any, queue: Any) -> Any:
        worker = _worker(sys._getframe(2))
        return original(queue) if worker is None else wait(queue, worker, original(queue))


def _put(queue: Any, *args: Any, original: Any, **kwargs: Any) -> Any:
    if _readers and (node := active_node()) and _readers.get(queue) not in (None, node.run_id):
        _readers[queue] = None
    return original(queue, *args, **kwargs)


def _worker(caller: FrameType) -> tuple[str, Background, Lane] | None:
    """Return the run and lane of the caller, if it is the application's background work."""
    node = active_node()
    background = node.run.background if isinstance(node, OpenNode) and not node.parent else None
    if not (
        node and background and background.lanes and (lane := current_lane()) in background.lanes
    ):
        return None
    while callers.origin_of(caller) is callers.CodeOrigin.PLAYHEAD and caller.f_back:
        caller = caller.f_back
    is_own = callers.origin_of(caller) is callers.CodeOrigin.APPLICATION
    return (node.run_id, background, lane) if is_own else None


@contextlib.contextmanager
def _waiting(queue: Any, run_id: str, background: Background, lane: Lane) -> Iterator[None]:
    _readers.setdefault(queue, run_id)
    background.discard(lane)
    try:
        yield
    finally:
        is_shared = _readers.get(queue) != run_id
        (background.departed if is_shared else background.lanes).add(lane)
