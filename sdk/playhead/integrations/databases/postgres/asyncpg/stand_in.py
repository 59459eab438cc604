"""Makes connections for a replay. They are the driver's own objects, but have no socket."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Mapping
from typing import Any

from asyncpg import Record, connect_utils
from asyncpg.protocol import Protocol

from playhead.boundary.scope import active_scope
from playhead.integrations.databases.postgres import messages
from playhead.integrations.databases.scopes import is_replay

_ANONYMOUS = connect_utils._ConnectionParameters(
    **dict.fromkeys(connect_utils._ConnectionParameters._fields) | {"user": "", "database": ""}
)
_DEFAULT_SETTINGS = {"server_version": "16.0", "client_encoding": "UTF8"}
_TERMINATE = messages.message(b"X")
# The files and secrets that these arguments name need not exist where the run is replayed.
_NO_CREDENTIALS = {"ssl": "disable", "direct_tls": False, "password": ""}
_NO_ADDRESS = {"dsn": None, "host": "localhost", "port": 5432, "user": "postgres"}


class _Transport(asyncio.Transport):
    """Discards what the driver writes, and hangs up when the driver says goodbye."""

    def __init__(self, protocol: Any, loop: asyncio.AbstractEventLoop) -> None:
        super().__init__()
        self._protocol, self._loop = protocol, loop

    def write(self, data: Any) -> None:
        if data == _TERMINATE:
            self.abort()

    def abort(self) -> None:
        protocol, self._protocol = self._protocol, None
        if protocol is not None and not self._loop.is_closed():
            self._loop.call_soon(protocol.connection_lost, None)

    close = abort

    def is_closing(self) -> bool:
        return self._protocol is None


class StandInProtocol(Protocol):  # type: ignore[misc]
    """The protocol of a stand-in connection. Outside a replay it is closed, so pools replace it."""

    link: _Transport
    on_close: Callable[[], None] = staticmethod(lambda: None)

    def is_connected(self) -> bool:
        if super().is_connected() and is_replay(active_scope()):
            return True
        self.on_close()
        return False

    def connection_lost(self, error: Exception | None) -> None:
        super().connection_lost(error)
        self.on_close()


def connected_protocol(
    loop: asyncio.AbstractEventLoop,
    settings: Mapping[str, str] | None = None,
    record_class: type = Record,
) -> StandInProtocol:
    """Return a protocol that has been greeted as by a server with these settings."""
    protocol = StandInProtocol("", loop.create_future(), _ANONYMOUS, record_class, loop)
    protocol.link = _Transport(protocol, loop)
    protocol.connection_made(protocol.link)
    reported = _DEFAULT_SETTINGS | dict(settings or {})
    greeting = [messages.parameter_status(name, value) for name, value in reported.items()]
    protocol.data_received(b"".join([*greeting, messages.ready_for_query(b"I")]))
    return protocol


def connection(
    settings: Mapping[str, str] | None,
    *,
    loop: asyncio.AbstractEventLoop,
    connection_class: type,
    record_class: type,
    **arguments: Any,
) -> Any:
    """Return a stand-in connection, given the arguments of the driver's `_connect`."""
    parse, arguments = connect_utils._parse_connect_arguments, arguments | _NO_CREDENTIALS
    try:
        addresses, parameters, config = parse(**arguments)
    except (ValueError, LookupError, OSError):  # The whole DSN may be a placeholder.
        addresses, parameters, config = parse(**arguments | _NO_ADDRESS)
    protocol = connected_protocol(loop, settings, record_class)
    made = connection_class(protocol, protocol.link, loop, addresses[0], config, parameters)
    protocol.set_connection(made)
    return made
