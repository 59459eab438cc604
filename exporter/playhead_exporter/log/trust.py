"""Decides which signing keys are trusted: the user's own, and those in `playhead.keys`."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from playhead_exporter.errors import PlayheadError
from playhead_exporter.files import encoding_of
from playhead_exporter.log.format.notes import VerifierKey
from playhead_exporter.log.keys import KeySource, automatic_keys, explicit_key, own_retired_keys
from playhead_exporter.log.storage.key_history import Lineage

KEYS_FILE = "playhead.keys"

_MAX_KEYS_FILE = 4 << 20
_HEADING = "# Recordings signed by these keys may run commands here. Review changes as code.\n"


@dataclass(frozen=True, slots=True)
class Trust:
    """The verifier keys that are trusted, and those that are revoked."""

    listed: frozenset[VerifierKey]
    revoked: frozenset[VerifierKey]

    def accepts(self, lineage: Lineage) -> bool:
        """Return whether the last key of `lineage`, a log's keys from the oldest on, is trusted.

        Trust in a key passes to its successors, but neither to nor through a revoked one.
        """
        trusted = False
        for key in lineage:
            trusted = key not in self.revoked and (trusted or key in self.listed)
        return trusted


def is_trusted(
    signer: str, start: Path, signing_key: KeySource = None, *, earlier: Sequence[str] = ()
) -> bool:
    """Return whether the verifier key `signer` is trusted in the folder `start`.

    Keys are compared by their bytes, not their names. `earlier` lists the keys that are known to
    have signed the same log before `signer`, oldest first.
    """
    try:
        lineage = tuple(map(VerifierKey.parse, (*earlier, signer)))
    except ValueError:
        return False
    return project_trust(start, signing_key).accepts(lineage)


def project_trust(start: Path, signing_key: KeySource = None) -> Trust:
    """Return the trusted and revoked keys: the user's own and the `playhead.keys` nearest `start`.

    `signing_key` counts as one of the user's own. It is no error if it cannot be loaded.
    """
    private = automatic_keys()
    for source in (None, signing_key):
        with suppress(PlayheadError):
            private += filter(None, [explicit_key(source)])
    listed, revoked = _nearest_keys(start)
    own = [*map(VerifierKey.of, private), *own_retired_keys()]
    return Trust(frozenset(listed.union(own)), frozenset(revoked))


def trust_for(
    keys: Sequence[str | os.PathLike[str]], start: Path, signing_key: KeySource = None
) -> Trust:
    """Return a `Trust` of only `keys` (key texts or files), or `project_trust` if it is empty."""
    if not keys:
        return project_trust(start, signing_key)
    listed: set[VerifierKey] = set()
    _, revoked = _nearest_keys(start)  # The project's revocations still apply.
    for text in (os.fspath(key) for key in keys):
        if os.path.exists(text):
            more_listed, more_revoked = _read_keys(Path(text))
            if not (more_listed or more_revoked):
                raise PlayheadError(f"{text} holds no key. `playhead keys > FILE` writes one.")
            listed |= more_listed
            revoked |= more_revoked
            continue
        try:
            listed.update(map(VerifierKey.parse, text.split() or [text]))
        except ValueError as error:
            shown = "A private key" if "PRIVATE KEY" in text else repr(text)
            raise PlayheadError(
                f"{shown} is neither a file nor a verifier key ({error}). "
                "Give the signer's public key, whole, or a file that holds it."
            ) from None
    return Trust(frozenset(listed), frozenset(revoked))


def keys_file(start: Path, root: Path) -> Path:
    """Return the nearest `playhead.keys` inside the project `root`, or where to create one."""
    files = (each / KEYS_FILE for each in (start, *start.parents) if each.is_relative_to(root))
    return next(filter(os.path.lexists, files), root / KEYS_FILE)


def key_status(
    signer: str, start: Path, root: Path, signing_key: KeySource = None
) -> Literal["revoked", "listed", "trusted", "unknown"]:
    """Return how far the key `signer` is trusted in the project at `root`.

    `listed` means that it is in the project's `playhead.keys`. `trusted` means that this machine
    trusts it, but a clone of the project would not.
    """
    key, trust = VerifierKey.parse(signer), project_trust(start, signing_key)
    if key in trust.revoked:
        return "revoked"
    if os.path.lexists(file := keys_file(start, root)) and key in _read_keys(file)[0]:
        return "listed"
    return "trusted" if key in trust.listed else "unknown"


def with_keys_added(file: Path, keys: Sequence[str]) -> bytes:
    """Return the content of a keys file with `keys` added, in its own encoding and line endings."""
    if not os.path.lexists(file):
        # A new file hides any in a parent folder, so it must repeat that one's revocations.
        revoked = sorted(f"revoked {each}\n" for each in _nearest_keys(file.parent)[1])
        return "".join([_HEADING, *revoked, *(f"{key}\n" for key in keys)]).encode()
    data = file.read_bytes()
    encoding = encoding_of(data)
    try:
        text = data.decode(encoding, "surrogateescape")  # Preserves a comment in a legacy encoding.
    except UnicodeError as error:
        raise PlayheadError(f"{file} cannot be edited: {error}. Save it as UTF-8.") from None
    newline = "\r\n" if "\r\n" in text else "\n"
    gap = newline if text and not text.endswith("\n") else ""
    return (text + gap + newline.join(keys) + newline).encode(encoding, "surrogateescape")


def _nearest_keys(start: Path) -> tuple[set[VerifierKey], set[VerifierKey]]:
    start = Path(os.path.abspath(start))
    for folder in (start, *start.parents):
        if os.path.lexists(folder / KEYS_FILE):
            return _read_keys(folder / KEYS_FILE)
    return set(), set()


def _read_keys(path: Path) -> tuple[set[VerifierKey], set[VerifierKey]]:
    """Return the listed and the revoked keys of a keys file."""
    try:
        with path.open("rb") as file:
            data = file.read(_MAX_KEYS_FILE + 1)
    except OSError as error:
        raise PlayheadError(
            f"Cannot read the keys in {path}: {error.strerror}. Make it a readable file."
        ) from error
    if len(data) > _MAX_KEYS_FILE:
        raise PlayheadError(f"{path} is too large for a list of keys. Give one key a line.")
    listed: set[VerifierKey] = set()
    revoked: set[VerifierKey] = set()
    for number, line in enumerate(data.decode(encoding_of(data), "replace").splitlines(), 1):
        try:
            match line.partition("#")[0].split():
                case []:
                    pass
                case ["revoked", text]:
                    revoked.add(VerifierKey.parse(text))
                case [text]:
                    listed.add(VerifierKey.parse(text))
                case _:
                    raise ValueError("it is not one verifier key")
        except ValueError as error:
            # Skipping the line could skip a revocation.
            raise PlayheadError(
                f"{path}, line {number}: {error}. "
                "Write a verifier key, `revoked` and a key, or a # comment."
            ) from None
    return listed, revoked
