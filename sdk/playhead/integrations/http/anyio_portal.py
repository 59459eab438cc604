"""Hooks anyio's blocking portal, through which Starlette's `TestClient` runs an application.

A portal runs functions on an event loop in its own thread, which may be older than the run.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from types import ModuleType
from typing import Any

from playhead.boundary import lanes
from playhead.boundary.patches import Patches
from playhead.boundary.scope import Scope, Unwind, active_scope, inside, is_unwinding


class _UnwindCaller(Unwind, Exception):
    """Stops a portal's caller when a replay fails. A plain `Unwind` would kill the portal too."""


def install(patches: Patches, module: ModuleType) -> None:
    def start(original: Any, portal: Any, func: Any, *args: Any, **kwargs: Any) -> Any:
        scope = active_scope()
        # Format 1 names these tasks as the loop does, and has their clock values under that name.
        if scope is not None and (scope.node or scope.offline) and scope.format >= 2:
            func = _in_caller_scope(scope, func)
        return original(portal, func, *args, **kwargs)

    for name in ("start_task_soon", "start_task"):
        patches.around(module.BlockingPortal, name)(start)


def _in_caller_scope(scope: Scope, function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap `function` to run in `scope`, and in a new lane spawned by the calling thread."""
    # The loop would name the lane by counting the portal's calls, and that count depends on timing.
    name = getattr(function, "__qualname__", type(function).__qualname__)
    lane = scope.node.spawn(name.rpartition("<locals>.")[2]) if scope.node else None

    async def run(*args: Any, **kwargs: Any) -> Any:
        if lane is not None and (task := lanes.running_task()) is not None:
            lanes.assign(task, lane)
        try:
            with inside(scope):
                result = function(*args, **kwargs)
                return await result if inspect.isawaitable(result) else result
        except BaseException as error:
            if is_unwinding(error):
                raise _UnwindCaller("the replay has diverged") from None
            raise

    return run
