"""Key rotation: changes the key that signs a log."""

import os
import time
from dataclasses import dataclass
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from playhead_exporter.errors import PlayheadError
from playhead_exporter.log import backups, keys
from playhead_exporter.log.folder import choose_database, given_key_marker
from playhead_exporter.log.format.entries import EntryKind
from playhead_exporter.log.format.notes import VerifierKey
from playhead_exporter.log.reader import Log
from playhead_exporter.log.storage import append, store
from playhead_exporter.log.storage.file_system import create_file
from playhead_exporter.log.storage.key_history import read_lineage, rotation_body
from playhead_exporter.log.storage.lock import writers_lock


@dataclass(frozen=True, slots=True)
class Rotation:
    """The result of `rotate`."""

    key: str
    """The new verifier key."""
    private_key_file: str | None
    retired: tuple[str, ...]
    left: tuple[str, ...]
    """The databases that were not rotated, because their private key is not available."""


def rotate(
    log: str | os.PathLike[str],
    *,
    signing_key: keys.KeySource = None,
    to: str | os.PathLike[str] | None = None,
    checkpoints: Path | None = None,
) -> Rotation:
    """Make a new key the log's signer, by adding an entry that the old and new keys both sign.

    `to` is the file of the new private key, which is generated if missing. By default the key is
    saved in the user's config folder, where running writers find it.
    """
    opened, explicit = Log.open(log), keys.explicit_key(signing_key)
    with append.write_errors(opened.path), writers_lock(opened.path):
        holders, left, used = {}, [], set[VerifierKey]()
        closed = [file for file in opened.files() if backups.close_if_behind(file, checkpoints)]
        if closed == opened.files():
            choose_database(opened.path, explicit)
        for file in opened.files():
            with store.snapshot(file) as database:
                lineage = read_lineage(database)
                append.checked_tip(database, lineage[-1])
            used.update(lineage)
            if file in closed:
                continue
            if old := keys.find_private_key(lineage[-1], explicit):
                holders[file] = old
            else:
                left.append(file.name)
        if not holders:
            raise keys.missing_key_error("Only its present key can hand a log over", lineage[-1])
        # The new key is saved before any database depends on it.
        new, key_file = keys.rotation_key(to)
        if VerifierKey.of(new) in used:
            raise PlayheadError(f"The log {opened.path} has had that key. Rotate to a new one.")
        for file, old in holders.items():
            keys.save_retired_key(VerifierKey.of(old))
            _append_rotation(file, old, new)
            if to is None:
                given_key_marker(file).unlink(missing_ok=True)
            else:
                os.close(create_file(given_key_marker(file)))
    retired = dict.fromkeys(str(VerifierKey.of(old)) for old in holders.values())
    return Rotation(str(VerifierKey.of(new)), key_file, tuple(retired), tuple(left))


def _append_rotation(file: Path, old: Ed25519PrivateKey, new: Ed25519PrivateKey) -> None:
    with append.transaction(file) as database:
        tip = append.checked_tip(database, VerifierKey.of(old))
        body = rotation_body(tip.origin, tip.frontier.size, old, new)
        tip = append.add_entry(
            database, tip, store.ROTATIONS, EntryKind.ROTATION, body, time_ns=time.time_ns()
        )
        database.execute("UPDATE head SET key = ?", (str(VerifierKey.of(new)),))
        append.sign(database, tip, new)
