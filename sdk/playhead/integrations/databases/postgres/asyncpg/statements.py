"""Runs one statement as a `db` node: records it, serves it, or sends it live in a replay."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import asyncpg

from playhead.boundary import seam, waits
from playhead.boundary.database import Query, QueryResult
from playhead.boundary.http import TransportFailure
from playhead.boundary.scope import Call, CallScope, MutedScope, Scope, active_scope, inside
from playhead.integrations.databases.postgres import messages, results
from playhead.integrations.databases.postgres.asyncpg import answers
from playhead.integrations.databases.postgres.asyncpg.answers import Answer
from playhead.integrations.databases.postgres.asyncpg.parameters import LazyRows
from playhead.integrations.databases.postgres.asyncpg.scopes import DriverScope
from playhead.integrations.databases.postgres.asyncpg.server_link import (
    leaves_transaction,
    really_in_transaction,
)
from playhead.integrations.databases.postgres.asyncpg.session import Received, Session
from playhead.integrations.databases.queries import call_for
from playhead.integrations.databases.scopes import current_scope, is_replay

_FIELD_CODES = {name: code for code, name in messages.ERROR_FIELDS.items()}


@dataclass
class Unprepared:
    """Takes the place of the driver's prepared statement, until it is known who will answer it."""

    query: str
    record_class: type
    ignore_custom_codec: bool = False
    name: str = ""
    refs = 1  # So the driver never asks the server to close it.

    @property
    def closed(self) -> bool:
        return not is_replay(active_scope())

    def attach(self) -> None:
        pass

    detach = mark_closed = attach


class Statement(NamedTuple):
    """A call of one of the protocol's methods."""

    text: str
    """What the node holds as its statement."""
    parameters: Any
    state: Any
    """The prepared statement or an `Unprepared`. None for a simple query."""
    timeout: Any
    send: Callable[[Any, Any, Any], Awaitable[Any]]
    """Makes the call, given a protocol, a prepared statement and a timeout."""
    result_of: Callable[[Answer], Any]
    """Returns what the method does for a served answer."""
    limit: int = 0
    with_rows: bool = True


def _failure(how: TransportFailure) -> Exception:
    if how == "timeout":
        return TimeoutError()
    message = "connection was closed in the middle of operation"
    return asyncpg.ConnectionDoesNotExistError(message)  # type: ignore[no-any-return]


def describe(text: str, parameters: Any = None, timeout: float | None = None) -> Call:
    """Describe a statement. It has no `parameters` if it failed before they were read."""
    read = parameters.copies if isinstance(parameters, LazyRows) else lambda: parameters
    return call_for(Query("postgresql", text, read, _failure, timeout))


def run(session: Session, scope: Scope, statement: Statement) -> Awaitable[Any]:
    """Return what the protocol's method returns for this statement."""
    return (_replay if is_replay(scope) else _record)(session, scope, statement)


async def _replay(session: Session, scope: Scope, statement: Statement) -> Any:
    session.enter_replay(scope)
    if isinstance(scope, MutedScope):
        return await _serve(session, statement, {})  # It needs no answer.
    try:
        return await _answer(session, scope, statement)
    except BaseException as error:
        if isinstance(error, asyncpg.ConnectionDoesNotExistError):
            session.lose()
        elif not leaves_transaction(statement.text, was_in_one=True):  # A COMMIT has failed.
            await session.link.served(session.connection(), "ROLLBACK", in_transaction=False)
        raise


async def _answer(session: Session, scope: Scope, statement: Statement) -> Any:
    timeout = statement.timeout or session.connection()._config.command_timeout
    call = describe(statement.text, statement.parameters, timeout)
    node = seam.enter(replace(call, rebuild=partial(_checked, session, statement, call)))
    if node is None:
        return (await _send_live(session, scope, statement)).native
    await seam.start_async(node)
    if node.stub is None:
        return await _end(node, _send_live(session, node, statement))
    _, stored = await waits.advance_async(node, node.stub)
    return await _serve(session, statement, stored)


async def _record(session: Session, scope: Scope, statement: Statement) -> Any:
    call = partial(describe, statement.text, statement.parameters)
    if (node := scope.hold_query(call)) is None:
        if (node := seam.enter(call())) is None:
            return (await _send(session, scope, statement)).native
        node.begin()
    sending = _send(session, node, statement)
    if isinstance(statement.parameters, LazyRows):
        sending = _then(sending, partial(node.replace_input, call()))
    return await _end(node, sending)


async def _then(sending: Awaitable[QueryResult], afterwards: Callable[[], None]) -> QueryResult:
    try:
        return await sending
    finally:
        afterwards()


async def _end(node: CallScope, sending: Awaitable[QueryResult]) -> Any:
    try:
        result = await sending
    except BaseException as error:
        await waits.end_async(node, error=error)
        raise
    # A tentative node keeps its result, and must not keep the program's Records alive.
    await waits.end_async(node, QueryResult(result.size, result.read))
    return result.native


async def _send(session: Session, scope: Scope, statement: Statement) -> QueryResult:
    """Send a statement on a real connection."""
    connection, protocol, state = session.connection(), session.protocol, statement.state
    received, columns, problem = Received(), None, None

    async def execute(prepared: Any, timeout: Any) -> Any:
        nonlocal received, columns, problem
        try:
            columns = prepared and session.columns(prepared)
        except asyncpg.InternalClientError as error:  # The codecs that it has are forgotten.
            problem = error
        if columns and (unknown := session.types.unknown(column.oid for column in columns)):
            await connection._introspect_types(unknown, timeout)
        session.listen(received := Received())  # The driver may try a second time.
        try:
            return await statement.send(protocol, prepared, timeout)
        finally:
            session.receivers.remove(received)

    was_in_transaction = really_in_transaction(protocol)
    try:
        with inside(DriverScope(scope)):
            if type(state) is Unprepared:
                native, _ = await connection._do_execute(
                    state.query,
                    execute,
                    statement.timeout,
                    record_class=state.record_class,
                    ignore_custom_codec=state.ignore_custom_codec,
                )
            else:
                native = await execute(state, statement.timeout)
    except asyncpg.ConnectionDoesNotExistError:
        session.is_known_closed = True
        raise
    if not (in_transaction := really_in_transaction(protocol)):
        session.cursors.clear()
    text, with_rows, known = statement.text, statement.with_rows, session.types
    codec, with_notices = known.settings.get_text_codec(), bool(connection._log_listeners)

    def read() -> dict[str, Any]:
        if problem is not None:
            raise problem
        stored = answers.to_stored(
            received.chunks,
            columns,
            known,
            codec.name,
            with_rows=with_rows,
            with_notices=with_notices,
        )
        if in_transaction != leaves_transaction(text, was_in_one=was_in_transaction):
            stored["in_transaction"] = in_transaction
        return stored

    session.last_columns = columns or ()
    return QueryResult(received.size, read, native)


async def _send_live(session: Session, scope: Scope, statement: Statement) -> QueryResult:
    real = await session.link.real(session.connection(), scope)
    behind = Session.of(real)
    try:
        return await _send(behind, scope, statement)
    finally:
        session.link.ran_live(real)
        session.last_columns = behind.last_columns


def _checked(session: Session, statement: Statement, call: Call, stored: Any) -> Any:
    stored = call.rebuild(stored) if call.rebuild else stored
    answers.require_fit(stored, session.types, statement.limit, with_rows=statement.with_rows)
    return stored


async def _serve(session: Session, statement: Statement, stored: Mapping[str, Any]) -> Any:
    connection, protocol, text = session.connection(), session.protocol, statement.text
    expected = leaves_transaction(text, was_in_one=protocol.is_in_transaction())
    in_transaction = stored.get("in_transaction", expected)
    await session.link.served(connection, text, in_transaction=in_transaction)
    for notice in stored.get("notices", ()):
        connection._process_log_message({_FIELD_CODES[k]: v for k, v in notice.items()}, text)
    if statement.state is None:
        return statement.result_of(Answer((), [], results.to_wire(stored, text).tag))
    # As when recording, what the program's decoders do is not part of the run.
    with inside(DriverScope(current_scope())):
        answer = answers.decode(stored, statement.state, protocol, session.types, statement.limit)
    session.last_columns = answer.columns
    return statement.result_of(answer)
