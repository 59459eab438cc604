"""Hooks how asyncpg opens, sets up, pools and closes connections, and what it cannot record."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import asyncpg
from asyncpg import connect_utils, connresource, pool
from asyncpg.protocol import Protocol

from playhead.boundary import callers, seam
from playhead.boundary.database import QueryResult
from playhead.boundary.patches import Patches
from playhead.boundary.scope import MutedScope, active_scope, inside
from playhead.boundary.system.connections import report_connection
from playhead.integrations.databases.postgres.asyncpg import failures, stand_in
from playhead.integrations.databases.postgres.asyncpg.scopes import (
    UNGUARDED,
    DriverScope,
    hooked_scope,
    setting_up,
)
from playhead.integrations.databases.postgres.asyncpg.server_link import address_of
from playhead.integrations.databases.postgres.asyncpg.session import Session
from playhead.integrations.databases.postgres.asyncpg.statements import describe
from playhead.integrations.databases.scopes import current_scope, is_replay

_ACQUIRE, _CHECK = "ACQUIRE CONNECTION", "CHECK CONNECTION"
_SETTINGS = (
    *("server_version", "server_encoding", "client_encoding", "TimeZone", "DateStyle"),
    *("IntervalStyle", "integer_datetimes", "standard_conforming_strings", "is_superuser"),
    *("in_hot_standby", "default_transaction_read_only"),
    *("crdb_version", "crate_version", "padb_revision"),
)
_UNSUPPORTED = {
    **dict.fromkeys(("copy_from_table", "copy_from_query"), "COPY"),
    **dict.fromkeys(("copy_to_table", "copy_records_to_table"), "COPY"),
    **dict.fromkeys(("add_listener", "remove_listener"), "LISTEN"),
}
_CODEC_SETTERS = ("set_type_codec", "set_builtin_type_codec", "reset_type_codec")
_CALLBACKS = ("_process_notification", "_process_log_message", "_call_termination_listeners")


def install(patches: Patches) -> None:
    connection = asyncpg.Connection
    hooked = _awaiting(patches, asyncpg.connect, _connect)
    patches.rebind({id(asyncpg.connect): hooked}, lambda name: True)
    patches.around(connect_utils, "_connect")(_open)
    patches.around(pool.Pool, "_async__init__")(functools.partial(_from_pool, "OPEN POOL"))
    patches.around(pool.Pool, "_acquire")(functools.partial(_from_pool, _ACQUIRE))
    patches.around(pool.Pool, "_get_new_connection")(_set_up)
    patches.replace(pool.Pool, "release", _awaiting(patches, pool.Pool.release, _release))
    patches.around(Protocol, "close")(_close)
    patches.around(Protocol, "abort")(_abort)
    patches.instead(connection, "_check_open", _check_open)
    patches.around(connresource.ConnectionResource, "_check_conn_validity")(_check_resource)
    for name in _CALLBACKS:
        patches.around(connection, name)(_call_back)
    hooks: dict[str, Callable[..., Any]] = {
        **dict.fromkeys(_CODEC_SETTERS, _set_codec),
        **{name: functools.partial(_unsupported, what) for name, what in _UNSUPPORTED.items()},
    }
    for name, hook in hooks.items():
        patches.replace(connection, name, _awaiting(patches, getattr(connection, name), hook))


def _awaiting(patches: Patches, original: Any, hook: Callable[..., Any]) -> Any:
    """Wrap a public coroutine function in `hook`, so that it still is one."""

    @functools.wraps(original)
    async def wrapper(*args: Any, **kwargs: Any) -> Any:
        if not patches.active or active_scope() is None:
            return await original(*args, **kwargs)
        return await hook(original, *args, **kwargs)

    return wrapper


async def _connect(original: Any, *args: Any, **kwargs: Any) -> Any:
    connect = functools.partial(original, *args, **kwargs)
    if (scope := hooked_scope()) is None or scope is scope.setup_scope():
        return await connect()
    # How often a library connects depends on its pool.
    is_direct = callers.is_called_by_the_application()
    text = failures.numbered(scope, "CONNECT") if is_direct else "CONNECT"
    return await failures.step(scope, text, connect)


async def _open(original: Any, **arguments: Any) -> Any:
    """Open a connection, or in a replay make a stand-in. The server's settings are set-up."""
    scope = current_scope()
    call = describe("SHOW SETTINGS", [])
    if is_replay(scope):
        stored = scope.setup_scope().recorded_result(call) or {}
        connection = stand_in.connection(stored.get("settings"), **arguments)
        link = Session.of(connection).link
        link.connect = functools.partial(original, **arguments)
        connection._protocol.on_close = link.close
        return connection
    if (setup := scope.setup_scope()).node is None or setup.format == 1:
        return await original(**arguments)
    with inside(DriverScope(scope)):
        connection = await original(**arguments)
    reported = Session.of(connection).types.settings
    found = {name: getattr(reported, name) for name in _SETTINGS if hasattr(reported, name)}
    with setting_up():
        seam.cross(call, lambda: QueryResult(0, lambda: {"settings": found}))
    return connection


def _from_pool(text: str, original: Any, source: Any, *args: Any) -> Any:
    if (scope := hooked_scope()) is None:
        return original(source, *args)
    # The queries of a `setup` callback are nodes of the run, and fail again by themselves.
    errors = OSError if source._setup and text == _ACQUIRE else Exception
    return failures.step(
        scope, failures.numbered(scope, text), lambda: original(source, *args), errors
    )


async def _set_up(original: Any, *args: Any, **kwargs: Any) -> Any:
    with setting_up():
        return await original(*args, **kwargs)


async def _set_codec(original: Any, connection: Any, typename: str, **options: Any) -> None:
    async def set_on(target: Any) -> None:
        await original(target, typename, **options)
        if not target.is_closed():
            session = Session.of(target)
            session.types.codec_set(typename, options, by_name=session.link.connect is not None)
            if session.link.connect is not None:
                session.link.codecs.append(set_on)

    await _set_up(set_on, connection)


async def _release(original: Any, source: Any, *args: Any, **kwargs: Any) -> Any:
    """Give a connection back. Its reset needs no answer, unless it is the program's own."""
    if source._reset is not None:
        return await _set_up(original, source, *args, **kwargs)
    if (scope := hooked_scope()) is None:
        return await original(source, *args, **kwargs)
    with inside(MutedScope(scope) if is_replay(scope) else UNGUARDED):
        return await original(source, *args, **kwargs)


def _closing(protocol: Any) -> inside:
    """Return a context for saying goodbye to the server, which is no effect of the program's."""
    if (session := Session.on(protocol)) is not None:
        session.is_known_closed = True
    return inside(UNGUARDED if hooked_scope() else active_scope())


async def _close(original: Any, protocol: Any, timeout: Any) -> None:
    with _closing(protocol):
        await original(protocol, timeout)


def _abort(original: Any, protocol: Any) -> None:
    with _closing(protocol):
        original(protocol)


def _check_open(connection: Any, *, original: Any) -> None:
    _check(connection, original, connection)


def _check_resource(original: Any, resource: Any, method: str) -> None:
    _check(resource._connection, original, resource, method)


def _check(connection: Any, require_open: Callable[..., None], *args: Any) -> None:
    """Check that a connection is open. It is a node if the server hung up while it was idle."""
    if (scope := hooked_scope()) is None or connection._protocol is None:
        return require_open(*args)
    # Every use of a connection begins here, also of one that is older than the hook.
    if (session := Session.of(connection)).is_known_closed:
        return require_open(*args)
    if failures.is_next(scope, _CHECK):
        session.lose()
        seam.cross(describe(_CHECK), lambda: require_open(*args))
    try:
        return require_open(*args)
    except asyncpg.InterfaceError as error:
        if connection.is_closed() and not is_replay(scope):
            session.is_known_closed = True
            failures.record(_CHECK, error)
        raise


def _call_back(original: Any, *args: Any) -> None:
    """Schedule the program's listeners outside the muted scope that the transport has kept."""
    scope = active_scope()
    with inside(None if type(scope) is DriverScope else scope):
        original(*args)


async def _unsupported(what: str, original: Any, connection: Any, *args: Any, **kwargs: Any) -> Any:
    if (scope := hooked_scope()) is None or connection.is_closed():
        return await original(connection, *args, **kwargs)
    report_connection(scope, *address_of(connection), f"asyncpg's {what}")
    if is_replay(scope):
        connection = await Session.of(connection).link.real(connection, scope)
    with inside(DriverScope(scope)):
        return await original(connection, *args, **kwargs)
