"""The patches on redis-py. Each has a sync and an async form."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

from playhead.boundary.patches import Patches
from playhead.boundary.scope import Scope, active_scope, current
from playhead.boundary.system.connections import report_connection
from playhead.integrations.databases.redis.exchange import (
    AsyncTappedConnection,
    Exchange,
    ReplyCollector,
    TappedConnection,
)
from playhead.integrations.databases.scopes import muted

_UNSUPPORTED = "Redis pub/sub, MONITOR or Cluster"
_NOT_SENT = "EMPTY_RESPONSE"
"""The option of a command that redis-py leaves out of a transaction, such as MGET with no keys."""


def install(patches: Patches, redis: ModuleType) -> None:
    client, connection = redis.client, redis.connection.AbstractConnection
    patches.around(client.Redis, "execute_command")(_command)
    patches.around(client.Redis, "parse_response")(_tap(TappedConnection))
    patches.around(client.Pipeline, "immediate_execute_command")(_command)
    patches.around(client.Pipeline, "execute")(_execute)
    patches.around(client.Pipeline, "reset")(_reset)
    patches.around(redis.commands.core.Script, "__call__")(_script)
    patches.around(client.PubSub, "parse_response")(_use_directly)
    patches.around(connection, "connect")(_connect)
    patches.around(connection, "can_read")(_can_read)
    for name in ("send_packed_command", "read_response"):
        patches.around(connection, name)(_use_directly)


def install_for_asyncio(patches: Patches, redis: ModuleType) -> None:
    client, connection = redis.client, redis.connection.AbstractConnection
    around = patches.around_coroutine
    around(client.Redis, "execute_command", _command_async)
    around(client.Redis, "parse_response", _tap(AsyncTappedConnection))
    around(client.Pipeline, "immediate_execute_command", _command_async)
    around(client.Pipeline, "execute", _execute_async)
    around(client.Pipeline, "reset", _reset_async)
    around(sys.modules["redis.commands.core"].AsyncScript, "__call__", _script_async)
    around(client.PubSub, "parse_response", _use_directly_async)
    around(connection, "connect", _connect_async)
    around(connection, "can_read", _can_read_async)
    for name in ("send_packed_command", "read_response"):
        around(connection, name, _use_directly_async)


def _run_scope() -> Scope | None:
    """Return the current scope if commands become nodes in it, or are refused."""
    scope = current.get() or active_scope()
    if scope is None or not scope.listening:
        return None
    return scope if (scope.offline or scope.node is not None) and scope.format > 1 else None


def _is_replaying() -> bool:
    return (scope := _run_scope()) is not None and scope.offline


# Commands, scripts and pipelines.


def _tap(wrap: type[TappedConnection]) -> Callable[..., Any]:
    def parse_response(original: Any, client: Any, connection: Any, /, *a: Any, **kw: Any) -> Any:
        if type(collector := current.get()) is ReplyCollector:
            connection = wrap(connection, collector)
        return original(client, connection, *a, **kw)

    return parse_response


def _command(original: Any, client: Any, /, *command: Any, **options: Any) -> Any:
    if _run_scope() is None or not command:
        return original(client, *command, **options)
    try:
        return Exchange(client, [command]).run(
            lambda: original(client, *command, **options),
            lambda served: client.parse_response(served, command[0], **options),
        )
    except sys.modules["redis.exceptions"].WatchError:
        client.watching = False  # redis-py does this before it raises one, and a stub does not.
        raise


async def _command_async(original: Any, client: Any, /, *command: Any, **options: Any) -> Any:
    if _run_scope() is None or not command:
        return await original(client, *command, **options)
    try:
        return await Exchange(client, [command]).run_async(
            lambda: original(client, *command, **options),
            lambda served: client.parse_response(served, command[0], **options),
        )
    except sys.modules["redis.exceptions"].WatchError:
        client.watching = False
        raise


def _script_call(script: Any, keys: Any = None, args: Any = None, client: Any = None) -> Any:
    """Return a script's client and its EVALSHA, or None if its commands get the nodes."""
    client = script.registered_client if client is None else client
    keys, args = keys or (), args or ()
    is_plain = hasattr(client, "connection_pool") and not hasattr(client, "command_stack")
    if not (is_plain and all(isinstance(each, list | tuple) for each in (keys, args))):
        return None
    return client, ("EVALSHA", script.sha, len(keys), *keys, *args)


def _script(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Record one EVALSHA, whether or not the server has to be sent the script first."""
    if _run_scope() is None or (found := _script_call(*args, **kwargs)) is None:
        return original(*args, **kwargs)
    client, command = found
    return Exchange(client, [command]).run(
        lambda: original(*args, **kwargs), lambda served: client.parse_response(served, "EVALSHA")
    )


async def _script_async(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    if _run_scope() is None or (found := _script_call(*args, **kwargs)) is None:
        return await original(*args, **kwargs)
    client, command = found
    return await Exchange(client, [command]).run_async(
        lambda: original(*args, **kwargs), lambda served: client.parse_response(served, "EVALSHA")
    )


def _batch(pipeline: Any, is_transaction: bool, raises: bool) -> tuple[Exchange, Any]:
    """Return the exchange for a pipeline's commands, and the function that parses its replies."""
    stack = pipeline.command_stack
    if is_transaction or pipeline.explicit_transaction:
        sent = [command for command, options in stack if _NOT_SENT not in options]
        exchange = Exchange(pipeline, sent, "MULTI", raises=raises)
        return exchange, lambda served: pipeline._execute_transaction(served, stack, raises)
    exchange = Exchange(pipeline, [command for command, _ in stack], "PIPELINE", raises=raises)
    return exchange, lambda served: pipeline._execute_pipeline(served, stack, raises)


def _execute(original: Any, pipeline: Any, raise_on_error: bool = True) -> Any:
    if _run_scope() is None or not (pipeline.command_stack or pipeline.watching):
        return original(pipeline, raise_on_error)
    exchange, parse = _batch(pipeline, pipeline.transaction, raise_on_error)
    try:
        return exchange.run(lambda: original(pipeline, raise_on_error), parse)
    finally:
        if _is_replaying():
            pipeline.reset()


async def _execute_async(original: Any, pipeline: Any, raise_on_error: bool = True) -> Any:
    if _run_scope() is None or not (pipeline.command_stack or pipeline.watching):
        return await original(pipeline, raise_on_error)
    exchange, parse = _batch(pipeline, pipeline.is_transaction, raise_on_error)
    try:
        return await exchange.run_async(lambda: original(pipeline, raise_on_error), parse)
    finally:
        if _is_replaying():
            await pipeline.reset()


def _reset(original: Any, pipeline: Any) -> Any:
    """Mute the UNWATCH. A replay may not send it, so it closes a live connection that watches."""
    if getattr(pipeline, "connection", None) is None or _run_scope() is None:
        return original(pipeline)
    if _is_replaying():
        pipeline.connection.disconnect()
        pipeline.watching = False
    with muted():
        return original(pipeline)


async def _reset_async(original: Any, pipeline: Any) -> Any:
    if pipeline.connection is None or _run_scope() is None:
        return await original(pipeline)
    if _is_replaying():
        await pipeline.connection.disconnect(nowait=True)
        pipeline.watching = False
    with muted():
        return await original(pipeline)


# Connections that are used outside any node.


def _connect(original: Any, connection: Any) -> Any:
    """Mute the connecting of a `single_connection_client`. A replay leaves it until it is live."""
    if (scope := _run_scope()) is None:
        return original(connection)
    if not scope.offline:
        with _listing_failure(scope), muted():
            return original(connection)


async def _connect_async(original: Any, connection: Any) -> Any:
    if (scope := _run_scope()) is None:
        return await original(connection)
    if not scope.offline:
        with _listing_failure(scope), muted():
            return await original(connection)


@contextmanager
def _listing_failure(scope: Scope) -> Iterator[None]:
    try:
        yield
    except Exception:
        scope.unsupported("a connection to Redis that failed before any command")
        raise


def _can_read(original: Any, connection: Any, /, *args: Any, **kwargs: Any) -> Any:
    return not _is_replaying() and original(connection, *args, **kwargs)


async def _can_read_async(original: Any, connection: Any, /, *args: Any, **kwargs: Any) -> Any:
    return not _is_replaying() and await original(connection, *args, **kwargs)


def _report(user: Any) -> bool:
    """List or refuse the use of a connection or a `PubSub` in a run. Return False outside one."""
    scope = current.get() or active_scope()
    if scope is None or not scope.listening:
        return False
    if not (scope.offline or scope.private or scope.node is not None):
        return False
    if (connection := getattr(user, "connection", user)) is None:
        return False
    host = getattr(connection, "host", None) or getattr(connection, "path", "")
    port = str(getattr(connection, "port", ""))
    report_connection(scope, str(host), int(port) if port.isdigit() else None, _UNSUPPORTED)
    return True


def _use_directly(original: Any, user: Any, /, *args: Any, **kwargs: Any) -> Any:
    if not _report(user):
        return original(user, *args, **kwargs)
    with muted():
        return original(user, *args, **kwargs)


async def _use_directly_async(original: Any, user: Any, /, *a: Any, **kw: Any) -> Any:
    if not _report(user):
        return await original(user, *a, **kw)
    with muted():
        return await original(user, *a, **kw)
