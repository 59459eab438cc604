"""Hooks `multiprocessing` and `fork`, so that a child process knows which run started it.

A forked child inherits the scope and notices its new process id. A spawned child, or the worker of
a pool that is older than the run, is sent a `ChildContext`.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from playhead.boundary.patches import Patches
from playhead.boundary.scope import ChildContext, ProcessState, active_scope, current, inside


@dataclass(frozen=True)
class _InChild:
    child_context: ChildContext
    function: Callable[..., Any]

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        with inside(self.child_context.scope()):
            return self.function(*args, **kwargs)


@dataclass(frozen=True)
class _ScopeOnUnpickle:
    """Stored on a `multiprocessing.Process`. Unpickling it in the child sets the child's scope."""

    child_context: ChildContext

    def __reduce__(self) -> tuple[Any, ...]:
        return _set_child_scope, (self.child_context,)


def _set_child_scope(child_context: ChildContext) -> None:
    ProcessState.scope = scope = child_context.scope()
    current.set(scope if scope.private else None)  # So `off()` outlasts the child's `init()`.


def _child_context() -> ChildContext | None:
    scope = active_scope()
    return None if scope is None else scope.child_context()


def _in_child(function: Any) -> Any:
    child_context = _child_context()
    return function if child_context is None else _InChild(child_context, function)


def install_for_forks(patches: Patches, os: ModuleType) -> None:
    """Report each fork to the current node, so that its run is marked as having children."""

    def before() -> None:
        if patches.active and (scope := active_scope()) and (node := scope.node) is not None:
            node.forks()

    os.register_at_fork(before=before)


def install_for_processes(patches: Patches, module: ModuleType) -> None:
    @patches.around(module.BaseProcess, "start")
    def start(original: Any, self: Any) -> Any:
        if (child_context := _child_context()) is None:
            return original(self)
        vars(self)["_playhead"] = _ScopeOnUnpickle(child_context)
        try:
            return original(self)
        finally:
            vars(self).pop("_playhead", None)


def install_for_executors(patches: Patches, module: ModuleType) -> None:
    @patches.around(module.ProcessPoolExecutor, "submit")
    def submit(original: Any, self: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        return original(self, _in_child(function), *args, **kwargs)


def install_for_pools(patches: Patches, module: ModuleType) -> None:
    def submit(original: Any, self: Any, func: Any, *args: Any, **kwargs: Any) -> Any:
        job = func if isinstance(self, module.ThreadPool) else _in_child(func)
        return original(self, job, *args, **kwargs)

    for name in ("apply_async", "_map_async", "imap", "imap_unordered"):
        patches.around(module.Pool, name)(submit)
