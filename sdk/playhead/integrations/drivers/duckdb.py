"""Finds the files that a DuckDB call will change, from its SQL and its connection."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator
from itertools import groupby
from typing import Any
from weakref import WeakKeyDictionary

from playhead.boundary.call_checks import CallArguments
from playhead.integrations.drivers.targets import Target, path_targets

_SQL_TOKEN = re.compile(
    r"""--[^\n]*|/\*.*?\*/|('(?:[^']|'')*'|"(?:[^"]|"")*"|\$\$.*?\$\$|[\w./]+|\S)""", re.DOTALL
)
_CHANGING_WORDS = frozenset(
    {"alter", "checkpoint", "commit", "create", "delete", "drop", "insert", "merge", "nextval"}
    | {"truncate", "update", "vacuum"}
)
_CHANGING_FIRST_WORDS = frozenset({"call", "comment", "copy", "end", "execute", "import"})
_WRITABLE_DATABASES = "select path from duckdb_databases() where path is not null and not readonly"

_open_files: WeakKeyDictionary[Any, list[str] | None] = WeakKeyDictionary()
"""Each connection's writable database files, cached because asking DuckDB takes milliseconds."""


def connect(call: CallArguments) -> list[Target]:
    mode = str((call.get(2, "config") or {}).get("access_mode")).lower()
    read_only = bool(call.get(1, "read_only")) or mode == "read_only"
    return _database(os.fspath(call.get(0, "database") or ""), read_only)


def sql(connection: Any, query: Any) -> Iterator[Target]:
    """Yield the output files that the SQL names and, if it changes data, the open databases."""
    _open_files.setdefault(_or_default(connection), None)
    tokens = filter(None, _SQL_TOKEN.findall(getattr(query, "query", query)))
    statements = [list(each) for is_end, each in groupby(tokens, ";".__eq__) if not is_end]
    try:
        for statement in statements:
            words = [each.lower() for each in statement]
            if (named := _named_in(statement, words)) is not None:
                yield from named
            elif words[0] in _CHANGING_FIRST_WORDS or not _CHANGING_WORDS.isdisjoint(words):
                yield from databases(connection)
    finally:
        if any(each[0].lower() in ("attach", "detach") for each in statements):
            _open_files.update(dict.fromkeys(_open_files))


def databases(connection: Any) -> Iterator[Target]:
    """Yield the writable database files that a connection has open."""
    # A separate cursor leaves the connection's results and transaction alone.
    connection = _or_default(connection)
    if (paths := _open_files.get(connection)) is None:
        try:
            with connection.cursor() as cursor:
                rows = cursor.execute(_WRITABLE_DATABASES).fetchall()
        except sys.modules["duckdb"].ConnectionException:  # It is closed.
            return
        paths = _open_files[connection] = [path for (path,) in rows]
    for path in paths:
        yield from _database(path, read_only=False)


def relation(call: CallArguments) -> Iterator[Target]:
    # Before version 2 a relation does not reveal its connection, so check every known one.
    for connection in [call.self._con] if hasattr(call.self, "_con") else list(_open_files):
        yield from databases(connection)


def _or_default(connection: Any) -> Any:
    if connection is None:
        default = sys.modules["duckdb"].default_connection
        return default() if callable(default) else default
    return connection


def _named_in(statement: list[str], words: list[str]) -> list[Target] | None:
    """Return what a COPY TO, EXPORT or ATTACH statement writes, or None for other statements."""
    depth, verb = 0, ""
    for place, word in enumerate(words):
        depth += (word == "(") - (word == ")")
        if depth:
            continue
        may_be_verb = place == 0 or words[0] in ("explain", "prepare")
        if may_be_verb and word in ("copy", "export", "attach"):
            verb = word
        elif verb == "copy" and word == "from":
            return None
        elif (verb, word) in (("copy", "to"), ("export", "database")):
            renamed = words[place + 2 : place + 3] == ["to"]  # EXPORT DATABASE name TO path
            return path_targets(_literal(statement[place + (3 if renamed else 1)]))
        elif verb == "attach" and word.startswith("'"):
            if "type" in words and words[words.index("type") + 1] not in ("duckdb", "sqlite"):
                raise LookupError("the rest is a connection string, which may hold a password")
            return _database(_literal(statement[place]), "read_only" in words)
    if verb:
        raise LookupError("the path is an expression")
    return None


def _literal(token: str) -> str:
    if token[0] in "'\"":
        return token[1:-1].replace(token[0] * 2, token[0])
    if not re.fullmatch(r"[\w./]+", token):
        raise LookupError("the path is a parameter or an expression")
    return token


def _database(name: str, read_only: bool) -> list[Target]:
    if not name or name.startswith((":memory:", ":default:")):
        return []
    name = re.sub("^(sqlite|duckdb):", "", name)
    if "://" in name:
        return path_targets(name)
    if re.match(r"\w\w+:|\w+=", name):
        raise LookupError("it names a service, and may hold a token")
    return [] if read_only else path_targets(name)
