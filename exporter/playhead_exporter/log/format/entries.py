"""A log entry: a fixed-size Merkle leaf, kept for ever, and an erasable body that it hashes."""

import struct
from collections.abc import Sequence
from enum import IntEnum
from hashlib import sha256
from typing import NamedTuple

from playhead_exporter.log.types import FORMAT_VERSION, Origin, SignedRun

NO_PREVIOUS = bytes(32)
SALT_SIZE = 32
BLOCK = 16
ORIGINS: dict[Origin, int] = {"recorded": 1, "recovered": 3, "derived": 4, "received": 2}
"""The number that a leaf stores for each `Origin`, from the most to the least trustworthy."""

_LAYOUT = struct.Struct(">BBBQ16sI32s32s")
LEAF_SIZE = _LAYOUT.size
_SHORT_LEAF_SIZE = LEAF_SIZE - 28


class EntryKind(IntEnum):
    SPAN = 1
    GAP = 2
    ERASURE = 3
    ROTATION = 4
    SIBLING_ERASURE = 5


# Named tuples, which are several times cheaper to make than frozen dataclasses.
class Leaf(NamedTuple):
    """The part of an entry that is in the Merkle tree. `previous` is the preceding leaf's hash."""

    version: int
    kind: int
    origin: int
    time_ns: int
    run_id: bytes
    # Its index among the entries of its run, so that a run read alone shows any omission.
    position: int
    body_hash: bytes
    previous: bytes

    @classmethod
    def parse(cls, data: bytes) -> "Leaf":
        return cls._make(_LAYOUT.unpack(data))

    def __bytes__(self) -> bytes:
        return _LAYOUT.pack(*self)

    @property
    def is_supported(self) -> bool:
        return (
            self.version == FORMAT_VERSION
            and EntryKind.SPAN <= self.kind <= EntryKind.SIBLING_ERASURE
            and self.origin in ORIGINS.values()
        )


class Entry(NamedTuple):
    number: int
    leaf: Leaf
    salt: bytes
    body: bytes

    @property
    def matches_leaf(self) -> bool:
        # With a salt of any length, bytes could move between it and the body unnoticed.
        return (
            len(self.salt) == SALT_SIZE and hash_body(self.salt, self.body) == self.leaf.body_hash
        )


def shorten(number: int, leaf: bytes) -> bytes:
    """Return the shorter form in which the database stores the leaf of entry `number`.

    The field `previous` can be recomputed from the preceding leaf, so only every 16th leaf keeps it
    whole. The rest keep four bytes, enough to find the entry where the hash chain was broken.
    """
    return leaf[:_SHORT_LEAF_SIZE] if number % BLOCK else leaf


def restore(number: int, stored: object, previous: bytes) -> bytes:
    """Rebuild a leaf that `shorten` stored, from the previous leaf's hash. Raises ValueError."""
    is_short = number % BLOCK
    size = _SHORT_LEAF_SIZE if is_short else LEAF_SIZE
    if not isinstance(stored, bytes) or len(stored) != size:
        raise ValueError("its leaf is malformed")
    return stored + previous[4:] if is_short else stored


def hash_body(salt: bytes, body: bytes) -> bytes:
    digest = sha256(salt)
    digest.update(body)
    return digest.digest()


def derive_salt(seed: bytes, number: int) -> bytes:
    """Derive the salt of entry `number` from its run's seed. Erasing the seed erases all salts."""
    return sha256(seed + number.to_bytes(8)).digest()


def signed_run(run_id: str, entries: Sequence[Entry], signer: str) -> SignedRun:
    """Build a `SignedRun` from entries that have already been checked."""
    entries = [entry for entry in entries if entry.leaf.kind != EntryKind.ROTATION]
    present = {entry.leaf.origin for entry in entries}
    gaps = (entry.body for entry in entries if entry.leaf.kind == EntryKind.GAP)
    return SignedRun(
        id=run_id,
        bodies=tuple(entry.body for entry in entries if entry.leaf.kind == EntryKind.SPAN),
        gaps=tuple(body.decode(errors="replace") for body in gaps),
        origin=[name for name, number in ORIGINS.items() if number in present][-1],
        signer=signer,
    )
