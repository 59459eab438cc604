"""Hooks Celery, so that each task that is sent and each result that is read is one node.

A task that runs eagerly sends nothing, and is ordinary code.
"""

from __future__ import annotations

import inspect
import sys
from collections import UserList
from collections.abc import Callable
from functools import cache, partial
from types import ModuleType
from typing import Any

from playhead.boundary.database import Query
from playhead.boundary.patches import Patches
from playhead.boundary.scope import inside
from playhead.boundary.system.connections import report_connection
from playhead.envelope.statements import ENQUEUE
from playhead.integrations.jobs import broker

CARRIER_HEADER = "playhead"

_OPTIONS = (
    *("task_id", "countdown", "eta", "expires", "queue", "exchange", "routing_key", "priority"),
    *("time_limit", "soft_time_limit", "headers", "link", "link_error", "chain", "chord"),
)
_BOOKKEEPING = {
    "celery.backends.asynchronous:AsyncBackendMixin": "add_pending_result remove_pending_result",
    "celery.backends.base:Backend": "store_result",
    "celery.backends.base:BaseKeyValueStoreBackend": "on_chord_part_return",
    "celery.backends.redis:RedisBackend": "on_chord_part_return",
    "celery.backends.rpc:RPCBackend": "store_result",
}


def install(patches: Patches, _: ModuleType) -> None:
    def hook(path: str, names: str, wrapper: Callable[..., Any]) -> None:
        module_name, _, class_name = path.partition(":")

        def patch(module: ModuleType) -> None:
            for name in names.split():
                patches.around(getattr(module, class_name), name)(wrapper)

        patches.when_imported(module_name, patch)

    hook("celery.app.base:Celery", "send_task", _send_task)
    hook("celery.app.task:Task", "update_state", _update_state)
    hook("celery.app.control:Control", "revoke", _revoke)
    hook("celery.result:AsyncResult", "_get_task_meta", _status)
    hook("celery.result:AsyncResult", "get wait", _result)
    hook("celery.result:ResultSet", "join join_native", _results)
    hook("celery.result:ResultSet", "iter_native", _iter_native)
    for path, names in _BOOKKEEPING.items():
        hook(path, names, _bookkeeping)


@cache
def _signature(function: Callable[..., Any]) -> inspect.Signature:
    return inspect.signature(function)


def _by_name(function: Any, args: Any, kwargs: Any) -> dict[str, Any] | None:
    """Return a method's arguments by name, or None if it gets no node or they do not fit."""
    if broker.run_scope() is None:
        return None
    signature = _signature(function)
    try:
        given = dict(signature.bind(*args, **kwargs).arguments)
    except TypeError:
        return None
    for name, parameter in signature.parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            given |= given.pop(name, {})
    return given


def _query(statement: str, parameters: Any) -> Query:
    error = sys.modules["kombu.exceptions"].OperationalError
    timeout = sys.modules["celery.exceptions"].TimeoutError if statement == "RESULT" else error
    failure = broker.failure_of(timeout, error)
    return Query("celery", statement, broker.snapshot(parameters), failure)


def _send_task(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    def send() -> Any:
        if not (carrier := broker.carrier()):
            return original(*args, **kwargs)
        headers = {**(kwargs.get("headers") or {}), CARRIER_HEADER: dict(carrier)}
        return original(*args, **kwargs | {"headers": headers})

    if (call := _by_name(original, args, kwargs)) is None:
        return send()
    task = {"task": call["name"], "args": list(call.get("args") or ())}
    task["kwargs"] = call.get("kwargs") or {}
    options = {name: call.get(name) for name in _OPTIONS}
    for name in ("queue", "exchange"):
        options[name] = getattr(options[name], "name", options[name])
    query = _query(f"{ENQUEUE} {call['name']}", _plain(task | broker.given(**options)))
    receipt = lambda result: {"id": result.id, "ignored": bool(result.ignored)}  # noqa: E731
    return broker.request(query, send, receipt, partial(_as_sent, call))


def _plain(value: Any) -> Any:
    """Reduce each signature in a value to its call. Its options name a thread's reply queue."""
    if type(value).__module__ == "celery.canvas" or (
        type(value) is dict and "subtask_type" in value
    ):
        value = {name: value.get(name) for name in ("task", "args", "kwargs")}
    if type(value) is dict:
        return {name: _plain(each) for name, each in value.items()}
    is_list = type(value) in (list, tuple) or isinstance(value, UserList)
    return list(map(_plain, value)) if is_list else value


def _as_sent(call: dict[str, Any], receipt: Any) -> Any:
    """Return what `send_task` returned."""
    app, receipt = call["self"], receipt if isinstance(receipt, dict) else {"id": receipt}
    result = (call.get("result_cls") or app.AsyncResult)(receipt.get("id") or "")
    result.ignored = receipt.get("ignored", False)
    if call.get("add_to_parent", True) and (parent := app.current_worker_task):
        parent.add_trail(result)
    return result


def _status(original: Any, result: Any) -> Any:
    """Record each look at a result, since reading another may have cached it by chance."""
    if broker.run_scope() is None:
        return original(result)

    def reply_of(meta: Any) -> Any:
        children = [each.as_tuple() for each in meta.get("children") or () if hasattr(each, "id")]
        return {**meta, "children": children} if children else meta

    def serve(meta: Any) -> Any:
        meta = {"status": "PENDING", "result": None} | meta
        return result._set_cache(meta) if meta["status"] in result.backend.READY_STATES else meta

    query = _query("STATUS", {"id": result.id})
    return broker.request(query, lambda: original(result), reply_of, serve)


def _result(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    return _wait(original, args, kwargs, lambda result: {"id": result.id})


def _results(original: Any, group: Any, /, *args: Any, **kwargs: Any) -> Any:
    if broker.run_scope() is None or _are_eager(group):
        return original(group, *args, **kwargs)
    identify = lambda _: {"ids": [each.id for each in group.results]}  # noqa: E731
    return _wait(original, (group, *args), kwargs, identify)


def _are_eager(group: Any) -> bool:
    return all(isinstance(each, sys.modules["celery.result"].EagerResult) for each in group.results)


def _wait(original: Any, args: Any, kwargs: Any, identify: Callable[[Any], Any]) -> Any:
    send = partial(original, *args, **kwargs)
    if (call := _by_name(original, args, kwargs)) is None:
        return send()
    if any(call.get(name) for name in ("callback", "on_message", "on_interval")):
        _report("a wait for a Celery result with a callback")
        with inside(broker.BrokerScope()):
            return send()
    raises = {} if call.get("propagate", True) else {"propagate": False}
    return broker.request(_query("RESULT", identify(call["self"]) | raises), send, _same, _same)


def _iter_native(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    _report("Celery's iter_native")
    return original(*args, **kwargs)


def _report(what: str) -> None:
    """List something as unsupported, or refuse it."""
    if (scope := broker.run_scope()) is not None:
        report_connection(scope, what, None, what)


def _update_state(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    return _command("UPDATE_STATE", original, args, kwargs)


def _revoke(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    return _command("REVOKE", original, args, kwargs)


def _command(statement: str, original: Any, args: Any, kwargs: Any) -> Any:
    send = partial(original, *args, **kwargs)
    if (call := _by_name(original, args, kwargs)) is None:
        return send()
    parameters = {name: call[name] for name in call if name not in ("self", "connection")}
    return broker.request(_query(statement, broker.given(**parameters)), send, _same, _same)


def _bookkeeping(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Mute the storing of a task's outcome, or a subscription to one. A replay leaves it out."""
    if (scope := broker.run_scope()) is None:
        return original(*args, **kwargs)
    if scope.offline:
        return None
    try:
        with inside(broker.BrokerScope()):
            return original(*args, **kwargs)
    except Exception:
        scope.unsupported("a Celery result backend that failed")
        raise


def _same(value: Any) -> Any:
    return value
