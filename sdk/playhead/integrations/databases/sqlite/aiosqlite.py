"""Hooks aiosqlite, so that its worker thread does each job in the scope of the task that awaits it.

The hooks on `sqlite3` then do the rest. The thread itself belongs to no run, since it lives as long
as its connection.
"""

from __future__ import annotations

import sys
from functools import partial
from types import ModuleType
from typing import Any

from playhead.boundary.concurrency.threads import as_job
from playhead.boundary.patches import Patches
from playhead.boundary.scope import NULL_SCOPE, MutedScope, active_scope, inside, run_in
from playhead.integrations.databases.sqlite.selection import is_recorded

_SET_UP = frozenset(
    {"cursor", "close", "create_function", "enable_load_extension", "load_extension"}
    | {"set_authorizer", "set_progress_handler", "set_trace_callback"}
)


def install(patches: Patches, core: ModuleType) -> None:
    @patches.around(core.Connection, "__await__")
    def connect(original: Any, connection: Any) -> Any:
        scope = active_scope()
        if scope is None or scope.format == 1:
            return original(connection)
        # The worker cannot tell who asked, and connecting is a node only if it fails.
        scope = scope if is_recorded(scope, sys._getframe()) else MutedScope(scope)
        connection._connector = partial(run_in, scope, connection._connector)
        with inside(NULL_SCOPE):
            return original(connection)

    @patches.around(core.Connection, "_execute")
    def execute(original: Any, connection: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        scope = active_scope()
        if scope is None or scope.format == 1:
            job = function
        elif (
            is_recorded(scope, sys._getframe()) and getattr(function, "__name__", "") not in _SET_UP
        ):
            job = as_job(scope, function)
        else:
            job = partial(run_in, MutedScope(scope), function)
        return original(connection, job, *args, **kwargs)
