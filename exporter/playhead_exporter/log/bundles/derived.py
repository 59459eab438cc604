"""Builds a bundle of derived runs (made from other recordings), using a log kept in memory."""

import os
import time
from collections.abc import Sequence
from io import BytesIO
from pathlib import Path
from typing import NamedTuple

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from playhead_exporter.errors import PlayheadError
from playhead_exporter.log import keys
from playhead_exporter.log.bundles.writer import dump_runs
from playhead_exporter.log.format import entries, merkle
from playhead_exporter.log.format.entries import Entry, EntryKind, Leaf
from playhead_exporter.log.format.notes import Checkpoint, VerifierKey, sign_note
from playhead_exporter.log.storage.proofs import CheckedRun
from playhead_exporter.log.trust import project_trust
from playhead_exporter.log.types import FORMAT_VERSION, MAX_BODY


class DerivedRun(NamedTuple):
    id: str
    bodies: Sequence[bytes]
    gaps: Sequence[str] = ()


def key_for_derived(
    signing_key: keys.KeySource, start: Path, like: str | None
) -> Ed25519PrivateKey:
    """Return the key to sign a derived bundle (one made from another recording) with.

    That is the configured key, else one saved in the user's config folder that the project at
    `start` has not revoked, else a new one. Among the saved keys, the one whose verifier key is
    `like` is preferred, so that readers need not trust a second key.
    """
    if (explicit := keys.explicit_key(signing_key)) is not None:
        return explicit
    revoked = project_trust(start).revoked
    usable = {VerifierKey.of(each): each for each in keys.automatic_keys()}
    for key in (*([VerifierKey.parse(like)] if like else []), *usable):
        if key in usable and key not in revoked:
            return usable[key]
    return keys.make_automatic_key()


def derived_bundle(
    runs: Sequence[DerivedRun], private: Ed25519PrivateKey, main_runs: int = 1
) -> bytes:
    """Return a bundle of main runs and their linked runs. Its entries' origin is `derived`."""
    tree, by_run = _Tree(), []
    for run in runs:
        if any(len(body) > MAX_BODY for body in run.bodies):
            raise PlayheadError(
                f"A node is over {MAX_BODY >> 20} MiB, too large for a bundle. "
                "Export the run with --format otlp-proto."
            )
        spans = [(EntryKind.SPAN, body) for body in run.bodies]
        gaps = [(EntryKind.GAP, gap.encode(errors="replace")) for gap in run.gaps]
        by_run.append([tree.add(run.id, at, *each) for at, each in enumerate(spans + gaps)])
    name = f"playhead/{os.urandom(16).hex()}"
    checkpoint = Checkpoint(name, tree.frontier.size, tree.frontier.root())
    key, note = VerifierKey.of(private), sign_note(str(checkpoint), private)
    checked = [CheckedRun(each, [], key, note, checkpoint, tree.subtree) for each in by_run]
    dump_runs(file := BytesIO(), checked, private, main_runs)
    return file.getvalue()


class _Tree:
    """An in-memory log: it chains each new entry to the last, and builds the Merkle tree."""

    def __init__(self) -> None:
        self.frontier = merkle.Frontier()
        self._previous = entries.NO_PREVIOUS
        self._hashes: dict[tuple[int, int], bytes] = {}

    def add(self, run_id: str, position: int, kind: EntryKind, body: bytes) -> Entry:
        number, salt = self.frontier.size, os.urandom(entries.SALT_SIZE)
        leaf = Leaf(
            version=FORMAT_VERSION,
            kind=kind,
            origin=entries.ORIGINS["derived"],
            time_ns=time.time_ns(),
            run_id=bytes.fromhex(run_id),
            position=position,
            body_hash=entries.hash_body(salt, body),
            previous=self._previous,
        )
        self._previous = merkle.hash_leaf(bytes(leaf))
        self.frontier, completed = self.frontier.append(self._previous)
        self._hashes |= {(level, number >> level): each for level, each in enumerate(completed)}
        return Entry(number, leaf, salt, body)

    def subtree(self, level: int, index: int) -> bytes:
        return self._hashes[level, index]
