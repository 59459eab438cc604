"""How a psycopg2 connection gets a stand-in in a replay, and how its results are copied."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import math
import sys
import threading
import weakref
from collections.abc import Iterator, Mapping
from types import ModuleType
from typing import Any

from playhead.boundary.patches import Builtin, Patches
from playhead.boundary.scope import NULL_SCOPE, Scope, inside
from playhead.boundary.system.connections import GuardState
from playhead.integrations.databases.postgres.libpq import native, stand_in, statements
from playhead.integrations.databases.postgres.libpq.answers import Answer
from playhead.integrations.databases.postgres.libpq.stand_in import StandIn
from playhead.integrations.databases.postgres.libpq.statements import Outcome
from playhead.integrations.databases.scopes import muted

_STATUS = {2: b"T", 3: b"E"}
_WORD = ctypes.sizeof(ctypes.c_void_p)

_stand_ins: weakref.WeakKeyDictionary[Any, Psycopg2StandIn] = weakref.WeakKeyDictionary()


def driver() -> Any:
    return sys.modules["psycopg2"]


def _plain_connection(options: Mapping[str, Any]) -> Any:
    extensions = driver().extensions
    return extensions.connection(extensions.make_dsn(**options))


class Psycopg2StandIn(StandIn):
    client = "psycopg2"

    def __init__(self, options: Mapping[str, Any], settings: Mapping[str, str], *more: Any) -> None:
        super().__init__(options, settings, *more)
        self.codec = "utf-8"
        self.sending = threading.RLock()
        """Threads may share a connection, and each must get its own answer."""

    @property
    def encoding(self) -> str:
        return self.codec

    def connect(self) -> Any:
        real = _plain_connection(self.options)
        real.autocommit = True
        return real

    def execute(self, real: Any, statement: str) -> object:
        return real.cursor().execute(statement)

    def is_lost(self) -> bool:
        return self.real is None or bool(self.real.closed)

    def disconnect(self) -> None:
        self.real.close()

    def serving(self, connection: Any) -> contextlib.AbstractContextManager[object]:
        """Return a block in which whatever the connection sends goes to the responder."""
        return self.sending


class _ForOlder(Psycopg2StandIn):
    """The stand-in for a real connection from before the replay.

    psycopg2 keeps its `PGconn` and the state of its transaction in C. For the length of each
    statement they are exchanged with those of a twin, which is connected to the responder.
    """

    def __init__(self, connection: Any, replay: Scope) -> None:
        options = {**connection.info.dsn_parameters, "password": connection.info.password}
        settings = statements.read_settings(connection.get_parameter_status)
        super().__init__(options, settings, _STATUS.get(connection.info.transaction_status, b"I"))
        self.replayer = weakref.ref(replay.owner)
        self._twin = _plain_connection(self.address)
        _int_member(self._twin, "status").value = connection.status

    @contextlib.contextmanager
    def serving(self, connection: Any) -> Iterator[None]:
        def exchange() -> None:
            for own, twins in pairs:
                own.value, twins.value = twins.value, own.value

        with self.sending:
            pairs = list(zip(_state_of(connection), _state_of(self._twin), strict=True))
            exchange()
            try:
                yield
            finally:
                exchange()
                if self._twin.closed:
                    _stand_ins.pop(connection, None)


def _state_of(connection: Any) -> list[Any]:
    size = driver().extensions.connection.__basicsize__
    words = (ctypes.c_void_p.from_address(id(connection) + at) for at in range(0, size, _WORD))
    [pgconn] = [word for word in words if word.value == connection.pgconn_ptr]
    return [pgconn, _int_member(connection, "status"), _int_member(connection, "closed")]


def _int_member(connection: Any, name: str) -> Any:
    """Return the memory of a read-only attribute. Its offset is in the descriptor's `d_member`."""
    descriptor = vars(driver().extensions.connection)[name]
    member = ctypes.c_size_t.from_address(id(descriptor) + object.__basicsize__ + 3 * _WORD)
    offset = ctypes.c_ssize_t.from_address(member.value + 2 * _WORD).value
    found = ctypes.c_int.from_address(id(connection) + offset)
    if found.value != getattr(connection, name):
        raise RuntimeError(f"psycopg2 keeps a connection's {name} in an unknown place")
    return found


def encoding_of(connection: Any) -> str:
    return _codec(connection.encoding)


@functools.cache
def _codec(encoding: str) -> str:
    name = str(driver().extensions.encodings.get(encoding, "utf-8"))
    return "utf-8" if name == "ascii" else name


def stand_in_for_use(connection: Any) -> Psycopg2StandIn | None:
    """Return the stand-in of an open connection in a replay. Elsewhere, close one that has it."""
    if not GuardState.installed:
        return None
    found = _stand_ins.get(connection)
    if (replay := statements.current_replay()) is None:
        if found is not None and not isinstance(found, _ForOlder):
            driver().extensions.connection.close(connection)
        return None
    if connection.closed or connection.async_:
        return None
    if found is None or (isinstance(found, _ForOlder) and found.replayer() is not replay.owner):
        found = _stand_ins[connection] = _ForOlder(connection, replay)
    found.codec = encoding_of(connection)
    return found


def options_of(connection: Any) -> Mapping[str, Any]:
    if (found := _stand_ins.get(connection)) is not None:
        return found.options
    return {"host": connection.info.host, "port": connection.info.port}


@functools.cache
def _libpq() -> Any:
    return native.library(driver()._psycopg.__file__)


def outcome_of(cursor: Any, notices: Any = (), limit: float = math.inf) -> Outcome:
    """Copy the outcome of a cursor's last statement. Past `limit` bytes it cannot be read."""
    encoding = encoding_of(cursor.connection)
    if (address := cursor.pgresult_ptr) is None:
        return statements.without_rows(cursor.statusmessage or "", notices)
    size = _libpq().PQresultMemorySize(address)
    copy = native.CopiedResult(_libpq(), address) if size <= limit else None
    return Outcome(
        size, lambda: Answer([native.read_result(copy, encoding)], encoding, {}, notices)
    )


def install(patches: Patches, psycopg2: ModuleType) -> None:
    _libpq()  # If this raises, the hook is reported as incompatible.
    original = psycopg2._connect

    def connect(dsn: str, connection_factory: Any = None, **options: Any) -> Any:
        def real(dsn: str = dsn) -> Any:
            return original(dsn, connection_factory=connection_factory, **options)

        if not patches.active or (scope := statements.hooked_scope()) is None:
            return real()
        given = psycopg2.extensions.parse_dsn(dsn)
        if any(options.values()):
            stand_in.report(given, "psycopg2's asynchronous mode")
            return real()
        if (replay := statements.current_replay()) is None:
            connection = statements.connecting(scope, real)
            statements.store_settings(connection.get_parameter_status)
            return connection

        def to_responder() -> Any:
            found = Psycopg2StandIn(given, stand_in.recorded_settings(replay))
            with inside(NULL_SCOPE):
                connection = real(psycopg2.extensions.make_dsn(**found.address))
            _stand_ins[connection] = found
            return connection

        return statements.connecting(scope, to_responder)

    patches.replace(psycopg2, "_connect", Builtin(original, connect))


def install_for_pools(patches: Patches, pools: ModuleType) -> None:
    for pool in (pools.AbstractConnectionPool, pools.SimpleConnectionPool):
        prefix = "_" if pool is pools.AbstractConnectionPool else ""
        patches.around(pool, f"{prefix}getconn")(_get)
        patches.around(pool, f"{prefix}putconn")(_put)


def _get(original: Any, pool: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Drop the stand-ins that have outlived their replay."""
    if _stand_ins and statements.current_replay() is None:
        pool._pool[:] = [x for x in pool._pool if type(_stand_ins.get(x)) is not Psycopg2StandIn]
    return original(pool, *args, **kwargs)


def _put(original: Any, pool: Any, conn: Any, *args: Any, **kwargs: Any) -> Any:
    """Mute the ROLLBACK, which a pool sends only if it is to keep the connection."""
    if statements.hooked_scope() is None:
        return original(pool, conn, *args, **kwargs)
    with muted():
        if stand_in_for_use(conn) is not None:
            conn.rollback()
        return original(pool, conn, *args, **kwargs)
