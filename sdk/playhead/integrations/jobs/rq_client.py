"""Hooks RQ's queues, so that enqueueing a job is one node.

All else that RQ does in a run, such as fetching a job or its result, is recorded as Redis commands.
So is enqueueing on the program's own pipeline, since nothing is sent until that is executed.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from types import ModuleType
from typing import Any

from playhead.boundary import propagation
from playhead.boundary.database import Query
from playhead.boundary.patches import Patches
from playhead.envelope.statements import ENQUEUE
from playhead.integrations.databases.redis.stored import CARRIER_FIELD
from playhead.integrations.jobs import broker

_CARRIER = "_playhead_carrier"
_sending: ContextVar[Mapping[str, str] | None] = ContextVar("playhead.rq", default=None)
_OPTIONS = (
    *("meta", "timeout", "result_ttl", "failure_ttl", "ttl", "retries_left", "retry_intervals"),
    *("repeats_left", "repeat_intervals", "group_id", "rate_limit_key", "_dependency_ids"),
    *("_success_callback_name", "_failure_callback_name", "_stopped_callback_name"),
)


def install(patches: Patches, rq: ModuleType) -> None:
    patches.around(rq.Queue, "enqueue_job")(_enqueue_job)
    patches.around(rq.Queue, "schedule_job")(_schedule_job)
    patches.around(rq.Queue, "enqueue_many")(_enqueue_many)
    for name in ("enqueue_job", "schedule_job", "enqueue_many"):
        patches.around(rq.Queue, name)(_with_carrier)
    patches.around(rq.Queue, "get_redis_server_version")(_server_version)
    patches.around(rq.job.Job, "to_dict")(_to_dict)
    patches.around(rq.job.Job, "restore")(_restore)


def carrier_of(job: Any) -> Mapping[str, str]:
    """Return the link and tags that a fetched job came with."""
    text = vars(job).get(_CARRIER, b"")
    lines = (text.decode(errors="replace") if isinstance(text, bytes) else text).splitlines()
    pairs = (line.partition(": ") for line in lines)
    return {name: value for name, _, value in pairs if name in propagation.HEADERS}


def _with_carrier(original: Any, queue: Any, /, *args: Any, **kwargs: Any) -> Any:
    token = _sending.set((queue.is_async and (_sending.get() or broker.carrier())) or None)
    try:
        return original(queue, *args, **kwargs)
    finally:
        _sending.reset(token)


def _to_dict(original: Any, job: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Add the carrier to a new job's hash. In `meta` the program would see it, and overwrite it."""
    fields = original(job, *args, **kwargs)
    if carrier := _sending.get():
        fields[CARRIER_FIELD] = "\n".join(f"{name}: {carrier[name]}" for name in carrier)
    return fields


def _restore(original: Any, job: Any, fields: Any, /, *args: Any, **kwargs: Any) -> Any:
    vars(job)[_CARRIER] = fields.get(CARRIER_FIELD.encode()) or fields.get(CARRIER_FIELD) or b""
    return original(job, fields, *args, **kwargs)


def _is_one_node(queue: Any, pipeline: Any) -> bool:
    return pipeline is None and queue.is_async and broker.run_scope() is not None


def _enqueue_job(
    original: Any, queue: Any, job: Any, pipeline: Any = None, *a: Any, **kw: Any
) -> Any:
    if not _is_one_node(queue, pipeline):
        return original(queue, job, pipeline, *a, **kw)
    options = dict(zip(("at_front", "unique"), a, strict=False), **kw)
    return _send_one(queue, job, options, lambda: original(queue, job, pipeline, *a, **kw))


def _schedule_job(
    original: Any, queue: Any, job: Any, datetime: Any, pipeline: Any = None, *a: Any, **kw: Any
) -> Any:
    if not _is_one_node(queue, pipeline):
        return original(queue, job, datetime, pipeline, *a, **kw)
    options = dict(zip(("unique",), a, strict=False), at=datetime, **kw)
    send = lambda: original(queue, job, datetime, pipeline, *a, **kw)  # noqa: E731
    return _send_one(queue, job, options, send)


def _send_one(queue: Any, job: Any, options: dict[str, Any], send: Callable[[], Any]) -> Any:
    query = _query(job.func_name, _parameters(queue, job) | broker.given(**options))
    return broker.request(query, send, _receipt, lambda reply: _as_sent(queue, job, reply))


def _enqueue_many(
    original: Any, queue: Any, job_datas: Any, pipeline: Any = None, group_id: Any = None
) -> Any:
    if not _is_one_node(queue, pipeline):
        return original(queue, job_datas, pipeline, group_id)
    batch = list(job_datas)
    # With dependencies the jobs come back in another order, which only RQ knows.
    if not batch or any(each.depends_on for each in batch):
        return original(queue, batch, pipeline, group_id)
    jobs = [_draft(queue, each, group_id) for each in batch]
    parameters = [
        _parameters(queue, job) | broker.given(at_front=each.at_front)
        for job, each in zip(jobs, batch, strict=True)
    ]
    return broker.request(
        _query(jobs[0].func_name, parameters),
        lambda: original(queue, batch, pipeline, group_id),
        lambda sent: list(map(_receipt, sent)),
        lambda replies: [_as_sent(queue, *pair) for pair in zip(jobs, replies, strict=False)],
    )


def _draft(queue: Any, data: Any, group_id: Any) -> Any:
    """Return the job that `enqueue_many` makes of one of its items."""
    options = {name: value for name, value in data._asdict().items() if name != "at_front"}
    return queue.create_job(**options, group_id=group_id)


def _parameters(queue: Any, job: Any) -> dict[str, Any]:
    call = {"function": job.func_name, "args": list(job.args), "kwargs": job.kwargs}
    options = {name.lstrip("_"): getattr(job, name, None) for name in _OPTIONS}
    return call | broker.given(instance=job.instance, queue=queue.name, job_id=job._id, **options)


def _query(function: str, parameters: Any) -> Query:
    redis = sys.modules["redis.exceptions"]
    failure = broker.failure_of(redis.TimeoutError, redis.ConnectionError)
    return Query("rq", f"{ENQUEUE} {function}", broker.snapshot(parameters), failure)


def _receipt(job: Any) -> dict[str, Any]:
    status = job.get_status(refresh=False)
    times = {"created_at": job.created_at, "enqueued_at": job.enqueued_at}
    return {"id": job.id, "status": getattr(status, "value", status), **times}


def _as_sent(queue: Any, job: Any, receipt: Any) -> Any:
    """Leave a job as enqueueing it did."""
    receipt = receipt if isinstance(receipt, dict) else {"id": receipt}
    job._id, job.origin = receipt.get("id") or job.id, queue.name
    job._status = sys.modules["rq.job"].JobStatus(receipt.get("status") or "queued")
    job.created_at = receipt.get("created_at") or job.created_at
    job.enqueued_at = receipt.get("enqueued_at")
    _ = job.data  # The first use serialises the arguments as they are.
    return job


def _server_version(original: Any, queue: Any) -> Any:
    """Record the answer each time, since only the first call in a process asks the server."""
    if broker.run_scope() is None:
        return original(queue)
    return broker.request(Query("rq", "VERSION", list), lambda: original(queue), list, tuple)
