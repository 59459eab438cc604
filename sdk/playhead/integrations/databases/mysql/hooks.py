"""The patches on PyMySQL's connections and cursors. `link.py` does the work."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable
from datetime import date, time, timedelta
from decimal import Decimal
from functools import partial
from types import ModuleType
from typing import Any

from playhead.boundary import seam
from playhead.boundary.database import QueryResult
from playhead.boundary.patches import Patches
from playhead.boundary.scope import NULL_SCOPE, active_node, active_scope, inside
from playhead.integrations.databases.mysql import packets
from playhead.integrations.databases.mysql.link import (
    Link,
    connect_to_nothing,
    describe,
    is_stand_in,
)
from playhead.integrations.databases.mysql.responses import RecordedResponse, ServedResponse
from playhead.integrations.databases.scopes import is_replay

_IMMUTABLE = (type(None), int, float, str, bytes, date, time, timedelta, Decimal)
_SENDS_A_FILE = re.compile(r"(?:^|;)\s*LOAD\s+(?:DATA|XML)\s+(?:\w+\s+)?LOCAL\s+INFILE\b", re.I)
_NOT_RECORDED = (
    "This statement was served from a recording, which does not hold these rows. Fetch them inside "
    'the run and record it again, or run the statement too, with live="db".'
)

# What each method of a connection sends, given the connection and the method's arguments.
_STATEMENTS: dict[str, Callable[..., str]] = {
    "begin": lambda _: "BEGIN",
    "commit": lambda _: "COMMIT",
    "rollback": lambda _: "ROLLBACK",
    "show_warnings": lambda _: "SHOW WARNINGS",
    "select_db": lambda _, db: f"USE {db}",
}
_QUIET_STATEMENTS: dict[str, Callable[..., str]] = {
    "connect": lambda *_, **__: "CONNECT",
    "ping": lambda *_, **__: "PING",
    "_send_autocommit_mode": lambda own: f"SET AUTOCOMMIT = {own.autocommit_mode:d}",
    "set_character_set": lambda _, charset, collation=None: (
        f"SET NAMES {charset} COLLATE {collation}" if collation else f"SET NAMES {charset}"
    ),
}


def install(patches: Patches, pymysql: ModuleType) -> None:
    connection, result = pymysql.connections.Connection, pymysql.connections.MySQLResult
    for name, statement in (_STATEMENTS | _QUIET_STATEMENTS).items():
        patches.around(connection, name)(partial(_command, statement, name in _QUIET_STATEMENTS))
    patches.around(connection, "query")(_query)
    patches.around(connection, "next_result")(_next_result)
    patches.around(connection, "close")(_close)
    patches.around(connection, "_execute_command")(_write_command)
    patches.around(connection, "_read_packet")(_read_packet)
    patches.around(connection, "get_server_info")(partial(_fact, "server_version"))
    patches.around(connection, "thread_id")(partial(_fact, "thread_id"))
    patches.replace(connection, "open", property(partial(_is_open, connection.open.fget)))
    patches.around(result, "_read_rowdata_packet_unbuffered")(partial(_read_rows, False))
    patches.around(result, "_finish_unbuffered_query")(partial(_read_rows, True))
    for name in ("execute", "executemany"):
        patches.around(pymysql.cursors.Cursor, name)(_execute)


# Sending commands.


def _command(
    statement_of: Callable[..., str],
    is_quiet: bool,
    original: Any,
    connection: Any,
    *args: Any,
    **kwargs: Any,
) -> Any:
    link, perform = Link.of(connection), partial(original, connection, *args, **kwargs)
    statement = statement_of(connection, *args, **kwargs)
    if link.is_busy:
        reconnects = statement == "CONNECT" and isinstance(link.response, ServedResponse)
        return connect_to_nothing(connection) if reconnects else perform()
    if is_quiet or (statement == "ROLLBACK" and active_node() is None):  # A pool's reset.
        return link.run_quietly(connection, statement, perform)
    return link.run(connection, describe(statement), perform)


def _execute(original: Any, cursor: Any, query: Any, args: Any = None) -> Any:
    """Note the statement and its parameters, before the driver puts them into one text."""
    is_plain = isinstance(query, str) and isinstance(args, tuple | list | dict)
    if not (is_plain and cursor.connection and active_node()):
        return original(cursor, query, args)
    link = Link.of(cursor.connection)
    link.source = query, args
    try:
        return original(cursor, query, args)
    finally:
        link.source = None


def _query(original: Any, connection: Any, sql: Any, unbuffered: bool = False) -> Any:
    link, perform = Link.of(connection), partial(original, connection, sql, unbuffered)
    if link.is_busy:
        return perform()
    if (node := active_node()) is None:
        return link.run(connection, None, perform)
    if (source := link.source) is None:
        text = sql if isinstance(sql, str) else sql.decode(connection.encoding, "surrogateescape")
        source = text, []
    else:  # A long `executemany` is sent in several parts. The first has all the parameters.
        link.source = source[0], []
    if _SENDS_A_FILE.search(source[0]) and not is_replay(node):
        node.unsupported("MySQL's LOAD DATA LOCAL")
        return link.run(connection, None, perform)
    return link.run(connection, describe(source[0], _copied(connection, source[1])), perform)


def _copied(connection: Any, value: Any) -> Any:
    """Return parameters as they are now. An object of another type is the SQL that it becomes."""
    if isinstance(value, _IMMUTABLE):
        return value
    if isinstance(value, dict):
        # SQLAlchemy's names are of a subclass, which would hide them from redaction.
        return {
            str.__str__(name) if isinstance(name, str) else name: _copied(connection, item)
            for name, item in value.items()
        }
    if isinstance(value, tuple | list):
        return [_copied(connection, item) for item in value]
    if isinstance(value, set | frozenset):
        return sorted((_copied(connection, item) for item in value), key=repr)
    return bytes(value) if isinstance(value, bytearray) else connection.escape(value)


def _write_command(original: Any, connection: Any, *args: Any) -> None:
    link = Link.of(connection)
    if not link.is_busy:  # Code that speaks the protocol itself. The network guard sees to it.
        link.drop_response()
    if connection._sock and isinstance(link.response, ServedResponse):
        connection._result = None
    else:
        original(connection, *args)


def _close(original: Any, connection: Any) -> None:
    link, scope = Link.of(connection), active_scope()
    if not isinstance(link.response, ServedResponse):
        link.drop_response()
    if is_stand_in(connection) or is_replay(scope):
        connection._force_close()  # So that no goodbye is sent.
    with inside(NULL_SCOPE if active_node() and not is_replay(scope) else scope):
        original(connection)


def _is_open(original: Any, connection: Any) -> bool:
    has_outlived_its_replay = is_stand_in(connection) and not is_replay(active_scope())
    return bool(original(connection)) and not has_outlived_its_replay


def _fact(name: str, original: Any, connection: Any) -> Any:
    """Record or serve what the server said as it was connected to, as part of the set-up."""
    if (node := active_node()) is None:
        return original(connection)

    def ask() -> QueryResult:
        value = original(connection)
        return QueryResult(0, lambda: {"columns": [[name]], "rows": [{name: value}]})

    with inside(node if name == "thread_id" else node.setup_scope()):
        result = seam.cross(describe(name), ask)
    return (result.read() if type(result) is QueryResult else result)["rows"][0][name]


# Reading responses.


def _read_packet(original: Any, connection: Any, *args: Any) -> Any:
    link = Link.of(connection)
    if (response := link.response) is None:
        return original(connection, *args)
    if isinstance(response, ServedResponse):
        return _serve_packet(connection, response.next(is_skipped=link.is_skipping), *args)
    if not (link.is_busy or link.is_skipping):
        response.check_reader()
    try:
        packet = original(connection, *args)
    except sys.modules["pymysql.err"].Error as error:
        _keep_error(response, error)
        raise
    if response.is_open:
        response.add(packet.get_all_data(), is_skipped=link.is_skipping)
    return packet


def _keep_error(response: RecordedResponse, error: Any) -> None:
    if response.is_open and len(error.args) == 2:
        state = getattr(error, "sqlstate", None)
        message = f"#{state}{error.args[1]}" if state else error.args[1]
        packet = packets.error_packet({"number": error.args[0], "message": message})
        response.add(packet, is_skipped=False)


def _serve_packet(connection: Any, data: bytes, packet_type: Any = None) -> Any:
    pymysql = sys.modules["pymysql"]
    if data == packets.GAP:
        error = pymysql.err.OperationalError(0, _NOT_RECORDED)
        if active_node() is not None:  # No such call is ever recorded, so a replay stops here.
            seam.cross(describe("FETCH"), lambda: None)
        raise error
    packet = (packet_type or pymysql.protocol.MysqlPacket)(data, connection.encoding)
    if packet.is_error_packet():
        if connection._result is not None:
            connection._result.unbuffered_active = False
        packet.raise_for_error()
    return packet


def _read_rows(is_skipping: bool, original: Any, result: Any) -> Any:
    if (connection := result.connection) is None:
        return original(result)
    link = Link.of(connection)
    link.is_skipping = is_skipping
    try:
        return original(result)
    finally:
        link.is_skipping = False
        link.end_if_read(connection)


def _next_result(original: Any, connection: Any, *args: Any, **kwargs: Any) -> Any:
    try:
        return original(connection, *args, **kwargs)
    finally:
        Link.of(connection).end_if_read(connection)
