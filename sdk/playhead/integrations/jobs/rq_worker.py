"""Records each job of an RQ worker as a run, and replays it with no worker and no Redis."""

from __future__ import annotations

import inspect
import os
import pickle
import sys
from collections.abc import Callable, Mapping
from functools import partial
from types import ModuleType
from typing import Any, NoReturn

from playhead.boundary import inbound
from playhead.boundary.inbound import CannotHandOverError, InboundReplay
from playhead.boundary.patches import Patches
from playhead.boundary.scope import CallScope, MutedScope, active_scope, inside
from playhead.envelope import values
from playhead.integrations.databases.redis import binary
from playhead.integrations.jobs import broker, rq_client
from playhead.integrations.jobs import job as jobs
from playhead.integrations.servers.applications import entry_point_in

# What a function can read of `get_current_job()`, besides its id and its arguments.
_FIELDS = (
    *("origin", "meta", "description", "timeout", "result_ttl", "failure_ttl", "ttl"),
    *("created_at", "enqueued_at", "started_at", "worker_name", "group_id", "_dependency_ids"),
    *("retries_left", "number_of_retries", "retry_intervals", "repeats_left", "repeat_intervals"),
)


def install(patches: Patches, rq: ModuleType) -> None:
    worker = rq.worker.BaseWorker
    patches.around(rq.job.Job, "perform")(_perform)
    patches.around(worker, "work")(_work)
    find_by_key = vars(worker)["find_by_key"].__func__
    patches.replace(worker, "find_by_key", classmethod(partial(_find_worker, find_by_key)))
    patches.around(worker, "__init__")(_outside_the_start_up)
    patches.around(worker, "perform_job")(_perform_job)
    patches.when_imported("rq.cli.workers", partial(_install_for_command, patches))


def _install_for_command(patches: Patches, module: ModuleType) -> None:
    patches.around(module, "is_suspended")(_outside_the_start_up)


def _outside_the_start_up(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Keep what a worker asks Redis before it works, such as who else is connected, unrecorded."""
    scope = active_scope()
    if scope is None or scope.node is None or isinstance(scope, CallScope):
        return original(*args, **kwargs)
    with inside(MutedScope(scope)):
        return original(*args, **kwargs)


def _find_worker(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    if "RQ_EXECUTION_ID" in os.environ:  # A SpawnWorker's work horse is about to fetch its job.
        inbound.start_serving()
    return original(*args, **kwargs)


def _work(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    inbound.start_serving()
    return original(*args, **kwargs)


def _perform_job(original: Any, worker: Any, /, *args: Any, **kwargs: Any) -> Any:
    try:
        return original(worker, *args, **kwargs)
    finally:
        if worker.is_horse:  # It now calls `os._exit`.
            inbound.stop_serving()


def _perform(original: Any, job: Any) -> Any:
    queued = jobs.QueuedJob("rq", partial(_entry_point, job), rq_client.carrier_of(job))
    # Inside a run, it is a synchronous queue's job, and ordinary code.
    if broker.run_scope() is not None or (root := inbound.begin(queued)) is None:
        return jobs.run_without_root(queued, partial(original, job))

    def perform() -> Any:
        # This unpickles the arguments, and what that imports belongs to the start-up.
        queued.set_input(root, job.func_name, _input(job))
        return original(job)

    return jobs.run(root, perform)


def _input(job: Any) -> dict[str, Any]:
    fields = {name.lstrip("_"): getattr(job, name, None) for name in _FIELDS}
    serializers = sys.modules["rq.serializers"]
    is_json = job.serializer is serializers.JSONSerializer
    options = getattr(job.connection.connection_pool, "connection_kwargs", {})
    call = {"args": list(job.args), "kwargs": job.kwargs, **broker.given(instance=job.instance)}
    if values.opaque_types(values.encode(call)) and job.serializer is serializers.PickleSerializer:
        call = {"pickled": binary.opened(job.data)}  # Such as a Django model.
    return {
        "function": job.func_name,
        **call,
        "job": {"id": job.id, **broker.given(**fields)},
        **broker.given(serializer=is_json and "json", protocol=options.get("protocol")),
    }


def _entry_point(job: Any) -> Mapping[str, str]:
    if (instance := job.instance) is not None:
        owner = instance if isinstance(instance, type) else type(instance)
        name = f"{owner.__qualname__}.{job.func_name}"
        return entry_point_in(sys.modules[owner.__module__], name)
    module_name = job.func_name
    while module_name := module_name.rpartition(".")[0]:
        if module_name in sys.modules:
            name = job.func_name.removeprefix(f"{module_name}.")
            return entry_point_in(sys.modules[module_name], name)
    return {}


def replay(function: Callable[..., Any], recorded: InboundReplay) -> None:
    """Call the function as a worker would. The recording has no say in what is called."""
    from rq.job import Job, JobStatus

    given = jobs.recorded_input(recorded)
    instance, args, kwargs = _arguments(given, is_trusted=recorded.nodes[0].trusted)
    fields = given["job"]
    is_unbound = instance is not None and not inspect.ismethod(function)

    class ReplayedJob(Job):
        func = staticmethod(partial(function, instance) if is_unbound else function)

    serializer = "json" if given.get("serializer") == "json" else None
    job = ReplayedJob(fields["id"], _client_without_server(given.get("protocol")), serializer)
    vars(job).update({name: fields[key] for name in _FIELDS if (key := name.lstrip("_")) in fields})
    job._func_name, job._instance = given["function"], instance
    job._args, job._kwargs, job._status = tuple(args), kwargs, JobStatus.STARTED
    try:
        jobs.run(recorded.begin(), job.perform)
    finally:
        recorded.run_end.wait()


def _arguments(given: dict[str, Any], *, is_trusted: bool) -> Any:
    """Return the instance, the positional and the keyword arguments of a recorded job."""
    if "pickled" not in given:
        return given.get("instance"), given["args"], given["kwargs"]
    if not is_trusted:
        raise CannotHandOverError(
            "The job's arguments are a pickle, which can run any code, and the recording is not "
            "trusted. docs/reference/security.md says how to trust its signer."
        )
    return pickle.loads(binary.closed(given["pickled"]))[1:]


def _client_without_server(protocol: Any) -> Any:
    """Return the job's `connection`. The worker's address is not recorded, and none is guessed."""
    import redis

    class NoConnection(redis.Connection):
        def _connect(self) -> NoReturn:
            raise OSError("a replayed job's own connection has no server")

    pool = redis.ConnectionPool(NoConnection, host="replay", protocol=protocol)
    return redis.Redis(connection_pool=pool)
