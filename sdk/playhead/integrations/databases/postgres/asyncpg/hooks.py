"""Hooks the methods through which asyncpg prepares and sends statements."""

from __future__ import annotations

import functools
import hashlib
import sys
from collections.abc import Callable, Collection, Iterable
from types import ModuleType
from typing import Any, NoReturn

import asyncpg
from asyncpg.protocol import Protocol

from playhead.boundary import seam
from playhead.boundary.database import QueryResult
from playhead.boundary.patches import Patches
from playhead.boundary.scope import Scope, active_scope, inside
from playhead.integrations.databases.postgres.asyncpg import connections, failures
from playhead.integrations.databases.postgres.asyncpg.answers import Answer
from playhead.integrations.databases.postgres.asyncpg.parameters import LazyRows, snapshot
from playhead.integrations.databases.postgres.asyncpg.scopes import (
    DriverScope,
    hooked_scope,
    setting_up,
)
from playhead.integrations.databases.postgres.asyncpg.session import Session
from playhead.integrations.databases.postgres.asyncpg.statements import (
    Statement,
    Unprepared,
    describe,
    run,
)
from playhead.integrations.databases.scopes import is_replay
from playhead_exporter.errors import PlayheadError

_MOVE = "MOVE FORWARD "


def install(patches: Patches, _: ModuleType) -> None:
    connections.install(patches)
    for name, hook in _PROTOCOL_HOOKS.items():
        patches.replace(Protocol, name, _on_protocol(patches, getattr(Protocol, name), hook))
    patches.instead(asyncpg.Connection, "_do_execute", _do_execute)
    patches.instead(asyncpg.Connection, "_get_statement", _get_statement)
    patches.around(asyncpg.Connection, "_introspect_type")(_introspect_type)
    patches.around(asyncpg.Connection, "_introspect_types")(_introspect_types)
    for name in ("get_attributes", "get_parameters"):
        patches.replace(asyncpg.prepared_stmt.PreparedStatement, name, _describer(name))


def _on_protocol(patches: Patches, original: Any, hook: Callable[..., Any]) -> Any:
    # It runs for every statement, so it does without the extra call of `Patches.around`.
    @functools.wraps(original)
    def method(protocol: Any, *args: Any, **kwargs: Any) -> Any:
        if patches.active and (scope := hooked_scope()) and (session := Session.on(protocol)):
            return hook(original, session, scope, *args, **kwargs)
        return original(protocol, *args, **kwargs)

    return method


# Each of these takes the arguments of the protocol's method of the same name.


def _query(original: Any, session: Session, scope: Scope, query: Any, timeout: Any) -> Any:
    if not isinstance(query, str):
        return original(session.protocol, query, timeout)  # It raises.
    text, parameters = query, []
    if query.startswith(_MOVE):
        count, _, portal = query.removeprefix(_MOVE).partition(" ")
        if portal in session.cursors:
            declared, parameters = session.cursors[portal]
            text = f"MOVE {count} OF {declared}"

    def send(protocol: Any, _: None, timeout: Any) -> Any:
        return original(protocol, query, timeout)

    statement = Statement(text, parameters, None, timeout, send, lambda x: x.tag, with_rows=False)
    return run(session, scope, statement)


def _bind_execute(
    original: Any,
    session: Session,
    scope: Scope,
    state: Any,
    args: Any,
    portal_name: str,
    limit: int,
    return_extra: bool,
    timeout: Any,
) -> Any:
    text, parameters = state.query, snapshot(args)
    if portal_name:
        session.cursors[portal_name], text = (text, parameters), f"FETCH {limit} OF {text}"

    def send(protocol: Any, state: Any, timeout: Any) -> Any:
        return original(protocol, state, args, portal_name, limit, return_extra, timeout)

    result_of = functools.partial(_rows, limit, return_extra)
    return run(session, scope, Statement(text, parameters, state, timeout, send, result_of, limit))


def _rows(limit: int, return_extra: bool, answer: Answer) -> Any:
    is_complete = bool(answer.tag) or len(answer.rows) < limit
    return (answer.rows, answer.tag.encode() or None, is_complete) if return_extra else answer.rows


async def _bind_execute_many(
    original: Any,
    session: Session,
    scope: Scope,
    state: Any,
    args: Any,
    portal_name: str,
    timeout: Any,
    return_rows: bool,
) -> Any:
    parameters: Any = None
    if isinstance(args, Collection):
        parameters = snapshot(list(args))
    elif isinstance(args, Iterable) and not is_replay(scope):
        args = parameters = LazyRows(args, scope)
    elif failures.is_next(scope, state.query):
        scope.unchecked("the rows of an executemany that failed before it had read them all")
    elif isinstance(args, Iterable):
        lazy = LazyRows(args, scope)
        args = list(lazy)
        parameters = lazy.copies()

    def send(protocol: Any, state: Any, timeout: Any) -> Any:
        return original(protocol, state, args, portal_name, timeout, return_rows)

    def result_of(answer: Answer) -> Any:
        return answer.rows if return_rows else None

    statement = Statement(state.query, parameters, state, timeout, send, result_of, 0, return_rows)
    return await run(session, scope, statement)


def _bind(
    original: Any,
    session: Session,
    scope: Scope,
    state: Any,
    args: Any,
    portal_name: str,
    timeout: Any,
) -> Any:
    session.cursors[portal_name] = query, parameters = state.query, snapshot(args)

    def send(protocol: Any, state: Any, timeout: Any) -> Any:
        return original(protocol, state, args, portal_name, timeout)

    text = f"DECLARE CURSOR FOR {query}"
    return run(session, scope, Statement(text, parameters, state, timeout, send, lambda _: None))


def _execute(
    original: Any,
    session: Session,
    scope: Scope,
    state: Any,
    portal_name: str,
    limit: int,
    return_extra: bool,
    timeout: Any,
) -> Any:
    query, parameters = session.cursors.get(portal_name) or (state.query, [])

    def send(protocol: Any, state: Any, timeout: Any) -> Any:
        return original(protocol, state, portal_name, limit, return_extra, timeout)

    text, result_of = f"FETCH {limit} OF {query}", functools.partial(_rows, limit, return_extra)
    return run(session, scope, Statement(text, parameters, state, timeout, send, result_of, limit))


async def _close_portal(
    original: Any, session: Session, scope: Scope, portal_name: str, timeout: Any
) -> None:
    session.cursors.pop(portal_name, None)
    if not is_replay(scope):  # A live cursor closes with its transaction.
        with inside(DriverScope(scope)):
            await original(session.protocol, portal_name, timeout)


_PROTOCOL_HOOKS: dict[str, Callable[..., Any]] = {
    "query": _query,
    "bind_execute": _bind_execute,
    "bind_execute_many": _bind_execute_many,
    "bind": _bind,
    "execute": _execute,
    "close_portal": _close_portal,
}


def _unprepared(connection: Any, query: str, options: dict[str, Any]) -> Unprepared:
    record_class = options.get("record_class") or Session.of(connection).protocol.get_record_class()
    name = named if isinstance(named := options.get("named"), str) else ""
    return Unprepared(query, record_class, options.get("ignore_custom_codec", False), name)


def _do_execute(
    connection: Any, query: Any, executor: Any, timeout: Any, *, original: Any, **options: Any
) -> Any:
    """Put off preparing a statement until its node is open, so that one node covers both steps."""
    if hooked_scope() is None or not isinstance(query, str):
        return original(connection, query, executor, timeout, **options)

    async def execute() -> tuple[Any, Unprepared]:
        state = _unprepared(connection, query, options)
        return await executor(state, timeout), state

    return execute()


def _get_statement(
    connection: Any, query: Any, timeout: Any, *, original: Any, **options: Any
) -> Any:
    """Prepare a statement for `prepare()` or a cursor. A replay leaves it until it is run."""
    if "named" not in options or not isinstance(query, str):
        return original(connection, query, timeout, **options)
    scope, session = hooked_scope(), Session.of(connection)

    async def prepare() -> Any:
        if is_replay(scope):
            return _unprepared(connection, query, options)
        with inside(DriverScope(scope) if scope else active_scope()):
            state = await original(connection, query, timeout, **options)
        session.columns(state)  # It may outlive the codecs that describe it.
        return state

    return prepare() if scope is None else failures.step(scope, query, prepare)


async def _introspect_type(original: Any, connection: Any, typename: str, schema: str) -> Any:
    if connection.is_closed():
        return await original(connection, typename, schema)
    known = Session.of(connection).types
    found = await original(connection, typename, schema)
    known.oids[schema, typename] = found["oid"]
    return found


async def _introspect_types(original: Any, connection: Any, *args: Any, **kwargs: Any) -> Any:
    known = Session.of(connection).types
    found = await original(connection, *args, **kwargs)
    known.looked_up(found[0])
    return found


def _describer(name: str) -> Callable[[Any], Any]:
    """Return the hook for a method that describes a prepared statement. That is a set-up node."""
    original = getattr(asyncpg.prepared_stmt.PreparedStatement, name)

    @functools.wraps(original)
    def method(prepared: Any) -> Any:
        caller = str(sys._getframe(1).f_globals.get("__name__"))
        if (scope := hooked_scope()) is None or caller.startswith("sqlalchemy."):
            return original(prepared)
        # Set-up travels with every run, and a statement may have one user's data in it.
        digest = hashlib.sha256(prepared.get_query().encode(errors="replace")).hexdigest()
        call = describe(f"DESCRIBE {name.removeprefix('get_')}", [digest[:16]])
        if type(prepared._state) is Unprepared:
            if (stored := scope.setup_scope().recorded_result(call)) is None:
                stored = seam.cross(describe(f"DESCRIBE {prepared.get_query()}", []), _not_live)
            return tuple(map(_description, stored["described"]))
        found = original(prepared)
        if not is_replay(scope):
            with setting_up():
                seam.cross(call, lambda: QueryResult(0, lambda: {"described": snapshot(found)}))
        return found

    return method


def _description(stored: list[Any]) -> Any:
    if len(stored) == len(asyncpg.types.Type._fields):
        return asyncpg.types.Type(*stored)
    return asyncpg.types.Attribute(stored[0], _description(stored[1]))


def _not_live() -> NoReturn:
    raise PlayheadError("A replay cannot describe a statement that is new. Record the run again.")
