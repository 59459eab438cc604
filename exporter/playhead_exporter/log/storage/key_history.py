"""Writes and checks key rotation entries, and derives from them the history of a log's keys."""

import sqlite3
from collections.abc import Iterator, Sequence

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from playhead_exporter.log.format.entries import Entry, EntryKind
from playhead_exporter.log.format.notes import VerifierKey, open_note, sign_note, unverified_text
from playhead_exporter.log.storage import store

MAX_ROTATION_BODY = 4096

Lineage = tuple[VerifierKey, ...]
"""A log's keys, oldest first. Each signed the rotation to the next, and the last is current."""


def rotation_body(
    origin: str, number: int, old: Ed25519PrivateKey, new: Ed25519PrivateKey
) -> bytes:
    text = _text(origin, number, VerifierKey.of(old), VerifierKey.of(new))
    return sign_note(text, old, new).encode()


def lineage_of(rotations: Sequence[Entry], origin: str, current: VerifierKey) -> Lineage:
    """Check the rotations that lead to `current`, and return all keys. Raises `DamagedLogError`."""
    keys = [current]
    for entry in reversed(rotations):
        try:
            keys.append(_key_before(entry, origin, keys[-1]))
        except (ValueError, IndexError) as error:
            problem = f"it does not hand the log over to {keys[-1].name}: {error}"
            raise store.DamagedLogError(problem, entry.number, "signatures") from error
    return tuple(reversed(keys))


def read_lineage(database: sqlite3.Connection) -> Lineage:
    """Return a database's keys, after checking the signatures of its checkpoint and rotations."""
    key, note = store.read_head(database)
    origin = store.open_checkpoint(note, key).origin
    return lineage_of(list(stored_rotations(database)), origin, key)


def stored_rotations(database: sqlite3.Connection) -> Iterator[Entry]:
    return store.entries_of_no_run(database, store.ROTATIONS, EntryKind.ROTATION)


def _key_before(entry: Entry, origin: str, new: VerifierKey) -> VerifierKey:
    note = entry.body.decode()
    old = VerifierKey.parse(unverified_text(note).split("\n")[3])
    if not open_note(note, old) == open_note(note, new) == _text(origin, entry.number, old, new):
        raise ValueError("it was signed for another log, place or key")
    return old


def _text(origin: str, number: int, old: VerifierKey, new: VerifierKey) -> str:
    return f"playhead key rotation v1\n{origin}\n{number}\n{old}\n{new}\n"
