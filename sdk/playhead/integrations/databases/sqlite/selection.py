"""Decides which statements become nodes. The others really run, in a replay on the scratch copy.

A library that keeps its own cache or history in SQLite puts timestamps and ids into it that are not
recorded, so its statements could never match. So a statement is a node only if the application
makes it, itself or through a library whose job is to run the application's queries.
"""

from __future__ import annotations

import re
from functools import lru_cache
from types import FrameType

from playhead.boundary.callers import CodeOrigin, origin
from playhead.boundary.scope import Scope

_QUERY_LIBRARIES = frozenset(
    {"sqlalchemy", "django", "peewee", "playhouse", "pony", "tortoise", "piccolo", "databases"}
    | {"pandas", "polars", "sqlite_utils", "sqlite_vec", "aiosql", "aiosqlitepool", "datasette"}
)
_WRAPPERS = ("aiosqlite", "opentelemetry", "ddtrace", "sentry_sdk", "newrelic", "wrapt")
_OWN_USERS = ("playhead_exporter.", "playhead.envelope.", "playhead.isolation.older_files")
# Above `asyncio` and `threading` are the frames that started the loop or the thread, not the call.
_STANDARD_MODULES = {"dbm": False, "inspect": False, "asyncio": True, "threading": True}

_CONNECTION_SETTING = re.compile(
    r"\s*PRAGMA\s+(?:\w+\.)?(?:journal_mode|journal_size_limit|synchronous|foreign_keys"
    r"|busy_timeout|cache_size|temp_store|mmap_size|wal_autocheckpoint|trusted_schema)"
    r"\s*[=(][^;]*;?\s*",
    re.I,
)


def is_recorded(scope: Scope, caller: FrameType | None) -> bool:
    """Return whether what the frame `caller` asks of SQLite, in `scope`, becomes a node."""
    if scope.format == 1:
        return False
    while caller is not None:
        verdict = _verdict(str(caller.f_globals.get("__name__")), caller.f_code.co_filename)
        if verdict is not None:
            return verdict
        caller = caller.f_back
    return True


@lru_cache(maxsize=1024)
def _verdict(module: str, filename: str) -> bool | None:
    """Return whether a module's statements are nodes, or None if it acts for its caller."""
    where, package = origin(module, filename), module.partition(".")[0]
    if where is CodeOrigin.APPLICATION or package in _QUERY_LIBRARIES:
        return True
    if where is CodeOrigin.STANDARD:
        return _STANDARD_MODULES.get(package)
    if where is CodeOrigin.PLAYHEAD:
        return False if module.startswith(_OWN_USERS) else None
    return None if package in _WRAPPERS else False


def is_connection_setting(statement: str) -> bool:
    """Return whether this sets up a connection, which a run that finds one open does not do."""
    return _CONNECTION_SETTING.fullmatch(statement) is not None
