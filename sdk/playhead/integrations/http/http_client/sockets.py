"""A fake socket for an `http.client` connection whose responses come from a recording."""

from __future__ import annotations

import socket
import weakref
from typing import Any

from playhead.integrations.http.exchange import unobserved


class UnopenedSocket:
    """A lazy socket: it stores options, and opens the real connection on any other use."""

    # In a replay, the network guard may then refuse the connection.

    def __init__(self, connection: Any) -> None:
        self._connection = weakref.ref(connection)
        self._timeout = seconds_of(connection.timeout)
        self._options: list[tuple[Any, ...]] = []
        self._real: Any = None

    def settimeout(self, seconds: float | None) -> None:
        self._timeout = seconds
        if self._real is not None:
            self._real.settimeout(seconds)

    def gettimeout(self) -> float | None:
        return self._timeout

    def setsockopt(self, *option: Any) -> None:
        self._options.append(option)

    def shutdown(self, how: int) -> None:
        if self._real is not None:
            self._real.shutdown(how)

    def close(self) -> None:
        if self._real is not None:
            self._real.close()

    def open(self) -> Any:
        if self._real is None:
            connection: Any = self._connection()
            connection.sock = None
            with unobserved():
                connection.connect()
            self._real = connection.sock
            self._real.settimeout(self._timeout)
            for option in self._options:
                self._real.setsockopt(*option)
        return self._real

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.open(), name)


def seconds_of(timeout: Any) -> float | None:
    """Return a connection's `timeout` in seconds, resolving the sentinel for the default."""
    given = timeout is None or isinstance(timeout, int | float)
    return timeout if given else socket.getdefaulttimeout()
