"""Says which key a writer would use for a log, and what would stop it, without making either."""

import os
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

from playhead_exporter.errors import PlayheadError
from playhead_exporter.log import appending, connections, keys, store
from playhead_exporter.log.folder import find_database
from playhead_exporter.log.journal.files import REJECTED, journal_files
from playhead_exporter.log.locking import writers_lock
from playhead_exporter.log.notes import VerifierKey
from playhead_exporter.log.permissions import can_write_in, nearest_existing
from playhead_exporter.log.storage_checks import network_warning

_LOCK_SECONDS = 5.0
_ROOM_BYTES = 64 << 10


@dataclass(frozen=True, slots=True)
class Readiness:
    path: str
    exists: bool
    key: str | None = None
    """The verifier key. None if the next writer will make a key."""
    key_source: str | None = None
    problem: str | None = None


def readiness(
    folder: Path, signing_key: keys.KeySource = None, *, try_writing: bool = True
) -> Readiness:
    found = Readiness(str(folder), os.path.isdir(folder))
    try:
        with appending.explained(folder):
            explicit, file, private = keys.explicit_key(signing_key), None, None
            if found.exists:
                found = replace(found, exists=bool(store.databases(folder)))
                file, private, _ = find_database(folder, explicit)
            if (private := private or explicit) is not None:
                source = "the signing_key setting" if private is explicit else keys.keys_folder()
                found = replace(found, key=str(VerifierKey.of(private)), key_source=str(source))
            if not try_writing:
                return found
            require_room(folder, "Choose another log.")
            if private is None:
                require_room(keys.keys_folder(), "Set XDG_CONFIG_HOME to a writable folder.")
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


def require_room(folder: Path, remedy: str) -> None:
    """Raise unless a file can be written in a folder, or in the one where it would be made."""
    nearest = nearest_existing(folder)
    if not can_write_in(folder):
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
        appending.checked_tip(database, key)
        database.execute("UPDATE head SET checkpoint = ?", (note,))  # It may be read-only.
        database.execute("ROLLBACK")
