"""Sets up a log's folder: chooses or creates a writer's database and key, and checks access."""

import logging
import os
import sqlite3
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from playhead_exporter.errors import PlayheadError
from playhead_exporter.files import replacing, sync_folder
from playhead_exporter.log import keys
from playhead_exporter.log.backups import is_closed
from playhead_exporter.log.format import merkle
from playhead_exporter.log.format.notes import Checkpoint, VerifierKey, sign_note
from playhead_exporter.log.journal.files import REJECTED, journal_files
from playhead_exporter.log.storage import append, connections, file_system, store
from playhead_exporter.log.storage.file_system import create_file, network_warning
from playhead_exporter.log.storage.key_history import read_lineage
from playhead_exporter.log.storage.lock import LOCK_FILE, writers_lock
from playhead_exporter.log.types import WrongKeyError

_logger = logging.getLogger("playhead")

_OWN_FILES = "/.gitignore\n/log.lock\n/log.db*\n/log-[0-9]*.db*\n"
_SIDE_FILES = ("-wal", "-shm", "-new-journal", "-closed", "-given-key")
_JOURNALS = "/playhead-*.journal*\n"
_LOCK_SECONDS = 5.0
_ROOM_BYTES = 64 << 10


def find_database(
    folder: Path, explicit: Ed25519PrivateKey | None
) -> tuple[Path | None, Ed25519PrivateKey | None, list[str]]:
    """Look for a database to write to, without creating anything. Return (file, key, skipped).

    `file` is the first that takes new entries and whose private `key` is available. If only closed
    ones (see `backups`) have a key, `file` is None and `key` is theirs. `skipped` lists the
    verifier keys whose private key is missing. `explicit` is the key that the user configured, if
    any.
    """
    usable, others = None, []
    for file in store.databases(folder):
        if connections.open_at_fork(file):
            continue
        with store.snapshot(file) as database:
            public, _ = store.read_head(database)
            private = private_key_for(database, explicit)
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
    """Find or create a database to write to, and its key. The caller holds the writers' lock."""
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


def given_key_marker(file: Path) -> Path:
    """Return the path of the flag file that says that the user supplies this database's key.

    While it exists, `erase` asks for a missing key instead of signing with another one.
    """
    return Path(f"{file}-given-key")


def private_key_for(
    database: sqlite3.Connection, explicit: Ed25519PrivateKey | None
) -> Ed25519PrivateKey | None:
    """Return the private key that signs this database, or None if it is not available.

    If the user's key `explicit` is a former signer, the current key is sought in the config folder.
    """
    public, _ = store.read_head(database)
    given = explicit and VerifierKey.of(explicit)
    if given is None or given == public or given in read_lineage(database):
        return keys.find_private_key(public, explicit)
    return None


def database_for(folder: Path, private: Ed25519PrivateKey) -> Path:
    """Find or create a database that `private` signs. The caller holds the writers' lock.

    This is for a running writer whose own database was deleted or can no longer be used.
    """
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
        database.execute(f"PRAGMA user_version={store.VERSION}")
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
    """Write a `.gitignore` that covers the log's files, unless the user has written one."""
    path = folder / ".gitignore"
    if not path.exists() or path.read_bytes() == _OWN_FILES.encode():
        # In a folder that holds the user's files too, `*` would hide those.
        alone = os.listdir(folder) == [LOCK_FILE]
        with replacing(path) as file:
            file.write(b"*\n" if alone else (_OWN_FILES + _JOURNALS).encode())


@dataclass(frozen=True, slots=True)
class Readiness:
    """Whether a log can be written, and with which key. `problem` says what is wrong, if any."""

    path: str
    exists: bool
    key: str | None = None
    """The verifier key of the key that would sign. None if the next writer will generate one."""
    key_source: str | None = None
    problem: str | None = None


def readiness(
    folder: Path, signing_key: keys.KeySource = None, *, try_writing: bool = True
) -> Readiness:
    """Check whether a log could be recorded to, without changing it.

    With `try_writing`, this also tests free space, the lock and a commit that is rolled back.
    """
    found = Readiness(str(folder), os.path.isdir(folder))
    try:
        with append.write_errors(folder):
            explicit, file, private = keys.explicit_key(signing_key), None, None
            if found.exists:
                found = replace(found, exists=bool(store.databases(folder)))
                file, private, _ = find_database(folder, explicit)
            if (private := private or explicit) is not None:
                source = "the signing_key setting" if private is explicit else keys.keys_folder()
                found = replace(found, key=str(VerifierKey.of(private)), key_source=str(source))
            if not try_writing:
                return found
            require_writable(folder, "Choose another log.")
            if private is None:
                require_writable(keys.keys_folder(), "Set XDG_CONFIG_HOME to a writable folder.")
            if file is not None:
                _try_a_commit(file)
    except PlayheadError as error:
        return replace(found, problem=str(error))
    public = None if private is None else VerifierKey.of(private)
    problems = [None if explicit else keys.temporary_key_warning(public), network_warning(folder)]
    problems += (
        f"The journal {each} was edited or planted, and was not signed. Examine and delete it."
        for each in journal_files(folder, REJECTED)
    )
    return replace(found, problem=next(filter(None, problems), None))


def require_writable(folder: Path, remedy: str) -> None:
    """Raise unless a file can be written in `folder`, or in its nearest existing parent."""
    nearest = file_system.nearest_existing(folder)
    if not file_system.can_write_in(folder):
        raise PlayheadError(f"Cannot write {folder}: {nearest} is not a writable folder. {remedy}")
    try:
        with tempfile.TemporaryFile(dir=nearest) as file:
            file.write(os.urandom(_ROOM_BYTES))
    except OSError as error:
        raise PlayheadError(f"Cannot write in {nearest}: {error.strerror}. {remedy}") from error


def _try_a_commit(file: Path) -> None:
    with writers_lock(file.parent, _LOCK_SECONDS), connections.writing(file) as database:
        database.execute("BEGIN IMMEDIATE")
        key, note = store.read_head(database)
        append.checked_tip(database, key)
        database.execute("UPDATE head SET checkpoint = ?", (note,))  # It may be read-only.
        database.execute("ROLLBACK")
