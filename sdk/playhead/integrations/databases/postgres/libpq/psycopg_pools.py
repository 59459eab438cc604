"""Hooks on psycopg_pool. What a pool does for itself is no part of a run, and never diverges."""

from __future__ import annotations

from types import ModuleType
from typing import Any

from playhead.boundary.patches import Patches
from playhead.boundary.scope import NULL_SCOPE, MutedScope, Scope, active_scope, inside, run_in
from playhead.integrations.databases.postgres.libpq import psycopg_connections as connections
from playhead.integrations.databases.postgres.libpq import statements

_SCOPE = "_playhead_scope"


def install(patches: Patches, pools: ModuleType) -> None:
    for module, pool in [
        (pools.pool, pools.ConnectionPool),
        (pools.pool_async, pools.AsyncConnectionPool),
    ]:
        is_async = module is pools.pool_async
        for owner, names, hooks in [
            (pool, "getconn wait", (_get, _get_async)),
            (pool, "putconn check close drain resize", (_muted, _muted_async)),
            (pool, "_connect", (_set_up, _set_up_async)),
            (module.MaintenanceTask, "run", (_run_task, _run_task_async)),
        ]:
            for name in filter(vars(owner).__contains__, names.split()):
                if is_async:
                    patches.around_coroutine(owner, name, hooks[1])
                else:
                    patches.around(owner, name)(hooks[0])
        patches.around(pool, "_open")(_muted)
        patches.around(pool, "run_task")(_submit)


def install_for_replay(patches: Patches, pools: ModuleType) -> None:
    patches.around(pools.ConnectionPool, "_check_connection")(_check)
    pool = pools.AsyncConnectionPool
    patches.around_coroutine(pool, "_check_connection", _check_async)


def _muted_scope() -> Scope | None:
    scope = statements.hooked_scope()
    return active_scope() if scope is None else MutedScope(scope)


def _muted(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    return run_in(_muted_scope(), original, *args, **kwargs)


async def _muted_async(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    with inside(_muted_scope()):
        return await original(*args, **kwargs)


def _get(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    if (scope := statements.hooked_scope()) is None:
        return original(*args, **kwargs)
    return statements.connecting(scope, original, *args, **kwargs)


async def _get_async(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    if (scope := statements.hooked_scope()) is None:
        return await original(*args, **kwargs)
    return await statements.connecting_async(scope, original, *args, **kwargs)


def _inside_setup() -> inside:
    scope = statements.hooked_scope()
    return inside(active_scope() if scope is None else scope.setup_scope())


def _set_up(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    with _inside_setup():
        return original(*args, **kwargs)


async def _set_up_async(original: Any, /, *args: Any, **kwargs: Any) -> Any:
    with _inside_setup():
        return await original(*args, **kwargs)


def _needs_check(connection: Any) -> bool:
    """Return False in a replay. Raise for a stand-in that has outlived its replay."""
    if statements.current_replay() is not None:
        return False
    if connections.stand_in_of(connection) is not None:
        connection.pgconn.finish()
        raise connections.driver().OperationalError("the connection was made for a replay")
    return True


def _check(original: Any, pool: Any, connection: Any) -> None:
    if _needs_check(connection):
        original(pool, connection)


async def _check_async(original: Any, pool: Any, connection: Any) -> None:
    if _needs_check(connection):
        await original(pool, connection)


def _submit(original: Any, pool: Any, task: Any) -> None:
    """Have a task carry its scope, since the pool's workers may be older than the run."""
    vars(task).setdefault(_SCOPE, active_scope())
    with inside(NULL_SCOPE):
        original(pool, task)


def _scope_of(task: Any) -> Scope:
    return MutedScope(vars(task).get(_SCOPE) or NULL_SCOPE)


def _run_task(original: Any, task: Any) -> None:
    with inside(_scope_of(task)):
        original(task)


async def _run_task_async(original: Any, task: Any) -> None:
    with inside(_scope_of(task)):
        await original(task)
