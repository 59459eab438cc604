"""Hooks on the generators through which psycopg 3 sends a statement, in threads and tasks alike."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import re
import sys
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

from playhead.boundary.database import MAX_RESULT_BYTES, Query
from playhead.boundary.patches import Patches
from playhead.boundary.scope import active_scope, current
from playhead.integrations.databases.postgres import values
from playhead.integrations.databases.postgres.libpq import (
    answers,
    native,
    psycopg_pipelines,
    responder,
    stand_in,
    statements,
)
from playhead.integrations.databases.postgres.libpq import psycopg_connections as connections
from playhead.integrations.databases.postgres.libpq.answers import Answer
from playhead.integrations.databases.postgres.libpq.literals import read_literal
from playhead.integrations.databases.postgres.libpq.psycopg_connections import (
    STAND_IN,
    PsycopgStandIn,
    driver,
)
from playhead.integrations.databases.postgres.libpq.stand_in import Steps
from playhead.integrations.databases.postgres.libpq.statements import SYSTEM, Outcome, Statement
from playhead.integrations.databases.postgres.results import Result
from playhead.integrations.databases.queries import call_for
from playhead.integrations.drivers.guarded_calls import stand_down

_IDLE, _BAD = 0, 1
_MAY_BE_NO_NODE = re.compile(rb"\s*(BEGIN|START|DEALLOCATE|LISTEN)", re.I)


def install(patches: Patches, psycopg: ModuleType) -> None:
    connections.install(patches, psycopg)
    psycopg_pipelines.install(patches, psycopg)
    cursor, named = psycopg.Cursor.__base__, psycopg.ServerCursor.__bases__[0]
    patches.instead(cursor, "_maybe_prepare_gen", _execute)
    patches.around(cursor, "_stream_send_gen")(_stream)
    patches.around(cursor, "_stream_fetchone_gen")(_read_stream)
    patches.around(cursor, "_start_copy_gen")(_copy)
    patches.around(named, "_declare_gen")(_declare)
    patches.around(named, "_describe_gen")(_describe)
    patches.instead(psycopg.BaseConnection, "_exec_command", _command)
    patches.instead(psycopg.BaseConnection, "_commit_gen", _end_transaction)
    patches.instead(psycopg.BaseConnection, "_rollback_gen", _end_transaction)
    for each in (psycopg.Connection, psycopg.AsyncConnection):
        patches.around(each, "_try_cancel")(_try_cancel)
    stand_down(patches, "psycopg")


def install_for_replay(patches: Patches, psycopg: ModuleType) -> None:
    connections.install_for_replay(patches, psycopg)
    patches.around(psycopg.Transaction.__base__, "_enter_gen")(_enter_transaction)


def _is_watched(connection: Any) -> bool:
    return statements.is_watched() or connections.stand_in_of(connection) is not None


def _failure(how: Any) -> Exception:
    return answers.failure(driver().errors, how)


class _Sent(Statement):
    """A statement as the driver sends it. It is decoded only if someone asks for its `query`."""

    _cells: Sequence[bytes | None] = ()
    _types: Sequence[int] = ()
    _formats: Sequence[int] | None = None
    _converter: type = object
    _template = None

    def __init__(
        self, connection: Any, sql: bytes, result_format: int = 0, converted: Any = None
    ) -> None:
        """`converted` is a `PostgresQuery`, whose fields `executemany` replaces for each row."""
        self.sql, self._result_format, self._converter = sql, result_format, type(converted)
        pgconn = connection.pgconn
        self._encoding = pgconn.status != _BAD and pgconn.parameter_status(b"client_encoding")
        if converted is not None and converted.params:
            self._types, self._formats = converted.types, converted.formats
            self._template = getattr(converted, "template", None)
            self._cells = [each if each is None else bytes(each) for each in converted.params]

    @functools.cached_property
    def query(self) -> Query:  # type: ignore[override]
        encoding, cells = connections.codec(self._encoding or None), self._cells
        is_merged, types, formats = self._is_merged(), self._types, self._formats

        def read_parameters() -> list[Any]:
            if is_merged:
                return [read_literal(each or b"", encoding) for each in cells]
            given = zip(types, map(bool, formats or ()), cells, strict=False)
            return [values.to_stored(*each, encoding) for each in given]

        text = ((is_merged and self._template) or self.sql).decode(encoding, "backslashreplace")
        return Query(SYSTEM, text, read_parameters, _failure)

    def _is_merged(self) -> bool:
        return issubclass(self._converter, driver().ClientCursor._query_cls)

    def perform(self, real: Any) -> Outcome:
        if not self._is_merged() and (self._cells or self._result_format):
            given = self._cells, self._types, self._formats, self._result_format
            real.send_query_params(self.sql, *given)
        else:
            real.send_query(self.sql)
        return connections.perform(real)


def _convert(cursor: Any, query: Any, params: Any) -> Any:
    """Convert a query as its cursor is about to. Return None if that will raise."""
    try:
        converted = cursor._query_cls(driver().adapt.Transformer(cursor))
        converted.convert(query, params)
    except Exception:
        return None
    return converted


def _format(cursor: Any, binary: bool | None) -> int:
    return int(cursor.format if binary is None else binary)


def _send(
    connection: Any,
    statement: Statement,
    steps: Steps[Any],
    cursor: Any = None,
    split: Callable[[Answer], list[Answer]] = lambda answer: [answer],
) -> Steps[Any]:
    """Take the driver's `steps`, which return a statement's result or give it to `cursor`.

    `split` gives the answer to each message, if the driver sends more than one.
    """
    text, found = statement.query.statement, connections.stand_in_of(connection)
    if responder.NEEDS_NO_ANSWER.match(text):
        return _begin(connection, found, steps)
    if found is not None:
        return _serve(connection, found, statement, steps, split)
    if statements.LISTENS.match(text):
        stand_in.report(connections.options_of(connection), "psycopg's LISTEN")
        return steps
    return _record(connection, statement, steps, cursor)


def _begin(connection: Any, found: PsycopgStandIn | None, steps: Steps[Any]) -> Steps[Any]:
    """Send a BEGIN, which is where a connection that was lost while idle is found out."""
    if found is not None and (failed := statements.recorded_failure("BEGIN")) is not None:
        found.raise_error((yield from found.serve(failed)))
    try:
        return (yield from steps)
    except driver().Error as error:
        statements.record_failure("BEGIN", error, connection_lost=connection.closed)
        raise


def _record(connection: Any, statement: Statement, steps: Steps[Any], cursor: Any) -> Steps[Any]:
    in_flight, scope, pgconn = connections.recorded_on(connection), current.get(), connection.pgconn
    is_held = scope is not None and statement.hold(scope, in_flight.settings.get)
    if not (is_held or statement.begin(functools.partial(connections.setting_of, pgconn))):
        return (yield from steps)
    if (pipeline := connection._pipeline) is not None:
        result = yield from steps
        statement.position = in_flight.results_so_far + len(pipeline.result_queue)
        in_flight.statements.append(statement)
        return result
    in_flight.statements.append(statement)
    result = error = None
    try:
        result = yield from steps
    except BaseException as raised:
        error = raised
        raise
    finally:
        # A row factory may raise although the statement succeeded.
        results = [result] if result else cursor and cursor._results
        if cursor and cursor._execmany_returning:  # Before libpq 14 it has no pipeline.
            results = None if error else results[-1:]
        is_lost = pgconn.status == _BAD
        if results and statement.node and not is_lost:
            statement.outcome = connections.outcome_of(pgconn, results, in_flight)
        elif error is None:
            statement.outcome = statements.without_rows(cursor.statusmessage or "")
        in_flight.statements.clear()
        in_flight.notices = []
        statement.end(error, connection_lost=is_lost)
    return result


def _serve(
    connection: Any,
    found: PsycopgStandIn,
    statement: Statement,
    steps: Steps[Any],
    split: Callable[[Answer], list[Answer]],
) -> Steps[Any]:
    yield from connections.unlocked(connection, found.start(statement))
    if connection._pipeline is not None:
        found.in_flight.statements.append(statement)
        return (yield from steps)
    try:
        answer = yield from found.answer(statement)
    except asyncio.CancelledError:  # A server fails the statement, and with it the transaction.
        found.responder.answers.append(Answer(error=_failure("timeout")))
        with contextlib.suppress(driver().Error):
            yield from steps
        found.responder.answers.clear()
        raise
    found.responder.answers.extend(split(answer) if answer.error is None else [answer])
    found.in_flight.statements.append(statement)
    try:
        return (yield from steps)
    except driver().Error as built:
        raise answers.as_recorded(built, answer.error) from None
    finally:
        found.responder.answers.clear()
        found.in_flight.statements.clear()


def _execute(cursor: Any, converted: Any, *, original: Any, **options: Any) -> Any:
    connection, sql = cursor._conn, converted.query
    if found := STAND_IN in vars(connection) and connections.stand_in_of(connection):
        options["prepare"] = False  # An older connection's server would not know the name.
    steps = original(cursor, converted, **options)
    if not (found or statements.is_watched()):
        return steps
    statement = _Sent(connection, sql, _format(cursor, options.get("binary")), converted)
    send = _send if found or _MAY_BE_NO_NODE.match(sql) else _record
    return send(connection, statement, steps, cursor)


def _command(connection: Any, command: Any, result_format: int = 0, *, original: Any) -> Any:
    found = connections.stand_in_of(connection) if STAND_IN in vars(connection) else None
    if not (found or statements.is_watched()) or connection.pgconn.status == _BAD:
        return original(connection, command, result_format)
    sql = command.encode(connection.pgconn._encoding) if isinstance(command, str) else command
    sql = sql if isinstance(sql, bytes) else sql.as_bytes(connection)
    steps = original(connection, sql, result_format)
    if sql.startswith(b"BEGIN"):
        return _begin(connection, found, steps)
    send = _send if found or _MAY_BE_NO_NODE.match(sql) else _record
    return send(connection, _Sent(connection, sql, result_format), steps, None)


# In a replay, no transaction is open if a stubbed tool or an earlier request had begun it.


def _awaits_begin(connection: Any) -> bool:
    is_implicit = not (connection._autocommit or connection._num_transactions)
    return is_implicit and connection.pgconn.transaction_status == _IDLE


def _end_transaction(connection: Any, *, original: Any) -> Any:
    """Make a node of a COMMIT or ROLLBACK even if there is no transaction, and nothing is sent."""
    if not (_awaits_begin(connection) and _is_watched(connection)) or connection._tpc:
        return original(connection)
    return _end_nothing(connection, "COMMIT" if "commit" in original.__name__ else "ROLLBACK")


def _end_nothing(connection: Any, verb: str) -> Steps[None]:
    statement = _Sent(connection, verb.encode())
    if (found := connections.stand_in_of(connection)) is not None:
        yield from connections.unlocked(connection, found.start(statement))
        found.raise_error((yield from found.answer(statement)))
    elif statement.begin(functools.partial(connections.setting_of, connection.pgconn)):
        statement.outcome = statements.without_rows(verb)
        statement.end()


def _enter_transaction(original: Any, block: Any) -> Steps[None]:
    """Make the block a savepoint if it was one in the recording."""
    connection, scope = block._conn, active_scope()
    if scope and connections.stand_in_of(connection) and _awaits_begin(connection):
        savepoint = _Sent(connection, b'SAVEPOINT "_pg3_1"')
        if scope.is_next_call(call_for(savepoint.query)):
            yield from connection._start_query()
    yield from original(block)


def _copy(original: Any, cursor: Any, *args: Any, **kwargs: Any) -> Steps[None]:
    connection = cursor._conn
    if statements.hooked_scope() is not None and not (connection._pipeline or cursor.closed):
        stand_in.report(connections.options_of(connection), "psycopg's COPY")
        if (found := connections.stand_in_of(connection)) is not None:
            yield from connection._start_query()
            found.go_direct()
    yield from original(cursor, *args, **kwargs)


# Server-side cursors. The node of a DECLARE holds the columns, which the driver asks for next.


def _declare(
    original: Any, cursor: Any, query: Any, params: Any = None, binary: bool | None = None
) -> Steps[Any]:
    connection, steps = cursor._conn, original(cursor, query, params, binary)
    is_watched = _is_watched(connection) and not cursor.closed
    converted = is_watched and _convert(cursor, cursor._make_declare_statement(query), params)
    if not converted:
        return (yield from steps)
    if cursor._described:
        yield from cursor._close_gen()
        cursor._described = False
    yield from connection._start_query()
    statement: Statement = _Sent(connection, converted.query, 0, converted)
    declare = statement.perform
    statement.perform = lambda real: declare(real) and _describe_portal(cursor, real)
    declared = Answer([Result(None, [], "DECLARE CURSOR")])
    yield from _send(connection, statement, steps, cursor, lambda answer: [declared, answer])


def _describe(original: Any, cursor: Any) -> Any:
    connection = cursor._conn
    in_flight = connections.in_flight_on(connection)
    if not _is_watched(connection) or (in_flight and in_flight.statements):
        return original(cursor)
    query = Query(SYSTEM, f'DESCRIBE "{cursor.name}"', list, _failure)
    statement = Statement(query, functools.partial(_describe_portal, cursor))
    return _send(connection, statement, original(cursor), cursor)


def _describe_portal(cursor: Any, real: Any) -> Outcome:
    real.send_describe_portal(cursor.name.encode(real._encoding))
    return connections.perform(real)


# `Cursor.stream`. Its node holds the rows that the program read.


class _RecordedStream:
    def __init__(self, statement: Statement, pgconn: Any) -> None:
        self.statement, self._pgconn = statement, pgconn
        self._head: Answer | None = None
        self._rows: list[Any] = []
        self._size = 0

    def add(self, result: Any) -> None:
        if self._head is None:
            self._head = connections.outcome_of(self._pgconn, [result]).read()
        if self._size <= MAX_RESULT_BYTES:
            self._rows += (rows := native.read_rows(result))
            self._size += sum(8 + len(cell or b"") for row in rows for cell in row)

    def end(self, *, is_partial: bool = True) -> None:
        head, rows = self._head or Answer([Result([], [], "")]), self._rows
        result = Result(head.results[0].columns, rows, f"SELECT {len(rows)}")
        answer = head._replace(results=[result], is_partial=is_partial)
        self.statement.outcome = Outcome(self._size, lambda: answer)
        self.statement.end()

    def fail(self, error: Exception, *, is_lost: bool) -> None:
        if self._head is None:
            self.statement.end(error, connection_lost=is_lost)
        else:
            self.end()
            statements.record_failure("FETCH", error, connection_lost=is_lost)


def _stream(
    original: Any, cursor: Any, query: Any, params: Any = None, **options: Any
) -> Steps[Any]:
    connection, steps = cursor._conn, original(cursor, query, params, **options)
    converted = _is_watched(connection) and not cursor.closed and _convert(cursor, query, params)
    if not converted:
        return (yield from steps)
    yield from connection._start_query()
    result_format = _format(cursor, options.get("binary"))
    statement = _Sent(connection, converted.query, result_format, converted)
    if (found := connections.stand_in_of(connection)) is not None:
        yield from found.start(statement)
        # It ended only when the program had read its rows, and had made other calls meanwhile.
        found.in_flight.stream = yield from found.answer(statement, waits_for_end=False)
        found.responder.answers.append(found.in_flight.stream)
    elif statement.begin(functools.partial(connections.setting_of, connection.pgconn)):
        stream = _RecordedStream(statement, connection.pgconn)
        assert statement.node is not None
        connections.recorded_on(connection).stream, statement.node.at_run_end = stream, stream.end
    try:
        yield from steps
    except driver().Error as error:
        if found is None:
            statement.end(error, connection_lost=connection.closed)
        raise


def _read_stream(original: Any, cursor: Any, first: bool) -> Steps[Any]:
    connection = cursor._conn
    in_flight, found = connections.in_flight_on(connection), connections.stand_in_of(connection)
    if in_flight is None or (stream := in_flight.stream) is None:
        return (yield from original(cursor, first))
    try:
        result = yield from original(cursor, first)
    except driver().Error as error:
        in_flight.stream = None
        if found is not None:
            raise answers.as_recorded(error, stream.error) from None
        stream.fail(error, is_lost=connection.closed)
        raise
    if result is None:
        in_flight.stream = None
    if found is None:
        stream.end(is_partial=False) if result is None else stream.add(result)
    elif result is None and stream.is_partial:
        # This has a node if the stream failed here. If not, the program has read too far.
        further = Statement(Query(SYSTEM, "FETCH", list), statements.cannot_perform)
        found.raise_error((yield from found.serve(further)))
    return result


def _try_cancel(original: Any, connection: Any, **options: Any) -> Any:
    """End the nodes in flight, when the driver gives up on their statements."""
    if (in_flight := connections.in_flight_on(connection)) is not None:
        stream, in_flight.stream, in_flight.was_interrupted = in_flight.stream, None, True
        if isinstance(stream, _RecordedStream):
            stream.end()
        for statement in in_flight.take_all():
            statement.end(sys.exc_info()[1])
    return original(connection, **options)
