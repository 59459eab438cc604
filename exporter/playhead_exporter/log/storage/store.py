"""The tables of a log's database, and functions that read them. No Merkle proof is checked here."""

import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from playhead_exporter.errors import PlayheadError
from playhead_exporter.log import types
from playhead_exporter.log.format import compression, entries, merkle
from playhead_exporter.log.format.entries import NO_PREVIOUS, Entry, EntryKind, Leaf, restore
from playhead_exporter.log.format.index import RunRow
from playhead_exporter.log.format.notes import Checkpoint, VerifierKey, open_note
from playhead_exporter.log.storage import connections
from playhead_exporter.log.types import NewerFormatError, TamperedError

APPLICATION_ID = int.from_bytes(b"PLHD")
# Lower tree levels are recomputed from at most 16 leaves, which saves 60 bytes an entry.
LOWEST_STORED_LEVEL = 4
RUN_COLUMNS = ", ".join(RunRow._fields)

VERSION = 2
"""The version of the tables. Version 1 lacks `terms`."""
TERMS_TABLE = (
    "CREATE TABLE terms (name BLOB, value BLOB, run INTEGER, PRIMARY KEY (name, value, run))"
    " WITHOUT ROWID"
)
SCHEMA = (
    "CREATE TABLE head (key TEXT NOT NULL, checkpoint TEXT NOT NULL)",
    "CREATE TABLE entries"
    " (number INTEGER PRIMARY KEY, leaf BLOB NOT NULL, run INTEGER, bases BLOB, body BLOB)",
    "CREATE INDEX entries_by_run ON entries (run)",
    "CREATE TABLE tree (place INTEGER PRIMARY KEY, hash BLOB NOT NULL)",
    "CREATE TABLE runs (run INTEGER PRIMARY KEY, id BLOB NOT NULL UNIQUE, seed BLOB,"
    " entries INTEGER NOT NULL, nodes INTEGER NOT NULL, name TEXT NOT NULL, status TEXT NOT NULL,"
    " started_ns INTEGER NOT NULL, ended_ns INTEGER, tags TEXT, linked INTEGER NOT NULL,"
    " has_gap INTEGER NOT NULL, root_status TEXT, root_digest TEXT, root_nodes INTEGER)",
    "CREATE INDEX runs_by_start ON runs (linked, status, started_ns)",
    "CREATE TABLE nodes (run INTEGER, span BLOB, PRIMARY KEY (run, span)) WITHOUT ROWID",
    TERMS_TABLE,
)

HOW_TO_RESTORE = (
    "restore it from a copy, and record to another log from then on, or set `checkpoints`."
)

_NO_ROOM = (sqlite3.SQLITE_IOERR, sqlite3.SQLITE_FULL)
_DATABASE = re.compile(r"log(?:-([1-9][0-9]*))?\.db")
_ROW_TYPES = tuple(RunRow.__annotations__.values())


class DamagedLogError(Exception):
    """A database holds data that no writer could have left. Callers reword it for the user.

    `entry` is the number of the bad entry, if known, and `step` the check of `verify` that fails.
    """

    def __init__(self, message: str, entry: int | None = None, step: str = "chain") -> None:
        super().__init__(message if entry is None else f"entry {entry}: {message}")
        self.entry = entry
        self.step = step


@dataclass(frozen=True, slots=True)
class StoredRun:
    """A row of the `runs` table. `key` is its row number, and `seed` gives its entries' salts."""

    key: int
    id: bytes
    seed: bytes
    row: RunRow

    def salt(self, number: int) -> bytes:
        if self.key > 0:
            return entries.derive_salt(self.seed, max(number, 0))
        return bytes(entries.SALT_SIZE)


# Pseudo-runs for entries that belong to no run and need no salt. `runs` has no rows for them.
ROTATIONS = StoredRun(0, bytes(16), b"", RunRow())
SIBLING_ERASURES = StoredRun(-1, bytes(16), b"", RunRow())


def databases(folder: Path) -> list[Path]:
    """Return the database files in a log's folder, oldest first."""
    matches = filter(None, map(_DATABASE.fullmatch, os.listdir(folder)))
    return [folder / match[0] for match in sorted(matches, key=lambda match: int(match[1] or 1))]


@contextmanager
def snapshot(file: Path) -> Iterator[sqlite3.Connection]:
    """Open a read-only view of a database, after checking that it is a log of a known format."""
    try:
        with connections.reading(file) as database:
            check_format(database, file)
            yield database
    except (sqlite3.Error, OSError) as error:
        remedy = f"Check its permissions; if it is damaged or cut off, {HOW_TO_RESTORE}"
        if getattr(error, "sqlite_errorcode", 0) & 0xFF in _NO_ROOM:
            remedy = "Check that its disk has free space."
        raise PlayheadError(f"Cannot read the log {file}: {error}. {remedy}") from error


@contextmanager
def reading(file: Path) -> Iterator[sqlite3.Connection]:
    """Like `snapshot`, but convert `DamagedLogError` to `TamperedError`."""
    try:
        with snapshot(file) as database:
            yield database
    except DamagedLogError as damage:
        raise TamperedError(
            f"The log {file} was changed after it was signed: {damage}. "
            "`playhead verify` shows how far that reaches. To repair it, " + HOW_TO_RESTORE
        ) from damage


def version_of(database: sqlite3.Connection) -> int:
    return int(database.execute("PRAGMA user_version").fetchone()[0])


def check_format(database: sqlite3.Connection, file: Path) -> None:
    (application,) = database.execute("PRAGMA application_id").fetchone()
    version = version_of(database)
    if application != APPLICATION_ID or version < 1:
        raise PlayheadError(f"{file} is not a Playhead log. Move it away, or use another folder.")
    if version > VERSION:
        raise NewerFormatError(file, f"format version {version}")


def read_head(database: sqlite3.Connection) -> tuple[VerifierKey, str]:
    """Return the verifier key and the signed checkpoint in the database, both unchecked."""
    try:
        ((key, note),) = database.execute("SELECT key, checkpoint FROM head LIMIT 2").fetchall()
        return VerifierKey.parse(str(key)), str(note)
    except ValueError as error:
        problem = "its key or checkpoint is missing or malformed"
        raise DamagedLogError(problem, step="signatures") from error


def open_checkpoint(note: str, key: VerifierKey) -> Checkpoint:
    try:
        return Checkpoint.parse(open_note(note, key))
    except ValueError as error:
        problem = f"the checkpoint does not hold: {error}"
        raise DamagedLogError(problem, step="signatures") from error


def read_checkpoint(database: sqlite3.Connection) -> Checkpoint:
    """Return the checkpoint, after checking its signature with the key that the database names."""
    key, note = read_head(database)
    return open_checkpoint(note, key)


def place_of(level: int, index: int) -> int:
    """Return a subtree's key in the table `tree`. Keys only rise, so SQLite fills its pages."""
    return ((index + 1) << level) * 64 + level


class Tree:
    """Reads and caches the Merkle leaves and subtree hashes of a database, in one transaction."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self._leaves: dict[int, bytes] = {}
        self._hashes: dict[tuple[int, int], bytes] = {}

    def leaf(self, number: int) -> bytes:
        if number not in self._leaves:
            previous = self.subtree(0, number - 1) if number % entries.BLOCK else NO_PREVIOUS
            stored = self._select("SELECT leaf FROM entries WHERE number = ?", number)
            try:
                self._leaves[number] = restore(number, stored, previous)
            except ValueError as error:
                raise DamagedLogError("its leaf is missing or malformed", number) from error
        return self._leaves[number]

    def subtree(self, level: int, index: int) -> bytes:
        if (level, index) not in self._hashes:
            self._hashes[level, index] = self._hash(level, index)
        return self._hashes[level, index]

    def _hash(self, level: int, index: int) -> bytes:
        if level == 0:
            return merkle.hash_leaf(self.leaf(index))
        if level < LOWEST_STORED_LEVEL:
            left = self.subtree(level - 1, 2 * index)
            return merkle.hash_children(left, self.subtree(level - 1, 2 * index + 1))
        stored = self._select("SELECT hash FROM tree WHERE place = ?", place_of(level, index))
        if not isinstance(stored, bytes) or len(stored) != 32:
            raise DamagedLogError("a hash of its tree is missing", step="tree")
        return stored

    def _select(self, query: str, key: int) -> object:
        rows = self._database.execute(query, (min(key, 2**63 - 1),)).fetchall()
        return rows[0][0] if rows else None


def select_runs(database: sqlite3.Connection, clauses: str, *values: object) -> Iterator[StoredRun]:
    query = f"SELECT run, id, seed, {RUN_COLUMNS} FROM runs {clauses}"
    for key, run_id, seed, *columns in database.execute(query, values):
        typed = all(map(isinstance, (run_id, seed, *columns), (bytes, bytes, *_ROW_TYPES)))
        if not typed or key <= ROTATIONS.key:
            raise DamagedLogError("a row of its index of runs is malformed", step="index")
        yield StoredRun(key, run_id, seed, RunRow(*columns))


def find_run(database: sqlite3.Connection, run_id: bytes) -> StoredRun | None:
    # Read to the end, since an unfinished statement would keep the connection open.
    found = list(select_runs(database, "WHERE id = ?", run_id))
    return found[0] if found else None


def entries_of_no_run(
    database: sqlite3.Connection, run: StoredRun, kind: EntryKind
) -> Iterator[Entry]:
    """Yield the key rotations or sibling erasures (as `run` selects), checking each body's hash."""
    tree = Tree(database)
    query = "SELECT number, bases, body FROM entries WHERE run = ? ORDER BY number"
    for number, bases, packed in database.execute(query, (run.key,)).fetchall():
        leaf = Leaf.parse(tree.leaf(number))
        if leaf.kind != kind:
            raise DamagedLogError("it is filed as another kind of entry", number, "index")
        if bases != b"" or not isinstance(packed, bytes):
            raise DamagedLogError("its body is missing", number, "completeness")
        try:
            entry = Entry(number, leaf, run.salt(number), compression.decompress(packed, []))
        except ValueError as error:
            raise DamagedLogError(str(error), number) from error
        if not entry.matches_leaf:
            raise DamagedLogError("its body is not the one that was signed", number)
        yield entry


def has_entries(database: sqlite3.Connection, run: StoredRun) -> bool:
    query = "SELECT 1 FROM entries WHERE run = ? LIMIT 1"
    return bool(database.execute(query, (run.key,)).fetchall())


def run_entries(database: sqlite3.Connection, run: StoredRun) -> Iterator[Entry]:
    """Yield a run's entries, checking each body's hash. An erased run yields only its erasure.

    The leaves are not checked against the tree, and their `previous` may be incomplete: see `Tree`.
    """
    query = "SELECT number, bases FROM entries WHERE run = ? ORDER BY number"
    plan = [
        (number, compression.decode_bases(number, bases) if isinstance(bases, bytes) else [number])
        for number, bases in database.execute(query, (run.key,)).fetchall()
    ]
    last_use = {base: number for number, bases in plan for base in bases}
    held: dict[int, bytes] = {}
    held_bytes = 0
    position = 0
    for number, bases in plan:
        query = "SELECT leaf, body FROM entries WHERE number = ?"
        leaf, packed = database.execute(query, (number,)).fetchone() or (None, None)
        try:
            parsed = Leaf.parse(restore(number, leaf, NO_PREVIOUS))
            if parsed.run_id != run.id:
                raise DamagedLogError("it is filed under another run than its own", number, "index")
            if parsed.kind == EntryKind.ERASURE and not position:
                position = parsed.position
            if parsed.position != position:
                problem = "an earlier entry of its run is missing"
                raise DamagedLogError(problem, number, "completeness")
            if not isinstance(packed, bytes):
                raise DamagedLogError("its body is missing", number, "completeness")
            body = compression.decompress(packed, [held[base] for base in bases])
        except KeyError:
            raise DamagedLogError("its body depends on one that is missing", number) from None
        except ValueError as error:
            raise DamagedLogError(str(error), number) from error
        entry = Entry(number, parsed, run.salt(number), body)
        if not entry.matches_leaf:
            raise DamagedLogError("its body is not the one that was signed", number)
        for base in set(bases):
            if last_use[base] == number:
                held_bytes -= len(held.pop(base))
        if number in last_use:
            held[number] = body
            held_bytes += len(body)
        if held_bytes > types.MAX_RUN_BYTES:
            raise DamagedLogError("its run keeps too many bodies as bases", number)
        position += 1
        yield entry
    if position != run.row.entries or not plan:
        problem = f"run {run.id.hex()} has {position} entries, and the index says {run.row.entries}"
        raise DamagedLogError(problem, step="completeness")
