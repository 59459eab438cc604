"""The journal file format: a header, then records chained by a MAC. There is no I/O here."""

import hmac
import os
import struct
import time
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from hashlib import blake2b, sha256
from typing import NamedTuple, Self

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

_VERSION = b"playhead journal v1\n"
_HEADER = struct.Struct(f">{len(_VERSION)}s32s16sQQ32s")
HEADER_SIZE = _HEADER.size
WIPING = b"playhead journal being wiped\n".ljust(HEADER_SIZE, b"\0")
"""The bytes that replace a journal's header while the rest of it is overwritten with zeros."""

_FIELDS = struct.Struct(">B16sI")
_FRAME_SIZE = _FIELDS.size + 4
TRAILER_SIZE = 32 + 32 + 1
_FLIPPED = bytes(byte ^ 0x80 for byte in range(256))


class RecordKind(IntEnum):
    SPAN = 1
    GAP = 2
    OPEN_RUN = 3
    """Says that the run is still in progress. It has no body."""
    NODE = 4
    """A node in a compact form that is cheaper to write than a span. Only the SDK reads it."""


class JournalRecord(NamedTuple):
    kind: int
    run_id: bytes
    body: bytes


class StoredRecord(NamedTuple):
    """A record that was read from a journal. `body` is None if it was erased."""

    kind: int
    run_id: bytes
    body: bytes | None
    place: range
    """The offsets of its body in the file."""


class DamagedJournalError(Exception):
    """A journal has content that no writer could have left, even by dying in mid-record."""


@dataclass(frozen=True, slots=True)
class Header:
    """The start of a journal, which ties it to one database, key and folder."""

    key: bytes
    """The public key of the log."""
    log_id: bytes
    """The first 16 bytes of the SHA-256 of the database's name (its checkpoints' `origin`)."""
    folder: int
    """The inode of the log's folder, which reveals whether the log was copied."""
    time_ns: int
    nonce: bytes

    @classmethod
    def new(cls, private: Ed25519PrivateKey, log_name: str, folder: int) -> Self:
        key = private.public_key().public_bytes_raw()
        return cls(key, log_id(log_name), folder, time.time_ns(), os.urandom(32))

    @classmethod
    def parse(cls, data: bytes) -> Self:
        if len(data) < HEADER_SIZE or not data.startswith(_VERSION):
            raise DamagedJournalError("it does not begin as a journal does")
        return cls(*_HEADER.unpack_from(data)[1:])

    def __bytes__(self) -> bytes:
        return _HEADER.pack(_VERSION, self.key, self.log_id, self.folder, self.time_ns, self.nonce)


def log_id(log_name: str) -> bytes:
    return sha256(log_name.encode()).digest()[:16]


class Codec:
    """Encodes and decodes the records of one journal. Without the private key it checks no MAC.

    Each byte of a body is stored with its top bit flipped. That is not encryption: it only stops an
    agent that searches its own folder from finding its own prompts.
    """

    def __init__(self, header: Header, private: Ed25519PrivateKey | None) -> None:
        secret = None if private is None else private.private_bytes_raw()
        self._key = secret and hmac.digest(secret, bytes(header), "sha256")

    def encode(self, record: JournalRecord, previous_mac: bytes) -> tuple[bytes, bytes]:
        """Return the bytes of a record, and its MAC."""
        body = record.body.translate(_FLIPPED)
        frame = _frame(_FIELDS.pack(record.kind, record.run_id, len(body)))
        digest = sha256(body).digest()
        mac = self._mac(previous_mac, frame, digest)
        return b"".join((frame, body, digest, mac, b"\n")), mac

    def decode(self, data: bytes) -> Iterator[StoredRecord]:
        """Yield the records in a file's bytes. Raises `DamagedJournalError` at an invalid one."""
        written = len(data.rstrip(b"\0"))
        offset, mac = HEADER_SIZE, b""
        # A record ends in a newline. One that does not was cut short by the writer's death.
        while offset + _FRAME_SIZE < written:
            frame = data[offset : offset + _FRAME_SIZE]
            if frame != _frame(frame[: _FIELDS.size]):
                raise _damaged(offset)
            kind, run_id, size = _FIELDS.unpack_from(frame)
            place = range(offset + _FRAME_SIZE, offset + _FRAME_SIZE + size)
            if (end := place.stop + TRAILER_SIZE) > written:
                return
            digest, trailer = data[place.stop : place.stop + 32], data[place.stop + 32 : end]
            mac = self._mac(mac, frame, digest) if self._key else trailer[:32]
            if not hmac.compare_digest(trailer, mac + b"\n"):
                raise _damaged(offset)
            body = data[place.start : place.stop]
            if (is_whole := sha256(body).digest() == digest) or not any(body):
                plain = body.translate(_FLIPPED) if is_whole else None
                yield StoredRecord(kind, run_id, plain, place)
            else:
                raise _damaged(offset)
            offset = end

    def _mac(self, previous: bytes, frame: bytes, digest: bytes) -> bytes:
        assert self._key is not None
        return blake2b(previous + frame + digest, key=self._key, digest_size=32).digest()


def _frame(fields: bytes) -> bytes:
    # The checksum keeps an edited length from looking like a record that was cut short.
    return fields + zlib.crc32(fields).to_bytes(4)


def _damaged(offset: int) -> DamagedJournalError:
    return DamagedJournalError(f"the record at byte {offset} is not as it was written")
