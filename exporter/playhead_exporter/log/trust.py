"""Whose signature counts."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from playhead_exporter.errors import PlayheadError
from playhead_exporter.log.keys import KeySource, automatic_keys, explicit_key
from playhead_exporter.log.notes import VerifierKey
from playhead_exporter.log.text import encoding_of

KEYS_FILE = "playhead.keys"

_MAX_KEYS_FILE = 4 << 20


def trusted_keys(start: Path) -> set[str]:
    """The user's own keys and those in the nearest `playhead.keys`, less those it revokes."""
    return {str(key) for key in project_keys(start)}


def is_trusted(signer: str, start: Path, signing_key: KeySource = None) -> bool:
    """Whether a trusted key has the same material as `signer`, under whatever name."""
    try:
        key = VerifierKey.parse(signer)
    except ValueError:
        return False
    return key in project_keys(start, signing_key)


def project_keys(start: Path, signing_key: KeySource = None) -> set[VerifierKey]:
    """`signing_key` is one of the user's own too, if it is at hand. Readers need no such key."""
    private = automatic_keys()
    for source in (None, signing_key):
        with suppress(PlayheadError):
            private += filter(None, [explicit_key(source)])
    own = set(map(VerifierKey.of, private))
    start = Path(os.path.abspath(start))
    for folder in (start, *start.parents):
        if os.path.lexists(folder / KEYS_FILE):
            listed, revoked = _read_keys(folder / KEYS_FILE)
            return (own | listed) - revoked
    return own


def given_keys(keys: Sequence[str | os.PathLike[str]]) -> set[VerifierKey]:
    """Keys named one by one, each as its text or as a file in the form of `playhead.keys`."""
    listed: set[VerifierKey] = set()
    revoked: set[VerifierKey] = set()
    for text in (os.fspath(key) for key in keys):
        if os.path.exists(text):
            more_listed, more_revoked = _read_keys(Path(text))
            listed |= more_listed
            revoked |= more_revoked
            continue
        try:
            listed.add(VerifierKey.parse(text.strip()))
        except ValueError as error:
            shown = "A private key" if "PRIVATE KEY" in text else repr(text)
            raise PlayheadError(
                f"{shown} is neither a file nor a verifier key ({error}). "
                "Give the signer's public key, whole, or a file that holds it."
            ) from None
    return listed - revoked


def _read_keys(path: Path) -> tuple[set[VerifierKey], set[VerifierKey]]:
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
