"""Hooks SQLAlchemy's adapter for asyncpg, which asks for a statement's columns before running it.

A replay knows them only from the statement's node. So it fills them in afterwards, and leaves the
adapter's cache of prepared statements alone.
"""

from __future__ import annotations

from types import ModuleType
from typing import Any

from playhead.boundary.patches import Patches
from playhead.integrations.databases.postgres.asyncpg.scopes import hooked_scope
from playhead.integrations.databases.scopes import is_replay


def install(patches: Patches, dialect: ModuleType) -> None:
    def in_replay(owner: type, name: str, hook: Any) -> None:
        @patches.around(owner, name)
        def choose(original: Any, *args: Any) -> Any:
            return hook(original, *args) if is_replay(hooked_scope()) else original(*args)

    in_replay(dialect.AsyncAdapt_asyncpg_connection, "_prepare", _prepare)
    in_replay(dialect.AsyncAdapt_asyncpg_cursor, "_prepare_and_execute", _prepare_and_execute)


async def _prepare(_: Any, adapter: Any, statement: str, *__: Any) -> tuple[Any, tuple[()]]:
    return await adapter._connection.prepare(statement), ()


async def _prepare_and_execute(original: Any, cursor: Any, *args: Any) -> None:
    # SQLAlchemy loads its adapter even where asyncpg is not installed.
    from playhead.integrations.databases.postgres.asyncpg.session import Session

    await original(cursor, *args)
    columns = Session.of(cursor._connection).last_columns
    description = [(column.name, column.oid, *[None] * 5) for column in columns] or None
    name = "_description" if hasattr(cursor, "_description") else "description"  # SQLAlchemy 2.0
    setattr(cursor, name, description)
