"""Hooks on the methods of psycopg2's connections and cursors that send a statement.

Both are C types, whose methods are replaced in place. So the hooks reach every cursor factory, and
connections that were opened earlier.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import sys
from collections.abc import Callable, Iterable, Iterator
from types import ModuleType
from typing import Any

from playhead.boundary.database import MAX_RESULT_BYTES, Query
from playhead.boundary.entropy import type_dict
from playhead.boundary.patches import Patches
from playhead.boundary.scope import NULL_SCOPE, inside
from playhead.integrations.databases.postgres.libpq import answers, responder, stand_in, statements
from playhead.integrations.databases.postgres.libpq import psycopg2_connections as connections
from playhead.integrations.databases.postgres.libpq.answers import Answer
from playhead.integrations.databases.postgres.libpq.psycopg2_connections import (
    Psycopg2StandIn,
    driver,
)
from playhead.integrations.databases.postgres.libpq.psycopg2_parameters import snapshot
from playhead.integrations.databases.postgres.libpq.statements import SYSTEM, Outcome, Statement
from playhead.integrations.drivers.guarded_calls import stand_down

_IN_TRANSACTION = 2
_originals: dict[str, Any] = {}


def install(patches: Patches, psycopg2: ModuleType) -> None:
    connections.install(patches, psycopg2)
    connection, cursor = psycopg2.extensions.connection, psycopg2.extensions.cursor
    _originals.update(vars(cursor))
    _replace(patches, cursor, _execute, "execute")
    _replace(patches, cursor, _execute_many, "executemany")
    _replace(patches, cursor, _call_procedure, "callproc")
    _replace(patches, cursor, _fetch, "fetchone fetchmany fetchall scroll", if_named=True)
    _replace(patches, cursor, _unsupported, "copy_from copy_to copy_expert")
    _replace(patches, connection, _cursor, "cursor")
    _replace(patches, connection, _end_transaction, "commit rollback")
    _replace(patches, connection, _unsupported, "lobject poll")
    _replace(patches, connection, _unsupported, "tpc_begin tpc_prepare tpc_commit tpc_rollback")
    stand_down(patches, "psycopg2")


def install_for_replay(patches: Patches, psycopg2: ModuleType) -> None:
    connection, cursor = psycopg2.extensions.connection, psycopg2.extensions.cursor
    _replace(patches, cursor, _configure, "close", if_named=True)
    _replace(patches, connection, _configure, "reset get_transaction_status")
    _replace(patches, connection, _configure, "set_session set_isolation_level set_client_encoding")
    _replace(patches, connection, _cancel, "cancel")


def _replace(
    patches: Patches, owner: type, hook: Callable[..., Any], names: str, *, if_named: bool = False
) -> None:
    """Wrap methods in `hook(original, self, ...)`. With `if_named`, only for a named cursor."""
    is_finalizing = sys.is_finalizing

    def wrap(original: Any) -> Any:
        @functools.wraps(original)
        def method(self: Any, /, *args: Any, **kwargs: Any) -> Any:
            if (if_named and self.name is None) or not patches.active or is_finalizing():
                return original(self, *args, **kwargs)
            return hook(original, self, *args, **kwargs)

        return method

    for name in names.split():
        type_dict.replace(patches, owner, name, wrap(vars(owner)[name]))


def _failure(how: Any) -> Exception:
    return answers.failure(importlib.import_module("psycopg2.errors"), how)


def _is_watched(connection: Any) -> bool:
    return connections.stand_in_for_use(connection) is not None or statements.is_watched()


def _statement(text: str, read_parameters: Any = list, sql: Any = None) -> Statement:
    """Describe a statement. `sql` returns its text with the parameters merged in."""

    def perform(real: Any) -> Outcome:
        cursor = real.cursor()
        cursor.execute(sql() if sql else text)
        return connections.outcome_of(cursor)

    return Statement(Query(SYSTEM, text, read_parameters, _failure), perform)


def _prepare(cursor: Any, query: Any, given: Any) -> tuple[Statement, Any] | None:
    """Return a query's statement and the parameters to send, or None if the driver will raise."""
    encoding = connections.encoding_of(cursor.connection)
    mogrify = functools.partial(_originals["mogrify"], cursor)
    try:
        query = query if isinstance(query, str | bytes) else query.as_string(cursor)
        text = query if isinstance(query, str) else query.decode(encoding, "backslashreplace")
        parameters, read = snapshot(mogrify, text, given, encoding)
    except Exception:
        return None
    head = ""
    if cursor.name is not None:
        scroll = {None: "", True: " SCROLL", False: " NO SCROLL"}[cursor.scrollable]
        hold = " WITH HOLD" if cursor.withhold else ""
        head = f"DECLARE {_name_of(cursor)}{scroll} CURSOR{hold} FOR "
    statement = _statement(head + text, read, lambda: head.encode() + mogrify(query, parameters))
    return (statement, parameters) if text and not cursor.closed else None


def _name_of(cursor: Any) -> str:
    return '"{}"'.format(cursor.name.replace('"', '""'))


def _sending(
    connection: Any, statement: Statement, cursor: Any = None
) -> contextlib.AbstractContextManager[None]:
    """Return the block in which the driver sends the statement, and `cursor` gets its result."""
    found, text = connections.stand_in_for_use(connection), statement.query.statement
    if found is not None:
        return _serving(connection, found, statement)
    if connection.closed or responder.NEEDS_NO_ANSWER.match(text):
        return contextlib.nullcontext()
    if connection.async_ or statements.LISTENS.match(text):
        what = "asynchronous mode" if connection.async_ else "LISTEN"
        stand_in.report(connections.options_of(connection), f"psycopg2's {what}")
        return contextlib.nullcontext()
    return _Recording(connection, statement, cursor)


class _Recording:
    def __init__(self, connection: Any, statement: Statement, cursor: Any) -> None:
        self._connection, self._statement, self._cursor = connection, statement, cursor

    def __enter__(self) -> None:
        notices = self._connection.notices
        self._last_notice = notices[-1] if type(notices) is list and notices else None
        self._statement.begin(self._connection.get_parameter_status)

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        statement = self._statement
        if error is None and statement.node is not None:
            notices = self._new_notices() if self._connection.notices else ()
            if self._cursor is not None:
                statement.outcome = connections.outcome_of(self._cursor, notices, MAX_RESULT_BYTES)
            else:
                statement.outcome = statements.without_rows(statement.query.statement, notices)
        statement.end(error, connection_lost=bool(self._connection.closed))

    def _new_notices(self) -> list[dict[str, str]]:
        notices, found = self._connection.notices, []
        for notice in reversed(notices) if type(notices) is list else ():
            if notice is self._last_notice:
                break
            severity, _, text = str(notice).removesuffix("\n").partition(":  ")
            found.append({"severity": severity, "message_primary": text})
        return found[::-1]


@contextlib.contextmanager
def _serving(connection: Any, found: Psycopg2StandIn, statement: Statement) -> Iterator[None]:
    given: list[Answer] = []
    if not responder.NEEDS_NO_ANSWER.match(statement.query.statement):
        stand_in.run(found.start(statement))
        if found.is_live(statement):
            _begin_if_due(connection, found)
        given.append(stand_in.run(found.answer(statement)))
        if given[0].error and responder.ENDS.match(statement.query.statement):
            _begin_if_due(connection, found)  # Or else the driver would send nothing.
    with found.serving(connection):
        found.responder.answers.extend(given)
        try:
            yield
        except driver().Error as built:
            raise answers.as_recorded(built, given[0].error if given else None) from None
        finally:
            found.responder.answers.clear()


def _begin_if_due(connection: Any, found: Psycopg2StandIn) -> None:
    """Make the driver send its BEGIN now, and not with the next statement."""
    with found.serving(connection):
        _originals["execute"](driver().extensions.cursor(connection), "DEALLOCATE ALL")


def _execute(original: Any, cursor: Any, query: Any, vars: Any = None) -> Any:
    if not _is_watched(connection := cursor.connection):
        return original(cursor, query, vars)
    if (prepared := _prepare(cursor, query, vars)) is None:
        return _configure(original, cursor, query, vars)
    with _sending(connection, prepared[0], cursor):
        return original(cursor, query, prepared[1])


def _execute_many(original: Any, cursor: Any, query: Any, vars_list: Any) -> Any:
    """Make each row a node. The driver asks for the next row when it has the last one's result."""
    connection = cursor.connection
    if not (_is_watched(connection) and isinstance(vars_list, Iterable)):
        return _configure(original, cursor, query, vars_list)

    def each_row() -> Iterator[Any]:
        for row in vars_list:
            if (prepared := _prepare(cursor, query, row)) is None:
                row_in_flight.enter_context(_unanswered(connection))
            else:
                row_in_flight.enter_context(_sending(connection, prepared[0], cursor))
            yield row if prepared is None else prepared[1]
            row_in_flight.close()

    with contextlib.ExitStack() as row_in_flight:
        return original(cursor, query, each_row())


def _call_procedure(original: Any, cursor: Any, name: Any, parameters: Any = None) -> Any:
    if not _is_watched(connection := cursor.connection):
        return original(cursor, name, parameters)
    if isinstance(parameters, dict):
        arguments = [f'"{key}" := %({key})s' for key in parameters]
    else:
        arguments = ["%s"] * len(parameters or ())
    prepared = _prepare(cursor, f"SELECT * FROM {name}({', '.join(arguments)})", parameters)
    with _sending(connection, prepared[0], cursor) if prepared else _unanswered(connection):
        return original(cursor, name, parameters)


def _fetch(original: Any, cursor: Any, /, *args: Any, **kwargs: Any) -> Any:
    if cursor.closed or not _is_watched(cursor.connection):
        return original(cursor, *args, **kwargs)
    first = args[0] if args else kwargs.get("size", kwargs.get("value"))
    if original.__name__ == "scroll":
        is_absolute = "absolute" in (*args[1:], kwargs.get("mode"))
        action = f"MOVE {'ABSOLUTE ' * is_absolute}{first}"
    else:
        many = cursor.arraysize if first is None else first
        count = {"fetchone": 1, "fetchmany": many, "fetchall": "ALL"}[original.__name__]
        action = f"FETCH FORWARD {count}"
    with _sending(cursor.connection, _statement(f"{action} FROM {_name_of(cursor)}"), cursor):
        return original(cursor, *args, **kwargs)


def _cursor(original: Any, connection: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Give a named cursor a class whose iteration, which fetches from C, is hooked too."""
    if (args[0] if args else kwargs.get("name")) is None or not _is_watched(connection):
        return original(connection, *args, **kwargs)
    given = args[1] if len(args) > 1 else kwargs.pop("cursor_factory", None)
    factory = given or connection.cursor_factory or driver().extensions.cursor
    if isinstance(factory, type):
        factory = _with_hooked_iteration(factory)
    else:
        stand_in.report(
            connections.options_of(connection), "psycopg2's named cursor from a function"
        )
    return original(
        connection, args[0] if args else kwargs.pop("name"), factory, *args[2:], **kwargs
    )


@functools.cache
def _with_hooked_iteration(factory: type) -> type:
    original = factory.__next__  # type: ignore[attr-defined]

    def next_row(cursor: Any) -> Any:
        has_rows = cursor.pgresult_ptr is not None and cursor.rownumber < cursor.rowcount
        if has_rows or cursor.closed or not _is_watched(cursor.connection):
            return original(cursor)
        statement = _statement(f"FETCH FORWARD {cursor.itersize} FROM {_name_of(cursor)}")
        with _sending(cursor.connection, statement, cursor), contextlib.suppress(StopIteration):
            return original(cursor)
        raise StopIteration

    names = {"__module__": factory.__module__, "__slots__": (), "__next__": next_row}
    return type(factory)(factory.__name__, (factory,), names)


def _end_transaction(original: Any, connection: Any) -> Any:
    """Make a node even if nothing is sent: in a replay, a stubbed tool begins no transaction."""
    if not _is_watched(connection):
        return original(connection)
    with _unanswered(connection):
        if connection.autocommit and connection.status != _IN_TRANSACTION:
            return original(connection)
    with _sending(connection, _statement(original.__name__.upper())):
        return original(connection)


def _unanswered(connection: Any) -> contextlib.AbstractContextManager[object]:
    """Return a block for what is no node. In a replay it still must not reach a server."""
    found = connections.stand_in_for_use(connection)
    return contextlib.nullcontext() if found is None else found.serving(connection)


def _configure(original: Any, owner: Any, /, *args: Any, **kwargs: Any) -> Any:
    with _unanswered(getattr(owner, "connection", owner)):
        return original(owner, *args, **kwargs)


def _cancel(original: Any, connection: Any) -> None:
    if connections.stand_in_for_use(connection) is None:
        original(connection)


def _unsupported(original: Any, owner: Any, /, *args: Any, **kwargs: Any) -> Any:
    connection, name = getattr(owner, "connection", owner), original.__name__
    if statements.hooked_scope() is not None and not connection.closed:
        stand_in.report(connections.options_of(connection), f"psycopg2's {name}()")
    if (found := connections.stand_in_for_use(connection)) is None:
        return original(owner, *args, **kwargs)
    _begin_if_due(connection, found)
    real = found.catch_up()
    with inside(NULL_SCOPE):
        return original(real if owner is connection else real.cursor(), *args, **kwargs)
