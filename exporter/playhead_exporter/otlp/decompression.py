"""Streams a file's content, undoing any gzip or zstd, with limits on how far it may expand."""

import gzip
import io
import os
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any, BinaryIO

from playhead_exporter.log.types import MAX_BODY
from playhead_exporter.zstd_compat import zstd

CHUNK = 64 * 1024
# Escapes make JSON longer than the span that it describes.
MAX_BATCH = 2 * MAX_BODY
# However small a compressed file is, it may hold this much: in one batch, and in all.
SMALL_FILE_BATCH = 64 << 20
SMALL_FILE_TOTAL = 2 << 30
_BATCH_RATIO, _TOTAL_RATIO = 100, 1000

_GZIP = b"\x1f\x8b\x08"
# A stream may start with a skippable frame, as those of pzstd do.
_ZSTD = re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18")


class TruncatedFileError(ValueError):
    """The file ends inside a batch, as when its writer was killed or is still writing."""


@dataclass
class DecompressionBudget:
    """How many bytes a file may decompress to, per batch and in total. Larger files get more."""

    batch: int
    total: int
    truncated: bool = False

    @classmethod
    def of(cls, file: BinaryIO) -> "DecompressionBudget":
        size = os.fstat(file.fileno()).st_size
        batch = min(MAX_BATCH, max(SMALL_FILE_BATCH, size * _BATCH_RATIO))
        return cls(batch, SMALL_FILE_TOTAL + size * _TOTAL_RATIO)

    def spend(self, size: int) -> None:
        self.total -= size
        if self.total < 0:
            raise ValueError(
                f"it expands to over {_TOTAL_RATIO} times its size; if that is right, "
                "decompress it first"
            )


def is_compressed(head: bytes) -> bool:
    return head.startswith(_GZIP) or bool(_ZSTD.match(head))


def unpack(file: BinaryIO, budget: DecompressionBudget) -> tuple[bytes, BinaryIO]:
    """Return the first bytes of a file's decompressed content, and a stream of all of it.

    If compressed data is cut off, the stream ends there and sets `budget.truncated`.
    """
    head, content = _with_head(chunks_of(file))
    if is_compressed(head):
        return _with_head(_until_truncated(_expand(head, content, budget), budget))
    return head, content


def unpack_batch(data: bytes, budget: DecompressionBudget) -> bytes:
    """Decompress one batch of spans, from a file whose batches are compressed separately."""
    content = io.BytesIO()
    try:
        for chunk in _expand(data, io.BytesIO(data), budget):
            if content.tell() + len(chunk) > budget.batch:
                raise ValueError(f"it expands to over {budget.batch >> 20} MiB")
            content.write(chunk)
    except EOFError as error:
        raise ValueError("its compressed data ends too soon") from error
    return content.getvalue()


def chunks_of(file: BinaryIO) -> Iterator[bytes]:
    return iter(lambda: file.read(CHUNK), b"")


def stream_of(chunks: Iterator[bytes]) -> BinaryIO:
    return io.BufferedReader(_Chunks(chunks), CHUNK)


def _with_head(chunks: Iterator[bytes]) -> tuple[bytes, BinaryIO]:
    head = b""
    while len(head) < CHUNK and (chunk := next(chunks, b"")):
        head += chunk
    return head, stream_of(chain([head], chunks))


def _expand(head: bytes, packed: BinaryIO, budget: DecompressionBudget) -> Iterator[bytes]:
    with gzip.GzipFile(fileobj=packed) if head.startswith(_GZIP) else zstd.ZstdFile(packed) as file:
        try:
            # `read` would throw away what it had gathered when it meets a missing tail.
            while chunk := file.read1(CHUNK):
                budget.spend(len(chunk))
                yield chunk
        except (gzip.BadGzipFile, zlib.error, zstd.ZstdError) as error:
            raise ValueError(f"its compressed data is damaged ({error})") from error


def _until_truncated(chunks: Iterator[bytes], budget: DecompressionBudget) -> Iterator[bytes]:
    try:
        yield from chunks
    except EOFError:
        budget.truncated = True


class _Chunks(io.RawIOBase):
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = filter(None, chunks)
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(self._rest))
        buffer[:size] = self._rest[:size]
        self._rest = self._rest[size:]
        return size
