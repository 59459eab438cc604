"""An entry: a leaf that is kept for ever, and the body that it commits to."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from hashlib import sha256

from playhead_exporter.log.records import FORMAT_VERSION, Origin, SignedRun

NO_PREVIOUS = bytes(32)
SALT_SIZE = 32
ORIGINS: dict[Origin, int] = {"recorded": 1, "received": 2}

_LAYOUT = struct.Struct(">BBBQ16sI32s32s")
LEAF_SIZE = _LAYOUT.size


class Kind(IntEnum):
    SPAN = 1
    GAP = 2
    # Specified in docs/format.md. This version neither writes nor interprets them.
    ERASURE = 3
    ROTATION = 4


@dataclass(frozen=True, slots=True)
class Leaf:
    version: int
    kind: int
    origin: int
    time_ns: int
    run_id: bytes
    # Its place among the entries of its run, so that a run read alone shows any omission.
    position: int
    previous: bytes
    body_hash: bytes

    @classmethod
    def parse(cls, data: bytes) -> "Leaf":
        if len(data) != LEAF_SIZE:
            raise ValueError(f"its leaf has {len(data)} bytes instead of {LEAF_SIZE}")
        return cls(*_LAYOUT.unpack(data))

    def __bytes__(self) -> bytes:
        return _LAYOUT.pack(
            self.version,
            self.kind,
            self.origin,
            self.time_ns,
            self.run_id,
            self.position,
            self.previous,
            self.body_hash,
        )

    @property
    def understood(self) -> bool:
        return (
            self.version == FORMAT_VERSION
            and self.kind in (Kind.SPAN, Kind.GAP)
            and self.origin in ORIGINS.values()
        )


@dataclass(frozen=True, slots=True)
class Entry:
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


def hash_body(salt: bytes, body: bytes) -> bytes:
    digest = sha256(salt)
    digest.update(body)
    return digest.digest()


def derive_salt(seed: bytes, number: int) -> bytes:
    """A run's salts come from one random seed, since they are only ever erased together."""
    return sha256(seed + number.to_bytes(8)).digest()


def signed_run(run_id: str, entries: Sequence[Entry], signer: str) -> SignedRun:
    """Put together entries that have been checked."""
    recorded = all(entry.leaf.origin == ORIGINS["recorded"] for entry in entries)
    return SignedRun(
        id=run_id,
        bodies=tuple(entry.body for entry in entries if entry.leaf.kind == Kind.SPAN),
        gaps=tuple(
            entry.body.decode(errors="replace") for entry in entries if entry.leaf.kind == Kind.GAP
        ),
        origin="recorded" if recorded else "received",
        signer=signer,
    )
