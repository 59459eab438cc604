"""What the hooks know of one connection, and how they listen to what it receives."""

from __future__ import annotations

import weakref
from collections.abc import Sequence
from typing import Any

from playhead.boundary.database import MAX_RESULT_BYTES
from playhead.boundary.scope import Scope
from playhead.integrations.databases.postgres.asyncpg import answers
from playhead.integrations.databases.postgres.asyncpg.server_link import (
    ServerLink,
    really_in_transaction,
)
from playhead.integrations.databases.postgres.asyncpg.types import KnownTypes
from playhead.integrations.databases.postgres.messages import Column
from playhead.integrations.databases.scopes import current_scope, is_replay

_MAX_DESCRIBED = 1000


class Received:
    """The bytes that arrive while one statement runs. Past the limit they are only counted."""

    __slots__ = ("chunks", "size")

    def __init__(self) -> None:
        self.chunks: list[bytes] = []
        self.size = 0


class Session:
    """The hooks' state for one connection. It is kept on the protocol, which all calls reach."""

    def __init__(self, connection: Any) -> None:
        # A strong reference would keep a dropped connection from closing itself.
        self.connection: Any = weakref.ref(connection)
        self.protocol, self._transport = connection._protocol, connection._transport
        self.types = KnownTypes(self.protocol.get_settings())
        self.cursors: dict[str, Any] = {}
        """The parameters of each cursor of the current transaction, by the name of its portal."""
        self.last_columns: Sequence[Column] = ()
        """The columns of the last statement that a replay ran."""
        self.is_known_closed = False
        """Whether the program has closed the connection, or has been told that it is lost."""
        self.link = ServerLink()
        self.receivers: list[Received] = []
        self._columns: dict[Any, Sequence[Column] | None] = {}
        self._is_listening = False

    @staticmethod
    def of(connection: Any) -> Session:
        protocol = connection._protocol
        if (session := Session.on(protocol)) is None:
            session = protocol._playhead_session = Session(connection)
        return session

    @staticmethod
    def on(protocol: Any) -> Session | None:
        return getattr(protocol, "_playhead_session", None)

    def columns(self, state: Any) -> Sequence[Column] | None:
        """Return a prepared statement's columns, or None if it returns no rows."""
        if state not in self._columns:
            if len(self._columns) >= _MAX_DESCRIBED:
                self._columns = {k: v for k, v in self._columns.items() if k.refs}
            settings = self.types.settings
            self._columns[state] = [
                Column(name, kind.oid, answers.is_binary(settings, kind.oid, state))
                for name, kind in state._get_attributes()
            ] or None
        return self._columns[state]

    def listen(self, received: Received) -> None:
        """Collect what arrives in `received`, until that is removed from `receivers`."""
        if not self._is_listening:
            self._is_listening, self.protocol.data_received = True, self._on_data
            self._transport.set_protocol(self.protocol)  # uvloop looks the method up only here.
        self.receivers.append(received)

    def _on_data(self, data: bytes) -> None:
        # While the driver is cancelling, what arrives is the rest of an earlier answer.
        if self.receivers and not self.protocol._is_cancelling():
            for received in self.receivers:
                received.size += len(data)
                if received.size <= MAX_RESULT_BYTES:
                    received.chunks.append(data)
        type(self.protocol).data_received(self.protocol, data)

    def enter_replay(self, scope: Scope) -> None:
        """Have the protocol report the transaction of this replay, for as long as that lasts."""
        self.link.enter(scope.setup_scope())
        self.protocol.is_in_transaction = self._is_in_transaction

    def _is_in_transaction(self) -> bool:
        scope, link = current_scope(), self.link
        if link.in_transaction is not None and is_replay(scope) and link.is_in(scope.setup_scope()):
            return link.in_transaction
        return really_in_transaction(self.protocol)

    def lose(self) -> None:
        """Have the driver find that the server has hung up."""
        self.is_known_closed = True
        self._transport.abort()
        self.protocol.connection_lost(None)
