"""Says which key a writer would use for a log, without making either."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

from playhead_exporter.errors import PlayheadError
from playhead_exporter.log import keys, store
from playhead_exporter.log.folder import key_for
from playhead_exporter.log.notes import VerifierKey


@dataclass(frozen=True, slots=True)
class Readiness:
    path: str
    exists: bool
    key: str | None = None
    """The verifier key. None if the next writer will make a key."""
    key_source: str | None = None
    problem: str | None = None


def readiness(folder: Path, signing_key: keys.KeySource = None) -> Readiness:
    found = Readiness(str(folder), os.path.isdir(folder))
    try:
        found = _with_key(found, folder, signing_key)
    except (PlayheadError, OSError, store.Damage) as error:
        return replace(found, problem=str(error))
    nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        return replace(found, problem=f"{nearest} is not a writable folder. Choose another log.")
    return found


def _with_key(found: Readiness, folder: Path, signing_key: keys.KeySource) -> Readiness:
    signers, usable = [], []
    explicit = keys.explicit_key(signing_key)
    for file in store.databases(folder) if found.exists else ():
        with store.snapshot(file) as database:
            signers.append(store.read_head(database)[0])
            if key_for(database, explicit):
                usable.append(signers[-1])
    found = replace(found, exists=bool(signers))
    given = explicit and VerifierKey.of(explicit)
    if usable and usable[0] != given:
        return replace(found, key=str(usable[0]), key_source=str(keys.keys_folder()))
    if given is None:
        return found
    found = replace(found, key=str(given), key_source="the signing_key setting")
    if signers and given not in signers:
        return replace(found, problem=f"The log is signed with {signers[0]}. Give that key.")
    return found
