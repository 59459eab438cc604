"""Lets a connection in a replay reach the real server, for the statements that run live.

A live statement must meet the session that the program believes it has. So the settings and the
transaction that were only served are first sent for real, and so is that transaction's end.
"""

from __future__ import annotations

import contextlib
import re
import weakref
from collections.abc import Awaitable, Callable
from typing import Any

from asyncpg.protocol import protocol

from playhead.boundary.scope import Scope, inside
from playhead.integrations.databases.postgres.asyncpg.scopes import UNGUARDED, DriverScope

_BEGINS = re.compile(r"\s*(?:BEGIN|START\s+TRANSACTION)\b", re.I)
_ENDS = re.compile(r"\s*(?:COMMIT|END|ROLLBACK|ABORT)\b(?![^;]*\b(?:TO|AND\s+CHAIN)\b)", re.I)
# One statement that changes nothing but the session.
_REPEATABLE = re.compile(
    r"\s*(?:BEGIN|START|SAVEPOINT|RELEASE|COMMIT|END|ROLLBACK|ABORT|SET|RESET)\b"
    r"(?!\s+PREPARED)[^;]*;?\s*",
    re.I,
)


def leaves_transaction(statement: str, *, was_in_one: bool) -> bool:
    """Return whether there is a transaction after a statement, going by its first words."""
    return not _ENDS.match(statement) if was_in_one else bool(_BEGINS.match(statement))


really_in_transaction: Callable[[Any], bool] = protocol.BaseProtocol.is_in_transaction
"""Returns what the server last told a protocol, whatever a replay has served since."""


def _has_transaction(real: Any) -> bool:
    return not real.is_closed() and really_in_transaction(real._protocol)


def address_of(connection: Any) -> tuple[str, int | None]:
    address = connection._addr
    return (address, None) if isinstance(address, str) else (address[0], address[1])


class ServerLink:
    """One connection's state in a replay, and the real connection that it uses if it must."""

    def __init__(self) -> None:
        self.connect: Callable[[], Awaitable[Any]] | None = None
        """Opens the real connection for a stand-in. None if the program's own one is real."""
        self.codecs: list[Callable[[Any], Awaitable[Any]]] = []
        """The program's calls that set codecs, which the real connection has not had yet."""
        self.in_transaction: bool | None = None
        """Whether the served statements have left a transaction open. None before the first."""
        self._unsent: list[str] = []
        self._before_transaction = 0
        self._has_begun = False
        """Whether a live statement has run in the transaction that is open."""
        self._opened: Any = None
        self._replay: Callable[[], object] = lambda: None

    def is_in(self, replay: Scope) -> bool:
        return self._replay() is replay

    def enter(self, replay: Scope) -> None:
        """Forget what an earlier replay has served. `replay` is any one scope of each."""
        if not self.is_in(replay):
            self._replay, self.in_transaction, self._unsent = weakref.ref(replay), None, []

    async def real(self, connection: Any, scope: Scope) -> Any:
        """Return a real connection that stands where `connection` does, if `scope` allows one."""
        with inside(DriverScope(scope)):
            if self.connect is not None and self._opened is None:
                self._opened = await self.connect()
            real = self._opened or connection
            scope.check_network(*address_of(real), "asyncpg")
            await self._catch_up(real)
        return real

    async def served(self, connection: Any, statement: str, *, in_transaction: bool) -> None:
        """Note a statement that was answered without the server."""
        was_in_one, self.in_transaction = self.in_transaction, in_transaction
        if not was_in_one:
            self._before_transaction = len(self._unsent)
        if _REPEATABLE.fullmatch(statement):
            self._unsent.append(statement)
        elif statement.endswith("RESET ALL;"):  # A pool is taking the connection back.
            self._unsent.append("RESET ALL")
        if was_in_one and not in_transaction:
            real = self._opened if self.connect else connection
            if real is not None and self._has_begun and _has_transaction(real):
                with inside(UNGUARDED):
                    await self._catch_up(real)
            del self._unsent[self._before_transaction :]
            self._has_begun = False

    def ran_live(self, real: Any) -> None:
        self.in_transaction = self._has_begun = _has_transaction(real)

    async def _catch_up(self, real: Any) -> None:
        self._before_transaction = 0
        while self.codecs:
            await self.codecs.pop(0)(real)
        while self._unsent:
            await real.execute(self._unsent.pop(0))

    def close(self) -> None:
        opened, self._opened = self._opened, None
        if opened is not None:
            with inside(UNGUARDED), contextlib.suppress(RuntimeError):
                opened.terminate()  # It raises if the event loop is closed.
