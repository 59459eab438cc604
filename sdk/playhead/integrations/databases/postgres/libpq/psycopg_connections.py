"""What the hooks keep for a psycopg 3 connection, and how one connects and waits in a replay."""

from __future__ import annotations

import asyncio
import functools
import select
import sys
import weakref
from collections import deque
from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import Any

from playhead.boundary.patches import Patches
from playhead.boundary.scope import NULL_SCOPE, Scope, current, inside
from playhead.integrations.databases.postgres.libpq import answers, native, stand_in, statements
from playhead.integrations.databases.postgres.libpq.answers import Answer
from playhead.integrations.databases.postgres.libpq.stand_in import StandIn, Step, Steps
from playhead.integrations.databases.postgres.libpq.statements import Outcome, Statement
from playhead.integrations.databases.postgres.messages import ERROR_FIELDS
from playhead.integrations.databases.scopes import current_scope

_BAD, _ACTIVE, _FATAL_ERROR = 1, 1, 7
_STATUS = {2: b"T", 3: b"E"}
_PARSING_SETTINGS = tuple(name.encode() for name in answers.PARSING_SETTINGS)
_NO_NOTICES: Sequence[Any] = ()
_RECORDED, STAND_IN = "_playhead_recorded", "_playhead_stand_in"

_connecting: dict[tuple[bytes, bytes], PsycopgStandIn] = {}
"""The stand-ins that have no `Connection` yet, by their responder's host and port."""


def driver() -> Any:
    return sys.modules["psycopg"]


class InFlight:
    """The statements that a connection has sent, and whose nodes are still open."""

    def __init__(self) -> None:
        self.statements: deque[Statement] = deque()
        self.answered: list[Statement] = []
        """In a pipeline, those whose results have come before the program asked for them."""
        self.notices: list[dict[str, str]] = []
        self.results_so_far = 0
        self.is_syncing = self.was_interrupted = False
        self.stream: Any = None
        self.settings: dict[str, str] = {}
        """The server's settings as of the last statement. It is replaced when they change."""
        self.raw_settings: tuple[bytes | None, ...] = ()

    def on_notice(self, diagnostic: Any) -> None:
        if self.statements:
            self.notices.append(answers.diagnostics_of(diagnostic))

    def take_all(self) -> list[Statement]:
        taken, self.answered = [*self.answered, *self.statements], []
        self.statements.clear()
        return taken


class PsycopgStandIn(StandIn):
    """`pgconn` leads to the responder. `older` is the real one of a connection from before."""

    client = "psycopg"

    def __init__(self, options: Mapping[str, Any], replay: Scope, older: Any = None) -> None:
        if older is None:
            super().__init__(options, stand_in.recorded_settings(replay))
        else:
            settings = statements.read_settings(functools.partial(setting_of, older))
            super().__init__(options, settings, _STATUS.get(older.transaction_status, b"I"))
        self.real, self.is_for_older = older, older is not None
        self.replayer = weakref.ref(replay.owner)
        self.pgconn: Any = None
        self.in_flight = InFlight()
        self.is_direct = False
        """Whether the driver works on the real connection for now, as for a COPY that is live."""

    @property
    def encoding(self) -> str:
        return encoding_of(self.pgconn)

    def connect(self) -> Any:
        return _open(self.options)

    def execute(self, real: Any, statement: str) -> object:
        return real.exec_(statement.encode(self.encoding))

    def is_lost(self) -> bool:
        return bool(self.real is None or self.real.status == _BAD)

    def disconnect(self) -> None:
        if not self.is_for_older:
            self.real.finish()

    def raise_error(self, answer: Answer) -> None:
        """Raise the error of a step that the responder has no part in."""
        if getattr(answer.error, "connection_lost", False):
            self.pgconn.finish()
        if fields := getattr(answer.error, "diagnostics", None):
            codes = {name: ord(code) for code, name in ERROR_FIELDS.items()}
            info = {codes[name]: value.encode() for name, value in fields.items()}
            vars(answer.error)["_info"] = info  # `diag` reads this.
        if answer.error is not None:
            raise answer.error

    def go_direct(self) -> None:
        self.catch_up().notify_handler = self.pgconn.notify_handler
        self.is_direct = True


def _open(options: Mapping[str, Any]) -> Any:
    """Return a new `PGconn`. `PGconn.connect` would hold the GIL, which the responder needs."""
    psycopg = driver()
    steps = psycopg.generators.connect(psycopg.conninfo.make_conninfo("", **options))
    return psycopg.waiting.wait_conn(steps, interval=0.1)


def encoding_of(pgconn: Any) -> str:
    return codec(pgconn.parameter_status(b"client_encoding") if pgconn.status != _BAD else None)


@functools.cache
def codec(encoding: bytes | None) -> str:
    name = driver()._encodings.pg2pyenc(encoding or b"UTF8")
    return "utf-8" if name == "ascii" else str(name)


def setting_of(pgconn: Any, name: str) -> str | None:
    value = pgconn.parameter_status(name.encode())
    return None if value is None else str(value.decode(errors="replace"))


@functools.cache
def _libpq() -> Any:
    pq = driver().pq
    if pq.__impl__ == "python":
        return native.library(pq._pq_ctypes.pq._name)
    return native.library(sys.modules[f"psycopg_{pq.__impl__}.pq"].__file__ or "")


def outcome_of(pgconn: Any, results: Sequence[Any], in_flight: InFlight | None = None) -> Outcome:
    """Return the outcome of `PGresult` objects, which never change."""
    settings, notices = tuple(map(pgconn.parameter_status, _PARSING_SETTINGS)), _NO_NOTICES
    if in_flight is not None:
        notices = in_flight.notices
        if settings != in_flight.raw_settings:
            in_flight.raw_settings = settings
            in_flight.settings = statements.read_settings(functools.partial(setting_of, pgconn))

    def read() -> Answer:
        named = dict(zip(answers.PARSING_SETTINGS, settings, strict=True))
        encoding = codec(named["client_encoding"])
        copied = [native.read_result(each, encoding) for each in results]
        return Answer(copied, encoding, {k: v.decode() for k, v in named.items() if v}, notices)

    size = 0
    for each in results:
        size += each.ntuples and _libpq().PQresultMemorySize(each.pgresult_ptr)
    return Outcome(size, read)


def perform(real: Any) -> Outcome:
    """Wait for the results of what has been sent on a real `PGconn`."""
    psycopg = driver()
    results = psycopg.waiting.wait(psycopg.generators.execute(real), real.socket, interval=0.1)
    for result in results:
        if result.status == _FATAL_ERROR:
            raise psycopg.errors.error_from_result(result, encoding=real._encoding)
    return outcome_of(real, results)


def recorded_on(connection: Any) -> InFlight:
    """Return the statements in flight on a real connection."""
    found: InFlight | None = connection.__dict__.get(_RECORDED)
    if found is None:
        found = connection.__dict__[_RECORDED] = InFlight()
        connection.add_notice_handler(found.on_notice)
        if not connection.closed:
            outcome_of(connection.pgconn, [], found)  # It reads the settings.
    return found


def in_flight_on(connection: Any) -> InFlight | None:
    found = stand_in_of(connection)
    return connection.__dict__.get(_RECORDED) if found is None else found.in_flight


def stand_in_of(connection: Any) -> PsycopgStandIn | None:
    """Return the connection's stand-in. One for an older connection exists only for its replay."""
    found: PsycopgStandIn | None = connection.__dict__.get(STAND_IN)
    if found is not None and found.is_for_older:
        replay = statements.current_replay()
        return found if replay is not None and replay.owner is found.replayer() else None
    return found


def options_of(connection: Any) -> Mapping[str, Any]:
    if (found := stand_in_of(connection)) is not None:
        return found.options
    return {"host": connection.info.host, "port": connection.info.port}


def _stand_in_for_use(connection: Any) -> PsycopgStandIn | None:
    """Return the stand-in of a connection that is about to be used, and make one if need be."""
    found, replay = stand_in_of(connection), statements.current_replay()
    if found is not None and replay is None:
        found.pgconn.finish()
    elif found is not None and found.is_direct:
        found.is_direct = found.real.transaction_status == _ACTIVE
    elif found is None and replay is not None and not connection.closed:
        older = connection.pgconn
        found = PsycopgStandIn(options_of(connection), replay, older)
        found.pgconn = pgconn = _open(found.address)
        pgconn.notice_handler = older.notice_handler
        if older.pipeline_status:
            pgconn.enter_pipeline_mode()
        connection.__dict__[STAND_IN] = found
    return found


def unlocked(connection: Any, steps: Steps[None]) -> Steps[None]:
    """Wait for a statement's turn without the connection's lock, which an earlier one may need."""
    if connection._pipeline is not None or not connection.lock.locked():
        return (yield from steps)
    connection.lock.release()
    try:
        yield from steps
    finally:
        yield Step(connection.lock.acquire, lambda: _acquire(connection.lock), ())


async def _acquire(lock: asyncio.Lock) -> None:
    """Take the lock even if cancelled meanwhile, since the driver is going to release it."""
    cancellation = None
    while True:
        try:
            await lock.acquire()
            break
        except asyncio.CancelledError as error:
            cancellation = error
    if cancellation is not None:
        raise cancellation


def install(patches: Patches, psycopg: ModuleType) -> None:
    sync, asynchronous = psycopg.Connection, psycopg.AsyncConnection
    _libpq()  # If this raises, the hook is reported as incompatible.
    bound = psycopg.connect
    _around_class_method(patches, sync, "connect", _connect)
    patches.rebind({id(bound): sync.connect}, lambda name: True)
    _around_class_method(patches, asynchronous, "connect", _connect_async)
    patches.around_coroutine(asynchronous, "wait", _wait_async)
    for each in (sync, asynchronous):
        patches.around(each, "notifies")(_notifies)


def install_for_replay(patches: Patches, psycopg: ModuleType) -> None:
    """Patch what only a replay needs, and would otherwise slow every use of a connection."""
    base = psycopg.BaseConnection
    patches.around(psycopg.Connection, "wait")(_wait)
    _around_class_method(patches, psycopg.Connection, "_get_connection_params", _redirect)
    _around_class_method(
        patches, psycopg.AsyncConnection, "_get_connection_params", _redirect_async
    )

    @patches.around(base, "__init__")
    def adopt(original: Any, connection: Any, pgconn: Any, *args: Any, **kwargs: Any) -> None:
        if _connecting and (found := _connecting.pop((pgconn.host, pgconn.port), None)):
            found.pgconn, connection.__dict__[STAND_IN] = pgconn, found
        original(connection, pgconn, *args, **kwargs)

    @patches.around(base, "_should_cancel")
    def should_cancel(original: Any, connection: Any) -> bool:
        is_served = stand_in_of(connection) or statements.current_replay()
        return bool(original(connection) and not is_served)

    def keep(owner: Any, pgconn: Any) -> None:
        owner.__dict__["pgconn"] = pgconn

    def of_connection(owner: Any) -> Any:
        return owner._conn.pgconn

    patches.replace(base, "pgconn", property(_pgconn, keep))
    for owner in (psycopg.Pipeline.__base__, psycopg.Transaction.__base__):
        patches.replace(owner, "pgconn", property(of_connection, keep))
    cursor = psycopg.Cursor.__base__
    patches.replace(cursor, "_pgconn", property(of_connection, vars(cursor)["_pgconn"].__set__))


def _pgconn(connection: Any) -> Any:
    """Return the `PGconn` that the current thread or task is to use."""
    if (own := connection.__dict__.get("pgconn")) is None:
        raise AttributeError("pgconn")
    if STAND_IN not in connection.__dict__:
        return own
    if connection._closed:
        own.finish()
    if (found := stand_in_of(connection)) is None:
        return own
    if not stand_in.is_any_replay_open():
        found.pgconn.finish()
    elif found.is_direct and not connection._closed:
        return found.real
    return found.pgconn


def _around_class_method(patches: Patches, owner: type, name: str, hook: Any) -> None:
    holder = type("Holder", (), {name: staticmethod(vars(owner)[name].__func__)})
    if hook.__name__.endswith("_async"):
        patches.around_coroutine(holder, name, hook)
    else:
        patches.around(holder, name)(hook)
    patches.replace(owner, name, classmethod(vars(holder)[name]))


def _connect(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    if (scope := statements.hooked_scope()) is None:
        return original(*args, **kwargs)
    connection = statements.connecting(scope, original, *args, **kwargs)
    statements.store_settings(functools.partial(setting_of, connection.pgconn))
    return connection


async def _connect_async(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    if (scope := statements.hooked_scope()) is None:
        return await original(*args, **kwargs)
    connection = await statements.connecting_async(scope, original, *args, **kwargs)
    statements.store_settings(functools.partial(setting_of, connection.pgconn))
    return connection


def _redirect(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    return _to_responder(original(*args, **kwargs))


async def _redirect_async(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    return _to_responder(await original(*args, **kwargs))


def _to_responder(options: Mapping[str, Any]) -> Mapping[str, Any]:
    if (replay := statements.current_replay()) is None:
        return options
    found = PsycopgStandIn(options, replay)
    _connecting[found.address["host"].encode(), found.address["port"].encode()] = found
    return found.address


def _notifies(original: Any, connection: Any, /, *args: Any, **kwargs: Any) -> Any:
    if statements.hooked_scope() is not None and not connection.closed:
        stand_in.report(options_of(connection), "psycopg's notifies()")
    return original(connection, *args, **kwargs)


def _before_waiting(connection: Any, steps: Steps[Any]) -> tuple[Steps[Any], Any]:
    """Return the driver's steps, and the function that polls if the responder is to answer them."""
    found = _stand_in_for_use(connection)
    if found is None or connection.closed:
        return steps, None
    if getattr(steps, "__name__", "") == "notifies":
        stand_in.report(found.options, "psycopg's notifies()")
        found.go_direct()
        steps = driver().generators.notifies(found.real)
    return steps, None if found.is_direct else functools.partial(_poll, connection)


def _poll(connection: Any, wanted: int) -> int:
    """Wait for the socket. A task blocks here too, so that the loop's order does not vary."""
    reads, writes = select.POLLIN, select.POLLOUT
    poller = select.poll()
    poller.register(connection.pgconn.socket, reads * (wanted & 1) | writes * (wanted >> 1))
    [(_, ready)] = poller.poll()
    return wanted & (bool(ready & ~writes) | bool(ready & ~reads) << 1)


def _wait(original: Any, connection: Any, steps: Any, /, *args: Any, **kwargs: Any) -> Any:
    steps, poll = _before_waiting(connection, steps)
    return stand_in.run(steps, poll) if poll else original(connection, steps, *args, **kwargs)


async def _wait_async(original: Any, connection: Any, steps: Any, /, *a: Any, **kw: Any) -> Any:
    scope = current_scope()
    if scope.replay or STAND_IN in connection.__dict__:
        steps, poll = _before_waiting(connection, steps)
        if poll:
            return await stand_in.run_async(steps, poll)
    if scope.node is None:
        return await original(connection, steps, *a, **kw)
    # The driver sets a timer for each wait. It is no event of the run, as a replay has none.
    with inside(NULL_SCOPE):
        return await original(connection, _in_scope(steps, scope), *a, **kw)


def _in_scope(steps: Steps[Any], scope: Scope) -> Steps[Any]:
    ready = None
    while True:
        token = current.set(scope)
        try:
            wanted = steps.send(ready)
        except StopIteration as end:
            return end.value
        finally:
            current.reset(token)
        ready = yield wanted
