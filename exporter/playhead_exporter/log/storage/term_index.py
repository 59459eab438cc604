"""Reads and writes the table `terms`, which finds runs by their tags and links.

A database of version 1 has no such table. Readers work out its terms, and a writer adds them.
"""

import sqlite3
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress

from playhead_exporter.log.format import index, terms
from playhead_exporter.log.format.entries import EntryKind
from playhead_exporter.log.format.terms import Term
from playhead_exporter.log.storage import store

_ONE = "FROM terms WHERE name = ? AND value = ? AND run = ?"


def is_present(database: sqlite3.Connection) -> bool:
    return store.version_of(database) > 1


def add(database: sqlite3.Connection, key: int, added: Iterable[Term]) -> None:
    database.executemany("INSERT OR IGNORE INTO terms VALUES (?, ?, ?)", _rows(key, added))


def remove(database: sqlite3.Connection, key: int, removed: Iterable[Term]) -> None:
    if is_present(database):
        database.executemany(f"DELETE {_ONE}", _rows(key, removed))


def has_all(database: sqlite3.Connection, key: int, expected: Iterable[Term]) -> bool:
    rows = _rows(key, expected) if is_present(database) else ()
    return all(database.execute(f"SELECT 1 {_ONE}", row).fetchall() for row in rows)


def has_only(database: sqlite3.Connection, count: int) -> bool:
    query = "SELECT count(*) FROM terms"
    return not is_present(database) or database.execute(query).fetchall() == [(count,)]


def upgrade(database: sqlite3.Connection) -> None:
    """Give a database of version 1 its terms, in the caller's transaction. No entry changes."""
    if not is_present(database):
        database.execute(store.TERMS_TABLE)
        for key, found in _worked_out(database):
            add(database, key, found)
        database.execute(f"PRAGMA user_version={store.VERSION}")


def runs_with(database: sqlite3.Connection, wanted: Collection[Term]) -> Iterator[tuple[Term, int]]:
    """Lazily yield each of these terms with the key of each run that has it."""
    if not is_present(database):
        wanted = set(wanted)
        yield from ((term, key) for key, found in _worked_out(database) for term in found & wanted)
        return
    query = "SELECT run FROM terms WHERE name = ? AND value = ? AND run > ? ORDER BY run LIMIT 512"
    for term in wanted:
        after = 0
        # In pages, since an unfinished statement would keep the connection open.
        while keys := database.execute(query, (*map(_stored, term), after)).fetchall():
            yield from ((term, key) for (key,) in keys)
            (after,) = keys[-1]


def values_of(database: sqlite3.Connection, name: str) -> Iterator[str]:
    """Yield the distinct values of the terms with this name, skipping over their runs."""
    if not is_present(database):
        yield from {x.value for _, found in _worked_out(database) for x in found if x.name == name}
        return
    query = "SELECT value FROM terms WHERE name = ? AND value > ? ORDER BY value LIMIT 1"
    after = b""
    while rows := database.execute(query, (_stored(name), after)).fetchall():
        ((after,),) = rows
        with suppress(UnicodeDecodeError):
            yield after.decode(errors="surrogatepass")


def _worked_out(database: sqlite3.Connection) -> Iterator[tuple[int, set[Term]]]:
    """Yield the key and the terms of each run of a version 1 database."""
    for run in list(store.select_runs(database, "WHERE tags IS NOT NULL OR linked")):
        found = index.tag_terms(run.row)
        has_more = run.row.linked or terms.has_pseudonyms(run.row.tags)
        # One damaged run must not stop recording or searching. `verify` reports it.
        with suppress(store.DamagedLogError, ValueError):
            for entry in store.run_entries(database, run) if has_more else ():
                if entry.leaf.kind == EntryKind.SPAN:
                    found |= index.root_terms(index.read_facts(entry.body))
        yield run.key, found


def _rows(key: int, some: Iterable[Term]) -> list[tuple[bytes, bytes, int]]:
    return [(_stored(name), _stored(value), key) for name, value in some]


def _stored(text: str) -> bytes:
    return text.encode(errors="surrogatepass")
