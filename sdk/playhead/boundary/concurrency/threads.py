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
    ThreadJob,
    Unwind,
    current,
    inside,
    local_scope,
)
from playhead.boundary.system.crash_reports import is_caused_by_divergence

_APPLICATION = callers.CodeOrigin.APPLICATION


class _Carried:
    """Wraps a function to run in another thread, in the scope that submitted it."""

    _lane: Lane | None = None
    _job: ThreadJob | None = None
    future: Any = None
    _held_lock: Any = None

    def __init__(
        self,
        scope: Scope,
        function: Callable[..., Any],
        named_after: Any,
        args: tuple[Any, ...] = (),
        lane: Lane | None = None,
        *,
        is_awaited: bool = False,
    ) -> None:
        """`is_awaited` says that the submitter waits for the job, so it is no background work."""
        self._scope, self._function = scope, function
        if (node := scope.node) is not None:
            name, is_own, needs_site = _identify(named_after, args)
            self._lane = lane or node.spawn(name, needs_site=needs_site)
            self._job = node.job(self._lane, application=is_own, is_awaited=is_awaited)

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

    def once(self, /, *args: Any, **kwargs: Any) -> Any:
        try:
            return self.__call__(*args, **kwargs)
        finally:
            if self._job is not None:
                self._job.done()

    def done(self, *_: Any) -> None:
        self.future = None
        if self._held_lock is not None:
            self._held_lock.release()
        if self._job is not None:
            self._job.done()


def as_job(scope: Scope, function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a function that a library awaits in its own worker thread, to run in `scope`."""
    return _Carried(scope, function, function, is_awaited=True).once


def _scope_to_carry() -> Scope | None:
    scope = current.get() or local_scope()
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
        job = _Carried(scope, function, function, args)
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
        if patches.active and (scope := _scope_to_carry()) is not None:
            func = _Carried(scope, func, func, args, is_awaited=True).once
        return original(cls, func, args, *rest, **kwargs)

    patches.replace(module.AsyncIOBackend, "run_sync_in_worker_thread", classmethod(run_sync))
    # Its workers' queues are no part of any run, and a web framework uses them in every request.
    if (queue := vars(module).get("Queue")) is not None:
        methods = {x: inspect.unwrap(getattr(queue, x)) for x in ("put", "get", "_put", "_get")}
        patches.replace(module, "Queue", type("Queue", (queue,), methods))


def install_for_pools(patches: Patches, module: ModuleType) -> None:
    @patches.around(module.ThreadPool, "apply_async")
    def apply_async(original: Any, self: Any, func: Any, *args: Any, **kwargs: Any) -> Any:
        if (scope := _scope_to_carry()) is not None:
            func = functools.partial(_in_pool, _Carried(scope, func, func))
        return original(self, func, *args, **kwargs)

    def each(original: Any, self: Any, func: Any, iterable: Any, *args: Any, **kwargs: Any) -> Any:
        if (scope := _scope_to_carry()) is None:
            return original(self, func, iterable, *args, **kwargs)
        spread = module.starmapstar in args[:1]
        base = scope.node.spawn(_identify(func, ())[0]) if scope.node else Lane()

        def job(place: int, item: Any) -> Any:
            lane = Lane(f"{base.path}/{place}", base.node_id, base.parent, base.site)
            return _in_pool(_Carried(scope, func, func, (), lane), *(item if spread else [item]))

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


def _identify(function: Any, args: tuple[Any, ...]) -> tuple[str, bool, bool]:
    """Describe the function that a job really calls, looking through `partial` and `Context.run`.

    Return its name, whether it is the application's, and whether it may make calls with none of the
    application's code on the stack.
    """
    while type(function) not in (FunctionType, MethodType):
        if isinstance(function, functools.partial):
            function, args = function.func, function.args + args
        elif type(function) is BuiltinMethodType and type(function.__self__) is Context and args:
            function, args = args[0], args[1:]
        else:
            function = function if inspect.isroutine(function) else type(function)
            break
    # Drop the enclosing functions, which change when the code is moved or run from a test.
    name = str(getattr(function, "__qualname__", "")).rpartition("<locals>.")[2]
    function = function.__func__ if type(function) is MethodType else function
    if not isinstance(function, FunctionType):
        return name, False, True
    inner = inspect.unwrap(function) if hasattr(function, "__wrapped__") else function
    code = getattr(inner, "__code__", function.__code__)
    is_own = callers.origin(module := str(function.__module__), code.co_filename) is _APPLICATION
    return name, is_own, not (is_own or module.startswith(("fastapi.", "starlette.")))
