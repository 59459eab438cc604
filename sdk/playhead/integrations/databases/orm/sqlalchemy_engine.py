"""Hooks SQLAlchemy's pools and engines, so that a cold pool and a warm one replay alike."""

from __future__ import annotations

import functools
import sys
from types import ModuleType
from typing import Any
from weakref import WeakSet

from playhead.boundary.database import Query, QueryResult
from playhead.boundary.patches import Patches
from playhead.boundary.scope import active_node
from playhead.boundary.seam import across
from playhead.integrations.databases.orm import (
    process_state,
    sqlalchemy_flush,
    sqlalchemy_statements,
)
from playhead.integrations.databases.queries import call_for
from playhead.integrations.databases.scopes import current_scope

_HOOKED_DRIVERS = frozenset({"pysqlite", "aiosqlite", "psycopg", "psycopg2", "asyncpg", "pymysql"})
_DIALECT = "SQLAlchemy's dialect"
_LEARNT = frozenset(
    {"server_version_info", "default_schema_name", "default_isolation_level"}
    | {"max_identifier_length", "_connection_charset", "_sql_mode", "_casing"}
)
"""What a dialect learns from its first connection, besides flags."""

_recorded: WeakSet[Any] = WeakSet()
"""The dialects whose first connection was made while recording, and is stored as set-up."""


def install(patches: Patches, _: ModuleType) -> None:
    for name, installer in (
        ("pool.base", _install_for_pools),
        ("engine.default", _install_for_dialects),
        ("sql.coercions", sqlalchemy_statements.install),
        ("orm.unitofwork", sqlalchemy_flush.install),
    ):
        patches.when_imported(f"sqlalchemy.{name}", functools.partial(installer, patches))


def _install_for_pools(patches: Patches, module: ModuleType) -> None:
    @patches.around(module._ConnectionRecord, "_ConnectionRecord__connect")
    def connect(original: Any, record: Any) -> None:
        dialect = record._ConnectionRecord__pool._dialect
        if getattr(dialect, "driver", None) not in _HOOKED_DRIVERS:
            original(record)  # It runs only in a live node, and set-up is not part of one.
            return
        process_state.note_connected(record)
        _restore_dialect(dialect)
        process_state.as_setup(original, record)

    def get_connection(record: Any, *, original: Any) -> Any:
        if process_state.has_outlived_its_replay(record):
            process_state.muted(record.invalidate)
        connection = original(record)
        _store_dialect(record._ConnectionRecord__pool._dialect)
        return connection

    def reset(fairy: Any, pool: Any, *args: Any, original: Any, **kwargs: Any) -> None:
        # The garbage collector may do this at any time, and in any run. A COMMIT is an effect.
        if pool._reset_on_return is module.reset_commit or (
            kwargs.get("transaction_was_reset") and not pool.dispatch.reset  # Nothing is sent.
        ):
            original(fairy, pool, *args, **kwargs)
        elif pool.dispatch.reset:
            process_state.as_setup(original, fairy, pool, *args, **kwargs)
        else:
            process_state.muted(original, fairy, pool, *args, **kwargs)

    patches.instead(module._ConnectionRecord, "get_connection", get_connection)
    patches.instead(module._ConnectionFairy, "_reset", reset)


def _install_for_dialects(patches: Patches, module: ModuleType) -> None:
    dialect = module.DefaultDialect
    patches.around(dialect, "connect")(process_state.as_part_of_the_run)

    @patches.around(dialect, "initialize")
    def initialize(original: Any, self: Any, connection: Any) -> None:
        original(self, connection)
        if (scope := current_scope()).listening and not scope.offline:
            _recorded.add(self)

    @patches.around(dialect, "_do_ping_w_event")
    def ping(original: Any, self: Any, connection: Any) -> Any:
        return current_scope().offline or process_state.muted(original, self, connection)

    def do_begin(self: Any, connection: Any, *, original: Any) -> None:
        original(self, connection)
        if getattr(self, "driver", None) == "asyncpg" and active_node() is not None:
            _note_begun(getattr(connection.dbapi_connection, "_transaction", None))

    patches.instead(dialect, "do_begin", do_begin)

    @patches.around(module.DefaultExecutionContext, "_process_execute_defaults")
    def fill_in_defaults(original: Any, context: Any) -> None:
        for column in (*context.compiled.insert_prefetch, *context.compiled.update_prefetch):
            _hook_default(column.default)
            _hook_default(column.onupdate)
        original(context)


def _note_begun(transaction: Any) -> None:
    """Record the BEGIN that a reused connection sends, if a `connect` listener has sent it."""
    if transaction is None:
        return
    level = (transaction._isolation or "").replace("_", " ").upper()
    query = Query("postgresql", f"BEGIN ISOLATION LEVEL {level};" if level else "BEGIN;", list)

    async def begun() -> QueryResult:
        return QueryResult(0, lambda: {"rows": []})

    sys.modules["sqlalchemy.util"].await_only(across(call_for(query), begun))


def _store_dialect(dialect: Any) -> None:
    """Store what an engine learnt of its server, if it first connected before recording began."""
    if hasattr(dialect, "driver") and dialect not in _recorded and not current_scope().offline:
        learnt = {k: v for k, v in vars(dialect).items() if k in _LEARNT or type(v) is bool}
        process_state.store_fact(_DIALECT, dialect.driver, learnt)


def _restore_dialect(dialect: Any) -> None:
    """In a replay, use what `_store_dialect` stored in place of the first connection's queries."""
    if learnt := process_state.recorded_fact(_DIALECT, dialect.driver):
        for name, value in learnt.items():
            if name in _LEARNT or type(getattr(dialect, name, value)) is type(value) is bool:
                setattr(dialect, name, tuple(value) if type(value) is list else value)
        dialect.initialize = dialect._hstore_oids = lambda connection: None
        dialect._has_native_hstore = False  # The driver has not been told of that type.


def _hook_default(default: Any) -> None:
    """Hook the clock in `default=datetime.utcnow`, if the model is older than the hooks."""
    for cell in getattr(getattr(default, "arg", None), "__closure__", None) or ():
        if default.arg.__code__.co_freevars == ("fn",):
            cell.cell_contents = process_state.hooked(cell.cell_contents)
