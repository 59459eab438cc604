"""Opens and ends the node of a statement, and records and replays a failure to connect."""

from __future__ import annotations

import asyncio
import json
import re
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple

from playhead.boundary import seam, waits
from playhead.boundary.database import Query, QueryResult
from playhead.boundary.scope import (
    NULL_SCOPE,
    CallScope,
    MutedScope,
    Scope,
    active_node,
    active_scope,
    inside,
)
from playhead.integrations.databases.postgres.libpq import answers
from playhead.integrations.databases.postgres.libpq.answers import Answer
from playhead.integrations.databases.postgres.results import Result
from playhead.integrations.databases.queries import call_for
from playhead.integrations.drivers.guarded_calls import is_format_1

SYSTEM = "postgresql"
SETTINGS_VARIABLE = "$(postgresql settings)"
"""The name under which a run stores what the server reported as a connection started."""
DEFAULT_SETTINGS = {
    "server_version": "16.0",
    "server_encoding": "UTF8",
    "client_encoding": "UTF8",
    "TimeZone": "UTC",
    "DateStyle": "ISO, MDY",
    "IntervalStyle": "postgres",
    "integer_datetimes": "on",
    "standard_conforming_strings": "on",
}
LISTENS = re.compile(r"\s*LISTEN\s", re.I)

ReadSetting = Callable[[str], str | None]

_MAX_RUNS = 1024
_runs_with_settings: set[str] = set()
_connected: ContextVar[tuple[str, int] | None] = ContextVar("playhead.connected", default=None)
"""A run's id, and how many connections it has got in this context since its last statement."""


class Outcome(NamedTuple):
    """What a real server answered. `read` copies it out of libpq, and may never be called."""

    size: int
    read: Callable[[], Answer]


class Statement:
    """A statement on its way to the server, with its node once that is open."""

    __slots__ = ("error", "node", "outcome", "perform", "position", "query")

    def __init__(self, query: Query, perform: Callable[[Any], Outcome]) -> None:
        self.query, self.perform = query, perform
        """Given a real connection, runs the statement on it. A replay calls it for a live node."""
        self.node: CallScope | None = None
        self.outcome: Outcome | None = None
        self.error: BaseException | None = None
        self.position = 0
        """In a pipeline, how many results the connection has had when this one's has come."""

    def enter(self) -> CallScope | None:
        if _connected.get():
            _connected.set(None)
        self.node = seam.enter(call_for(self.query))
        return self.node

    def begin(self, setting: ReadSetting) -> bool:
        """Open the node of a statement for a real connection. Return False if it gets none."""
        scope = active_scope()
        if scope is not None and scope.private:
            scope.unsupported("psycopg")
        elif (scope is None or scope.format > 1) and (node := self.enter()) is not None:
            store_settings(setting)
            seam.start(node)
        return self.node is not None

    def result(self, outcome: Outcome) -> QueryResult:
        text, read = self.query.statement, outcome.read
        return QueryResult(outcome.size, lambda: answers.to_stored(read(), text))

    def end(self, error: BaseException | None = None, **facts: bool) -> None:
        """End the node with the outcome or error that it has been given, or else with `error`."""
        node, self.node = self.node, None
        if node is None:
            return
        if self.error is None and self.outcome is not None:
            waits.end(node, self.result(self.outcome))
        elif (error := self.error or error) is not None:
            waits.end(node, error=answers.storable_error(error, **facts))


def hooked_scope() -> Scope | None:
    """Return the current scope, unless it replays a recording from before queries were nodes."""
    scope = active_scope()
    return None if is_format_1(scope) else scope


def current_replay() -> Scope | None:
    """Return the scope of the replay that this code is part of, even if it is muted."""
    scope = active_scope()
    replay = scope and scope.replay
    return replay if replay is not None and replay.format > 1 else None


def muted() -> inside:
    return inside(MutedScope(active_scope() or NULL_SCOPE))


def read_settings(setting: ReadSetting) -> dict[str, str]:
    return {name: setting(name) or default for name, default in DEFAULT_SETTINGS.items()}


def store_settings(setting: ReadSetting) -> None:
    """Store the server's settings once in each run, since its connection may be an older one."""
    node = active_node()
    if node is not None and not node.offline and node.run_id not in _runs_with_settings:
        if len(_runs_with_settings) >= _MAX_RUNS:
            _runs_with_settings.clear()
        _runs_with_settings.add(node.run_id)
        node.store_variable(SETTINGS_VARIABLE, json.dumps(read_settings(setting)))


def record_failure(what: str, error: Exception, *parameters: int, **facts: bool) -> None:
    """Record a step, such as BEGIN, that is a node only if it fails."""
    scope = active_scope()
    if scope is None or scope.node is None or scope.offline:
        return
    if scope.setup_scope() is not scope:  # There it would fail for every run.
        statement = Statement(Query(SYSTEM, what, lambda: list(parameters)), cannot_perform)
        if (node := statement.enter()) is not None:
            seam.start(node)
            statement.end(error, **facts)


def recorded_failure(what: str, *parameters: int) -> Statement | None:
    """In a replay, return the statement for a step that `record_failure` recorded at this point."""
    query, scope = Query(SYSTEM, what, lambda: list(parameters)), active_scope()
    has_failed = scope is not None and scope.offline and scope.next_call_failed(call_for(query))
    return Statement(query, cannot_perform) if has_failed else None


def cannot_perform(_: Any) -> Outcome:
    """Succeed, as there is nothing to send when such a step runs live."""
    return without_rows("")


def without_rows(tag: str, notices: Sequence[Mapping[str, str]] = ()) -> Outcome:
    return Outcome(0, lambda: Answer([Result(None, [], tag)], notices=notices))


def connecting(connect: Callable[[], Any]) -> Any:
    """Return `connect()`, muted. If it fails, that is a node, which fails again in a replay."""
    if (failed := recorded_failure("CONNECT", *_connections_so_far())) is not None:
        _connected.set(None)
        seam.cross(call_for(failed.query), lambda: failed.result(cannot_perform(None)))
    with _Connecting():
        return connect()


async def connecting_async(connect: Callable[[], Awaitable[Any]]) -> Any:
    if (failed := recorded_failure("CONNECT", *_connections_so_far())) is not None:
        _connected.set(None)
        result = failed.result(cannot_perform(None))
        await seam.across(call_for(failed.query), lambda: asyncio.sleep(0, result))
    with _Connecting():
        return await connect()


class _Connecting:
    def __enter__(self) -> None:
        self._muted = muted()
        self._muted.__enter__()

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._muted.__exit__()
        if (node := active_node()) is None:
            return
        if error is None:
            _connected.set((node.run_id, sum(_connections_so_far()) + 1))
        elif isinstance(error, Exception) and hasattr(error, "diag"):
            record_failure("CONNECT", error, *_connections_so_far())


def _connections_so_far() -> list[int]:
    """Return the parameters of a CONNECT node, which tell it from the successes just before it."""
    node, found = active_node(), _connected.get()
    return [found[1]] if found and node and node.run_id == found[0] else []
