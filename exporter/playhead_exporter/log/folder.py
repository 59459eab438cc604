"""Setting up a log's folder: which database a writer uses, and with which key."""

import logging
import os
import sqlite3
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from playhead_exporter.log import connections, keys, merkle, store
from playhead_exporter.log.atomic import replacing, sync_folder
from playhead_exporter.log.lineage import read_lineage
from playhead_exporter.log.locking import LOCK_FILE
from playhead_exporter.log.notes import Checkpoint, VerifierKey, sign_note
from playhead_exporter.log.permissions import create_file
from playhead_exporter.log.records import FORMAT_VERSION, WrongKeyError
from playhead_exporter.log.restored import is_closed

_logger = logging.getLogger("playhead")

_OWN_FILES = "/.gitignore\n/log.lock\n/log.db*\n/log-[0-9]*.db*\n"
_SIDE_FILES = ("-wal", "-shm", "-new-journal", "-closed", "-given-key")
_JOURNALS = "/playhead-*.journal*\n"


def find_database(
    folder: Path, explicit: Ed25519PrivateKey | None
) -> tuple[Path | None, Ed25519PrivateKey | None, list[str]]:
    """The first open database whose private key is at hand, that key, and the keys that are not.

    If only closed databases have a key at hand, it gives that key and no database.
    """
    usable, others = None, []
    for file in store.databases(folder):
        if connections.open_at_fork(file):
            continue
        with store.snapshot(file) as database:
            public, _ = store.read_head(database)
            private = key_for(database, explicit)
        if private is None:
            others.append(str(public))
        elif not is_closed(file):
            return file, private, others
        usable = private or usable
    if explicit and others and not usable:
        raise WrongKeyError(
            f"The log {folder} is signed with {' and '.join(others)}, but the signing key given is "
            f"{VerifierKey.of(explicit)}. Give the log's present key, leave {keys.KEY_VARIABLE} "
            "and signing_key unset if that key is automatic, or use another log."
        )
    return None, usable, others


def choose_database(
    folder: Path, explicit: Ed25519PrivateKey | None
) -> tuple[Path, Ed25519PrivateKey]:
    """The database that `find_database` gives, else a new one. Hold the writers' lock."""
    file, found, others = find_database(folder, explicit)
    private = found or explicit or keys.make_automatic_key()
    ignore_in_git(folder)
    file = file or _create(folder, private)
    if others and not found:
        _logger.warning(
            "The private key of the log %s is not in %s, so new entries go to its sibling %s under "
            "a new key. Set %s to keep one key across machines and containers.",
            *(folder, keys.keys_folder(), file.name, keys.KEY_VARIABLE),
        )
    return file, private


def given_key_mark(file: Path) -> Path:
    """It exists if a database's key is one that the user manages, so it is not taken for lost."""
    return Path(f"{file}-given-key")


def key_for(
    database: sqlite3.Connection, explicit: Ed25519PrivateKey | None
) -> Ed25519PrivateKey | None:
    """The key to write with. One that was rotated away leads to its successor, if that is here."""
    public, _ = store.read_head(database)
    given = explicit and VerifierKey.of(explicit)
    if given is None or given == public or given in read_lineage(database):
        return keys.private_half(public, explicit)
    return None


def database_for(folder: Path, private: Ed25519PrivateKey) -> Path:
    """A database for a running writer that has lost its own. Hold the writers' lock."""
    ignore_in_git(folder)
    for file in store.databases(folder):
        if not (connections.open_at_fork(file) or is_closed(file)):
            with store.snapshot(file) as database:
                if store.read_head(database)[0] == VerifierKey.of(private):
                    return file
    return _create(folder, private)


def _create(folder: Path, private: Ed25519PrivateKey) -> Path:
    file, count = folder / "log.db", 1
    while os.path.lexists(file):
        count += 1
        file = folder / f"log-{count}.db"
    # Built under another name, so that no reader sees half a database.
    draft = file.with_suffix(".db-new")
    for leftover in (draft, *(Path(f"{file}{end}") for end in _SIDE_FILES)):
        leftover.unlink(missing_ok=True)
    empty = Checkpoint(f"playhead/{os.urandom(16).hex()}", 0, merkle.EMPTY_ROOT)
    os.close(create_file(draft))
    with connections.writing(draft) as database:
        database.execute("PRAGMA page_size=8192")
        database.execute("BEGIN")
        database.execute(f"PRAGMA application_id={store.APPLICATION_ID}")
        database.execute(f"PRAGMA user_version={FORMAT_VERSION}")
        for statement in store.SCHEMA:
            database.execute(statement)
        head = (str(VerifierKey.of(private)), sign_note(str(empty), private))
        database.execute("INSERT INTO head VALUES (?, ?)", head)
        database.execute("COMMIT")
        database.execute("PRAGMA journal_mode=WAL")
    os.replace(draft, file)
    sync_folder(folder)
    sync_folder(folder.parent)
    return file


def ignore_in_git(folder: Path) -> None:
    path = folder / ".gitignore"
    if not path.exists() or path.read_bytes() == _OWN_FILES.encode():
        # In a folder that holds the user's files too, `*` would hide those.
        alone = os.listdir(folder) == [LOCK_FILE]
        with replacing(path) as file:
            file.write(b"*\n" if alone else (_OWN_FILES + _JOURNALS).encode())
