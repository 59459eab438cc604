"""Records and serves what a connection does itself: connecting, commits, backups and counters."""

from __future__ import annotations

import sqlite3
from collections.abc import Callable
from typing import Any

from playhead.boundary.scope import CallScope, Scope
from playhead.integrations.databases.scopes import is_replay
from playhead.integrations.databases.sqlite import calls, scratch
from playhead.integrations.databases.sqlite.internals import CONNECTION, CURSOR


def connect(scope: Scope, connection: sqlite3.Connection, args: Any, kwargs: Any) -> None:
    """Open a connection. It is a node only if it fails, and in a replay it needs no file."""
    call, node = calls.describe("CONNECT"), scope.node

    def perform() -> None:
        CONNECTION.__init__(connection, *args, **kwargs)

    if node is not None and node.next_call_failed(call):
        calls.command(call, perform)
        return
    try:
        perform()
    except sqlite3.OperationalError as error:
        if is_replay(scope):
            options = {name: value for name, value in kwargs.items() if name != "database"}
            CONNECTION.__init__(connection, ":memory:", *args[1:], **options)
            # What is not served then fails, since there is no table and none can be made.
            CURSOR.execute(CONNECTION.cursor(connection), "PRAGMA query_only = ON")
        elif node is not None:
            calls.record_outcome(call, None, error)
        else:
            raise


def write(connection: sqlite3.Connection, statement: str, perform: Callable[[], object]) -> None:
    """Run `perform`, which changes the database and returns nothing, as a node."""

    def run() -> None:
        perform()

    if calls.command(calls.describe(statement), run)[0]:
        CONNECTION.cursor(connection)  # It raises if the connection is closed, or another thread's.
        scratch.repeat(connection, statement, lambda _: perform())


def backup(
    source: sqlite3.Connection, target: sqlite3.Connection, perform: Callable[[], None]
) -> None:
    is_served, _ = calls.command(calls.describe("BACKUP"), perform)
    # It would wait for ever for a transaction whose commit was inside a stubbed tool.
    if is_served and not CONNECTION.in_transaction.__get__(source):
        scratch.repeat(target, "BACKUP", lambda _: perform())


def read_attribute(connection: sqlite3.Connection, name: str) -> Any:
    def perform() -> dict[str, Any]:
        return {
            "columns": [[name]],
            "rows": [{name: getattr(CONNECTION, name).__get__(connection)}],
        }

    found = calls.command(calls.describe(name), perform)[1].get("rows")
    return found[0].get(name) if found else 0


def unsupported(node: CallScope, name: str, perform: Callable[[], Any]) -> Any:
    """Run a method whose result is not recorded. A replay finds no node for it, and stops."""
    if not is_replay(node):
        node.unsupported(f"sqlite3's {name}()")
        return perform()
    results: list[Any] = []
    if calls.command(calls.describe(name), lambda: results.append(perform()))[0]:
        raise sqlite3.NotSupportedError(f'{name}() cannot be served. Run it with fallback="db".')
    return results[0]
