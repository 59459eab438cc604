"""Opens and ends the node of a statement, and records and replays a failure to connect."""

from __future__ import annotations

import asyncio
import json
import re
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from playhead.boundary import seam, waits
from playhead.boundary.database import Query, QueryResult
from playhead.boundary.scope import (
    NULL_SCOPE,
    Call,
    CallScope,
    MutedScope,
    ProcessState,
    Scope,
    active_node,
    active_scope,
    current,
    inside,
    run_in,
)
from playhead.integrations.databases.postgres.libpq import answers
from playhead.integrations.databases.postgres.libpq.answers import Answer
from playhead.integrations.databases.postgres.results import Result
from playhead.integrations.databases.queries import call_for
from playhead.integrations.databases.scopes import current_scope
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
_settings_as_text: dict[tuple[str | None, ...], str] = {}
_connected: ContextVar[tuple[str, int] | None] = ContextVar("playhead.connected", default=None)
"""A run's id, and how many connections it has got in this context since its last statement."""


@dataclass(slots=True)
class Outcome:
    """What a real server answered. `read` copies it out of libpq, and may never be called."""

    size: int
    read: Callable[[], Answer]


class Statement:
    """A statement on its way to the server, with its node once that is open."""

    node: CallScope | None = None
    outcome: Outcome | None = None
    error: BaseException | None = None
    position = 0
    """In a pipeline, how many results the connection has had when this one's has come."""

    def __init__(self, query: Query, perform: Callable[[Any], Outcome]) -> None:
        self.query, self.perform = query, perform
        """Given a real connection, runs the statement on it. A replay calls it for a live node."""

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

    def hold(self, scope: Scope, setting: ReadSetting) -> bool:
        """Try to do as `begin` does, more cheaply. `setting` may be called much later."""

        def describe() -> Call:
            store_settings(setting)
            return call_for(self.query)

        if _connected.get():
            _connected.set(None)
        self.node = scope.hold_query(describe)
        return self.node is not None

    def result(self, outcome: Outcome) -> QueryResult:
        read = outcome.read
        return QueryResult(outcome.size, lambda: answers.to_stored(read(), self.query.statement))

    def end(self, error: BaseException | None = None, **facts: bool) -> None:
        """End the node with the outcome or error that it has been given, or else with `error`."""
        node, self.node = self.node, None
        if node is None:
            return
        if self.error is None and self.outcome is not None:
            waits.end(node, self.result(self.outcome))
        elif (error := self.error or error) is not None:
            waits.end(node, error=answers.storable_error(error, **facts))


def is_watched() -> bool:
    """Return whether a statement on a real connection may get a node. If not, just send it."""
    if ProcessState.watchers:
        return True
    scope = current.get() or active_scope() or NULL_SCOPE
    return scope.listening and (scope.records_lone_queries or scope.node is not None)


def hooked_scope() -> Scope | None:
    """Return the current scope, unless it replays a recording from before queries were nodes."""
    scope = active_scope()
    return None if is_format_1(scope) else scope


def current_replay() -> Scope | None:
    """Return the scope of the replay that this code is part of, even if it is muted."""
    scope = active_scope()
    replay = scope and scope.replay
    return replay if replay is not None and replay.format > 1 else None


def read_settings(setting: ReadSetting) -> dict[str, str]:
    return {name: setting(name) or default for name, default in DEFAULT_SETTINGS.items()}


def store_settings(setting: ReadSetting) -> None:
    """Store the server's settings once in each run, since its connection may be an older one."""
    node = active_node()
    if node is not None and node.run_id not in _runs_with_settings and not node.offline:
        if len(_runs_with_settings) >= _MAX_RUNS:
            _runs_with_settings.clear()
        _runs_with_settings.add(node.run_id)
        key = setting("server_version"), setting("TimeZone"), setting("client_encoding")
        if key not in _settings_as_text:
            _settings_as_text[key] = json.dumps(read_settings(setting))
        node.store_variable(SETTINGS_VARIABLE, _settings_as_text[key])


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
    query, scope = Query(SYSTEM, what, lambda: list(parameters)), current_scope()
    return Statement(query, cannot_perform) if scope.next_call_failed(call_for(query)) else None


def cannot_perform(_: Any) -> Outcome:
    """Succeed, as there is nothing to send when such a step runs live."""
    return without_rows("")


def without_rows(tag: str, notices: Sequence[Mapping[str, str]] = ()) -> Outcome:
    return Outcome(0, lambda: Answer([Result(None, [], tag)], notices=notices))


def connecting(scope: Scope, connect: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call `connect`, muted. If it fails, that is a node, which fails again in a replay."""
    if scope.offline and (call := _failed_connection(scope)) is not None:
        seam.cross(call, _connected_live)
    try:
        connection = run_in(MutedScope(scope), connect, *args, **kwargs)
    except Exception as error:
        _on_failure(scope, error)
        raise
    _count_connection(scope)
    return connection


async def connecting_async(
    scope: Scope, connect: Callable[..., Any], /, *args: Any, **kwargs: Any
) -> Any:
    if scope.offline and (call := _failed_connection(scope)) is not None:
        await seam.across(call, lambda: asyncio.sleep(0, _connected_live()))
    with inside(MutedScope(scope)):
        try:
            connection = await connect(*args, **kwargs)
        except Exception as error:
            _on_failure(scope, error)
            raise
    _count_connection(scope)
    return connection


def _failed_connection(scope: Scope) -> Call | None:
    if (failed := recorded_failure("CONNECT", *_connections_so_far(scope.node))) is None:
        return None
    _connected.set(None)
    return call_for(failed.query)


def _connected_live() -> QueryResult:
    return QueryResult(0, lambda: {"command": "CONNECT"})


def _on_failure(scope: Scope, error: Exception) -> None:
    if hasattr(error, "diag"):
        with inside(scope):
            record_failure("CONNECT", error, *_connections_so_far(scope.node))


def _count_connection(scope: Scope) -> None:
    if (node := scope.node) is not None:
        _connected.set((node.run_id, sum(_connections_so_far(node)) + 1))


def _connections_so_far(node: CallScope | None) -> list[int]:
    """Return the parameters of a CONNECT node, which tell it from the successes just before it."""
    found = _connected.get()
    return [found[1]] if found and node and node.run_id == found[0] else []
