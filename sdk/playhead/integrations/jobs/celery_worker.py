"""Records each task of a Celery worker as a run, and replays it with no worker and no broker.

The run spans Celery's *tracer*, which calls the task and its handlers, sends its signals, and sends
the next tasks of a chain. `celery_client` keeps the result backend out of it.
"""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from types import ModuleType
from typing import Any

from playhead.boundary import inbound
from playhead.boundary.inbound import CannotHandOverError, InboundReplay
from playhead.boundary.patches import Patches
from playhead.boundary.scope import active_scope, inside
from playhead.integrations.jobs import broker
from playhead.integrations.jobs import job as jobs
from playhead.integrations.jobs.celery_client import CARRIER_HEADER
from playhead.integrations.servers.applications import entry_point_of

# These repeat the arguments or the headers, some in a form that redaction might not recognise.
_LEFT_OUT = ("args", "kwargs", "argsrepr", "kwargsrepr", "properties", "task")


class _Process:
    is_initialised = False
    """Whether `worker_process_init` has been sent here. A pool of threads does not send it."""


@dataclass(eq=False)
class _Worker:
    """Stands in for the worker in the signals that a replay sends."""

    app: Any
    hostname: str
    pool_cls: str = "solo"
    concurrency: int = 1


def install(patches: Patches, _: ModuleType) -> None:
    def hook(module_name: str, path: str, wrapper: Callable[..., Any]) -> None:
        def patch(module: ModuleType) -> None:
            owner, _, name = path.rpartition(".")
            patches.around(getattr(module, owner) if owner else module, name)(wrapper)

        patches.when_imported(module_name, patch)

    hook("celery.app.trace", "build_tracer", _build_tracer)
    hook("celery.worker.consumer.consumer", "Consumer.start", _start_consuming)
    hook("celery.signals", "worker_process_init.send", _initialise_process)
    hook("billiard.pool", "Worker._do_exit", _exit_process)


def _start_consuming(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    inbound.start_serving()
    return original(*args, **kwargs)


def _initialise_process(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Record the handlers as start-up, also in a process that is forked to replace another."""
    _Process.is_initialised = True
    if (scope := active_scope()) is None or scope.node is not None:
        return original(*args, **kwargs)
    with inside(scope.setup_scope()):
        return original(*args, **kwargs)


def _exit_process(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    inbound.stop_serving()  # It ends in `os._exit`.
    return original(*args, **kwargs)


def _build_tracer(original: Any, name: str, task: Any, /, *args: Any, **kwargs: Any) -> Any:
    tracer = original(name, task, *args, **kwargs)
    return tracer if kwargs.get("eager") else partial(_trace, tracer, task)


def _trace(
    tracer: Any, task: Any, task_id: str, args: Any, kwargs: Any, request: Any = None
) -> Any:
    # The task is to see the headers that it was sent, and to pass none of these on by a retry.
    request = dict(request or {})
    carrier = request.pop(CARRIER_HEADER, None)
    carrier = carrier if isinstance(carrier, Mapping) else {}
    queued = jobs.QueuedJob("celery", partial(entry_point_of, task.app), carrier)
    perform = partial(tracer, task_id, args, kwargs, request)
    if (root := inbound.begin(queued)) is None:
        return jobs.run_without_root(queued, perform)
    fields = broker.given(**{name: request[name] for name in request if name not in _LEFT_OUT})
    worker = {"module": task.__module__, "process_init": _Process.is_initialised}
    call = {"task": task.name, "args": args, "kwargs": kwargs}
    queued.set_input(root, task.name, call | {"request": fields | {"id": task_id}, **worker})
    return jobs.run(root, perform, _outcome)


def _outcome(traced: Any) -> tuple[object, BaseException | None]:
    """Return the result or the error. To retry, ignore or reject a task is no failure."""
    if traced.info is None:
        return traced.retval, None
    error, exceptions = traced.info.retval, sys.modules["celery.exceptions"]
    if isinstance(error, exceptions.TaskPredicate):
        return {"state": traced.info.state, **broker.given(reason=str(error) or None)}, None
    return None, error


def replay(app: Any, recorded: InboundReplay) -> None:
    """Start the application as a worker would, and run the recorded task."""
    from celery import Celery
    from celery.app.trace import build_tracer

    if not isinstance(app, Celery):
        raise CannotHandOverError(
            f"This run is a Celery task, and a {type(app).__name__} is no Celery application. "
            "Name one with --app MODULE:NAME."
        )
    root = recorded.nodes[0]
    worker = root.input_data
    hostname = str(worker["request"].get("hostname", "celery@replay"))
    _start_worker(app, hostname, has_own_process=worker.get("process_init") is True)
    if root.name not in app.tasks and root.trusted:  # It came with the worker's `--include`.
        importlib.import_module(worker["module"])
    if (task := app.tasks.get(root.name)) is None:
        raise CannotHandOverError(
            f"The application has no task {root.name}. Import its module where the application "
            "is defined, or list it in Celery's `imports` setting."
        )
    given = jobs.recorded_input(recorded)
    args, kwargs = given["args"], given["kwargs"]
    request = {**given["request"], "task": task.name, "args": args, "kwargs": kwargs}
    tracer = build_tracer(task.name, task, app.loader, hostname, app=app)
    try:
        perform = partial(tracer, request["id"], args, kwargs, request)
        _, error = _outcome(jobs.run(recorded.begin(), perform, _outcome))
    finally:
        recorded.run_end.wait()
    if error is not None:
        raise error


def _start_worker(app: Any, hostname: str, *, has_own_process: bool) -> None:
    from celery import signals
    from celery.app.trace import setup_worker_optimizations

    worker = _Worker(app, hostname)
    app.loader.init_worker()
    setup_worker_optimizations(app, hostname)
    signals.celeryd_init.send(sender=hostname, instance=worker, conf=app.conf, options={})
    signals.worker_init.send(sender=worker)
    signals.celeryd_after_setup.send(sender=hostname, instance=worker, conf=app.conf)
    if has_own_process:
        app.loader.init_worker_process()
        signals.worker_process_init.send(sender=hostname)
