"""Hooks threads and thread pools, so that a job runs in its submitter's scope, in a new lane.

Only Playhead's own context variable is passed on: copying the whole context would change what the
program sees.
"""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable
from contextvars import Context
from types import BuiltinMethodType, FunctionType, MethodType, ModuleType
from typing import Any

from playhead.boundary import callers, lanes
from playhead.boundary.lanes import Lane
from playhead.boundary.patches import Patches
from playhead.boundary.scope import (
    NULL_SCOPE,
    ProcessState,
    Scope,
    Unwind,
    current,
    inside,
    local_scope,
)
from playhead.boundary.system.crash_reports import is_caused_by_divergence


class _Carried:
    """Wraps a function to run in another thread, in the scope that submitted it."""

    def __init__(
        self, scope: Scope, function: Callable[..., Any], named_after: Any, lane: Lane | None = None
    ) -> None:
        self._scope, self._function = scope, function
        self._lane = self._job = None
        self.future: Any = None
        self._held_lock: Any = None
        if (node := scope.node) is not None:
            self._lane = lane or node.spawn(_name(named_after))
            self._job = node.job(self._lane, application=_is_application(named_after))

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        job, before = self._job, lanes.thread.lane
        lanes.thread.lane = self._lane
        try:
            if job is not None:
                job.enter()
            token = current.set(self._scope)
            try:
                return self._function(*args, **kwargs)
            finally:
                current.reset(token)
        finally:
            if job is not None:
                job.leave()
                # Hold the future's lock until `done`, so that no thread sees it unfinished after
                # the job's end has been recorded.
                if (future := self.future) is not None:
                    self._held_lock, self.future = future._condition, None
                    self._held_lock.acquire()
                job.exit()
            lanes.thread.lane = before

    def done(self, *_: Any) -> None:
        self.future = None
        if self._held_lock is not None:
            self._held_lock.release()
        if self._job is not None:
            self._job.done()


def as_job(scope: Scope, function: Callable[..., Any], args: Any = ()) -> Callable[..., Any]:
    """Wrap a function that a library's own worker thread will call once, to run in `scope`."""
    carried = _Carried(scope, function, _target(function, args))

    def job(*args: Any, **kwargs: Any) -> Any:
        try:
            return carried(*args, **kwargs)
        finally:
            carried.done()

    return job


def _scope_to_carry() -> Scope | None:
    scope = local_scope()
    if scope is None and ProcessState.scope is not None and ProcessState.scope.node is not None:
        return ProcessState.scope
    return None if scope is NULL_SCOPE else scope


def install_for_threads(patches: Patches, threading: ModuleType) -> None:
    @patches.around(threading.Thread, "start")
    def start(original: Any, self: Any) -> Any:
        scope = _scope_to_carry()
        if scope is None or _is_pool_worker(sys._getframe(2)):
            return original(self)
        own = vars(self).get("run")
        target = getattr(self, "_target", None) or getattr(self, "function", self.run)
        job = _Carried(scope, self.run, target)

        def restore() -> None:
            vars(self).pop("run", None) if own is None else vars(self).update(run=own)

        def run() -> None:
            restore()
            try:
                job()
            except BaseException as error:
                with inside(scope):
                    if not is_caused_by_divergence(error):  # Otherwise the replay reports it.
                        raise
            finally:
                job.done()

        vars(self)["run"] = run
        try:
            with inside(NULL_SCOPE):
                return original(self)
        except BaseException:
            restore()
            raise


def install_for_executors(patches: Patches, module: ModuleType) -> None:
    @patches.around(module.ThreadPoolExecutor, "submit")
    def submit(original: Any, self: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        if (scope := _scope_to_carry()) is None or _has_other_interpreters(self):
            return original(self, function, *args, **kwargs)
        job = _Carried(scope, function, _target(function, args))
        # A worker that starts now outlives the run, and must not belong to it.
        with inside(NULL_SCOPE):
            future = original(self, job, *args, **kwargs)
        future.add_done_callback(job.done)
        job.future = None if future.done() else future
        return future


def install_for_anyio(patches: Patches, module: ModuleType) -> None:
    original = module.AsyncIOBackend.run_sync_in_worker_thread.__func__

    @functools.wraps(original)
    def run_sync(cls: Any, func: Any, args: Any, *rest: Any, **kwargs: Any) -> Any:
        if not patches.active or (scope := _scope_to_carry()) is None:
            return original(cls, func, args, *rest, **kwargs)
        return original(cls, as_job(scope, func, args), args, *rest, **kwargs)

    patches.replace(module.AsyncIOBackend, "run_sync_in_worker_thread", classmethod(run_sync))
    # Its workers' queues are no part of any run, and a web framework uses them in every request.
    if (queue := vars(module).get("Queue")) is not None:
        methods = {x: inspect.unwrap(getattr(queue, x)) for x in ("put", "get", "_put", "_get")}
        patches.replace(module, "Queue", type("Queue", (queue,), methods))


def install_for_pools(patches: Patches, module: ModuleType) -> None:
    @patches.around(module.ThreadPool, "apply_async")
    def apply_async(original: Any, self: Any, func: Any, *args: Any, **kwargs: Any) -> Any:
        if (scope := _scope_to_carry()) is not None:
            func = functools.partial(_in_pool, _Carried(scope, func, _target(func, ())))
        return original(self, func, *args, **kwargs)

    def each(original: Any, self: Any, func: Any, iterable: Any, *args: Any, **kwargs: Any) -> Any:
        if (scope := _scope_to_carry()) is None:
            return original(self, func, iterable, *args, **kwargs)
        target, spread = _target(func, ()), module.starmapstar in args[:1]
        base = scope.node.spawn(_name(target)) if scope.node else Lane()

        def job(place: int, item: Any) -> Any:
            lane = Lane(f"{base.path}/{place}", base.node_id, base.parent, base.site)
            return _in_pool(_Carried(scope, func, target, lane), *(item if spread else [item]))

        function = job if spread else lambda pair: job(*pair)
        return original(self, function, enumerate(iterable), *args, **kwargs)

    for name in ("_map_async", "imap", "imap_unordered"):
        patches.around(module.ThreadPool, name)(each)


def _in_pool(job: _Carried, /, *args: Any, **kwargs: Any) -> Any:
    try:
        return job(*args, **kwargs)
    except Unwind as unwind:
        # Pool workers catch only `Exception`, so the pool would wait for this job for ever.
        raise RuntimeError("the replay has diverged") from unwind
    finally:
        job.done()


def _is_pool_worker(starter: Any) -> bool:
    """Return whether a pool is starting a worker, which outlives the run and so gets no scope."""
    module = str(starter.f_globals.get("__name__"))
    return module.startswith(("anyio.", "concurrent.futures.", "multiprocessing."))


def _has_other_interpreters(executor: object) -> bool:
    """Return whether this is an `InterpreterPoolExecutor`, whose jobs cannot be sent a scope."""
    module = sys.modules.get("concurrent.futures.interpreter")
    return isinstance(executor, getattr(module, "InterpreterPoolExecutor", ()))


def _target(function: Any, args: tuple[Any, ...]) -> Any:
    """Return the function that a job really calls, looking through `partial` and `Context.run`."""
    while True:
        if isinstance(function, functools.partial):
            function, args = function.func, (*function.args, *args)
        elif type(function) is BuiltinMethodType and type(function.__self__) is Context and args:
            function, args = args[0], args[1:]
        else:
            return function


def _name(function: Any) -> str:
    if type(function) not in (FunctionType, MethodType) and not inspect.isroutine(function):
        function = type(function)
    # Drop the enclosing functions, which change when the code is moved or run from a test.
    return str(getattr(function, "__qualname__", "")).rpartition("<locals>.")[2]


def _is_application(function: Any) -> bool:
    function = function.__func__ if isinstance(function, MethodType) else function
    if not isinstance(function, FunctionType):
        return False
    inner = inspect.unwrap(function) if hasattr(function, "__wrapped__") else function
    code = getattr(inner, "__code__", function.__code__)
    origin = callers.origin(str(function.__module__), code.co_filename)
    return origin is callers.CodeOrigin.APPLICATION
