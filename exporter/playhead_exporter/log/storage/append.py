"""The steps of a commit, for writing, erasure and key rotation. Callers hold the writers' lock."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from playhead_exporter.errors import PlayheadError
from playhead_exporter.log.format import compression, index, merkle
from playhead_exporter.log.format.entries import (
    NO_PREVIOUS,
    ORIGINS,
    EntryKind,
    Leaf,
    hash_body,
    shorten,
)
from playhead_exporter.log.format.notes import Checkpoint, VerifierKey, sign_note
from playhead_exporter.log.storage import connections, store
from playhead_exporter.log.types import FORMAT_VERSION, LogBusyError, Origin, TamperedError

_SAVE_RUN = (
    f"UPDATE runs SET (seed, {store.RUN_COLUMNS}) = (?{', ?' * len(index.RunRow())}) WHERE run = ?"
)


@dataclass(frozen=True, slots=True)
class Tip:
    """The state of a log after its last entry. `note` is the checkpoint that was signed last."""

    note: str
    origin: str
    frontier: merkle.Frontier
    last_hash: bytes

    def checkpoint(self) -> Checkpoint:
        return Checkpoint(self.origin, self.frontier.size, self.frontier.root())


@contextmanager
def transaction(file: Path) -> Iterator[sqlite3.Connection]:
    with connections.writing(file) as database:
        database.execute("BEGIN IMMEDIATE")
        store.check_format(database, file)
        yield database
        database.execute("COMMIT")


def checked_tip(database: sqlite3.Connection, key: VerifierKey) -> Tip:
    """Return the end of the log, after checking that `key` signed it. Raises `DamagedLogError`.

    Signing on top of entries that the key did not sign would vouch for a forgery.
    """
    _, note = store.read_head(database)
    checkpoint = store.open_checkpoint(note, key)
    size, subtrees = checkpoint.size, store.Tree(database).subtree
    frontier = merkle.Frontier.of(size, subtrees)
    last_hash = subtrees(0, size - 1) if size else NO_PREVIOUS
    if frontier.root() != checkpoint.root or (
        size and not merkle.check_leaves({size - 1: last_hash}, size, subtrees, checkpoint.root)
    ):
        raise store.DamagedLogError("its last entries are not those that its checkpoint signs")
    if database.execute("SELECT 1 FROM entries WHERE number >= ? LIMIT 1", (size,)).fetchall():
        raise store.DamagedLogError("it has entries that its checkpoint does not cover")
    return Tip(note, checkpoint.origin, frontier, last_hash)


def add_entry(
    database: sqlite3.Connection,
    tip: Tip,
    run: store.StoredRun,
    kind: EntryKind,
    body: bytes,
    *,
    time_ns: int,
    origin: Origin = "recorded",
    earlier: compression.Recent = (),
) -> Tip:
    """Append an entry of `run`, and return the new tip. It is compressed against `earlier` ones."""
    number = tip.frontier.size
    leaf = Leaf(
        version=FORMAT_VERSION,
        kind=kind,
        origin=ORIGINS[origin],
        time_ns=time_ns,
        run_id=run.id,
        position=run.row.entries,
        previous=tip.last_hash,
        body_hash=hash_body(run.salt(number), body),
    )
    data = bytes(leaf)
    bases = compression.choose_bases(earlier, len(body))
    references = compression.encode_bases(number, [base for base, _ in bases])
    packed = compression.compress(body, [base for _, base in bases])
    row = (number, shorten(number, data), run.key, references, packed)
    database.execute("INSERT INTO entries VALUES (?, ?, ?, ?, ?)", row)
    frontier, completed = tip.frontier.append(merkle.hash_leaf(data))
    for level in range(store.LOWEST_STORED_LEVEL, len(completed)):
        place = store.place_of(level, number >> level)
        database.execute("INSERT INTO tree VALUES (?, ?)", (place, completed[level]))
    return Tip(tip.note, tip.origin, frontier, completed[0])


def save_run(database: sqlite3.Connection, run: store.StoredRun) -> None:
    database.execute(_SAVE_RUN, (run.seed, *run.row, run.key))


def sign(database: sqlite3.Connection, tip: Tip, private: Ed25519PrivateKey) -> Tip:
    """Sign a checkpoint for `tip` and store it."""
    note = sign_note(str(tip.checkpoint()), private)
    database.execute("UPDATE head SET checkpoint = ?", (note,))
    return replace(tip, note=note)


@contextmanager
def write_errors(folder: Path) -> Iterator[None]:
    """Convert the errors of writing to the log in `folder` into `PlayheadError`s with a remedy."""
    try:
        yield
    except (store.DamagedLogError, sqlite3.IntegrityError) as error:
        raise TamperedError(
            f"The log {folder} was changed after it was signed ({error}), so nothing is "
            "added to it. Run `playhead verify` on it, and record to another log."
        ) from error
    except (OSError, sqlite3.Error) as error:
        if getattr(error, "sqlite_errorcode", 0) & 0xFF == sqlite3.SQLITE_BUSY:
            raise LogBusyError(
                f"Another program is writing to the log {folder}. End it, or use another log."
            ) from error
        cause = getattr(error, "strerror", None) or error
        if isinstance(error, FileExistsError):
            cause = "it is a file, not a folder"
        raise PlayheadError(
            f"Cannot write the log {folder}: {cause}. Make it a writable folder with "
            "free space, or choose another with --log or PLAYHEAD_LOG."
        ) from error
