"""Runs the commands of one PyMySQL connection: on the server, or from the recording."""

from __future__ import annotations

import contextlib
import sys
import warnings
from collections.abc import Callable, Iterator
from typing import Any

from playhead.boundary import seam, waits
from playhead.boundary.database import Query, QueryResult
from playhead.boundary.http import TransportFailure
from playhead.boundary.scope import (
    Call,
    CallEvent,
    MutedScope,
    Scope,
    active_scope,
    inside,
)
from playhead.integrations.databases.mysql import packets
from playhead.integrations.databases.mysql.responses import RecordedResponse, ServedResponse
from playhead.integrations.databases.queries import call_for
from playhead.integrations.databases.scopes import current_scope, is_replay

_ATTRIBUTE = "_playhead_link"
_GONE, _LOST = 2006, 2013


def describe(statement: str, parameters: Any = None) -> Call:
    return call_for(Query("mysql", statement, lambda: parameters or [], _failure))


def _failure(how: TransportFailure) -> Exception:
    reason = " (timed out)" if how == "timeout" else ""
    make: Callable[..., Exception] = sys.modules["pymysql.err"].OperationalError
    return make(_LOST, f"Lost connection to MySQL server during query{reason}")


class _NoSocket:
    """The socket of a connection that was opened in a replay, and reaches no server."""

    def close(self) -> None:
        pass


class Link:
    """What the hooks know of a connection. It holds no reference to it."""

    def __init__(self) -> None:
        self.is_busy = False
        """Whether a hooked method is running, so that the ones which it calls get no node."""
        self.is_skipping = False
        """Whether the driver is throwing away the rest of an unbuffered result."""
        self.response: RecordedResponse | ServedResponse | None = None
        self.source: tuple[str, Any] | None = None
        """The statement and parameters of which a cursor is making the SQL that it will send."""
        self._was_live = False
        self._owed: list[str] = []
        """Settings and rollbacks that a replay did not send, to send before the next command."""

    @staticmethod
    def of(connection: Any) -> Link:
        found: Link | None = vars(connection).get(_ATTRIBUTE)
        return found or vars(connection).setdefault(_ATTRIBUTE, Link())

    def run(self, connection: Any, call: Call | None, perform: Callable[[], Any]) -> Any:
        """Run a statement, as a node if this is in a run and there is a `call`."""
        self._finish_last_response(connection)
        scope = current_scope()
        if call is None or (reader := scope.node) is None or (node := seam.enter(call)) is None:
            return self._send(connection, scope, perform)
        seam.start(node)
        if node.stub is not None:
            with self._closing_if_lost(connection):
                stored = waits.advance(node, node.stub)[1]
            return self._serve(connection, stored, perform)
        response = RecordedResponse(node, reader, connection.encoding)
        try:
            result = self._send(connection, node, perform, response)
        except BaseException as error:
            self.response = None
            waits.end(node, error=error)
            raise
        if is_unfinished(connection):
            waits.wait_turn(node, node.turn(CallEvent.END))
            node.answered()
            node.at_run_end = response.cut_off
        else:
            self.response = None
            waits.end(node, response.result())
        return result

    def run_quietly(self, connection: Any, statement: str, perform: Callable[[], Any]) -> Any:
        """Run a command that needs no answer, such as a ping. It is a node only if it fails."""
        self._finish_last_response(connection)
        scope = current_scope()
        call, node = describe(statement), scope.node
        if not is_replay(scope):
            try:
                return self._send(connection, scope, perform)
            except sys.modules["pymysql.err"].Error as error:
                if node is not None and (failed := seam.enter(call)) is not None:
                    seam.start(failed)
                    waits.end(failed, error=error)
                raise
        if node is not None and node.next_call_failed(call):
            with self._closing_if_lost(connection):
                seam.cross(call, lambda: self._retry(connection, perform))
        if statement == "CONNECT":
            return connect_to_nothing(connection)
        status = connection.server_status
        if statement.startswith("SET AUTOCOMMIT"):
            status = status & ~packets.AUTOCOMMIT | packets.AUTOCOMMIT * connection.autocommit_mode
            connection.server_status = status
        if statement.startswith("SET") or (statement == "ROLLBACK" and self._was_live):
            self._owed.append(statement)
        return self._serve(connection, {"status": status}, perform)

    def _retry(self, connection: Any, perform: Callable[[], Any]) -> QueryResult:
        """Really run a command that failed in the recording, since its node is live."""
        self._send(connection, current_scope(), perform)
        return QueryResult(0, dict)

    def _serve(self, connection: Any, stored: dict[str, Any], perform: Callable[[], Any]) -> Any:
        status = connection.server_status
        served = packets.from_stored_response(stored, connection.encoding, status)
        self.response = ServedResponse(served)
        with self._busy():
            result = perform()
        if not is_stand_in(connection):
            connection.server_status = status  # The real server's has not changed.
        return result

    def _send(
        self,
        connection: Any,
        scope: Scope,
        perform: Callable[[], Any],
        response: RecordedResponse | None = None,
    ) -> Any:
        """Run a command on the server. In a replay, the network guard decides whether it may."""
        self.response = None
        is_muted = scope.node is not None and scope.format > 1
        with self._busy(), inside(MutedScope(scope) if is_muted else active_scope()):
            if is_stand_in(connection):
                self._owed.clear()
                connection._force_close()  # After its replay it stays closed, and pools reconnect.
                if is_replay(scope):
                    connection.connect()
            while self._owed and connection._sock is not None:
                connection.query(self._owed.pop(0))
            self._was_live, self.response = is_replay(scope), response
            return perform()

    def _finish_last_response(self, connection: Any) -> None:
        """Read the rest of the last response, as the driver does before it sends a command."""
        if is_unfinished(connection) and connection._sock is not None:
            if connection._result.unbuffered_active:
                warnings.warn("Previous unbuffered result was left incomplete", stacklevel=1)
                connection._result._finish_unbuffered_query()
            while connection._result.has_next:
                connection.next_result()
        self.drop_response()

    def drop_response(self) -> None:
        if isinstance(self.response, RecordedResponse):
            self.response.cut_off()
        self.response = None

    def end_if_read(self, connection: Any) -> None:
        """End the node of a response that was read after its statement returned, if it is whole."""
        response = self.response
        if isinstance(response, RecordedResponse) and not (
            self.is_busy or is_unfinished(connection)
        ):
            self.response = None
            if response.is_open:
                response.node.returned(response.result())

    @contextlib.contextmanager
    def _busy(self) -> Iterator[None]:
        self.is_busy = True
        try:
            yield
        finally:
            self.is_busy = False

    @contextlib.contextmanager
    def _closing_if_lost(self, connection: Any) -> Iterator[None]:
        """Leave the connection as the driver does after the error that a stub raises."""
        try:
            yield
        except sys.modules["pymysql.err"].Error as error:
            connection._result = None
            if error.args[:1] in ((_GONE,), (_LOST,)):
                connection._force_close()
            raise


def connect_to_nothing(connection: Any) -> None:
    connection._force_close()
    connection._sock, connection._closed, connection._result = _NoSocket(), False, None
    is_off = connection.autocommit_mode is not None and not connection.autocommit_mode
    connection.server_status = 0 if is_off else packets.AUTOCOMMIT


def is_stand_in(connection: Any) -> bool:
    return type(connection._sock) is _NoSocket


def is_unfinished(connection: Any) -> bool:
    result = connection._result
    return result is not None and bool(result.unbuffered_active or result.has_next)
