"""Compresses each entry's body, with earlier bodies of its run (its *bases*) as a zstd prefix.

One zstd stream per run would compress no better, hold over a megabyte for every open run, and could
not be rolled back when a commit fails.
"""

import struct
from collections.abc import Sequence

from playhead_exporter.log.types import MAX_BODY
from playhead_exporter.zstd_compat import zstd

# A run's candidate bases: (entry number, body) pairs, oldest first.
Recent = tuple[tuple[int, bytes], ...]

MAX_BASES = 16

_MAGIC = struct.pack("<I", 0xFD2FB528)
_MIN_PREFIX = 8
_MAX_WINDOW_LOG = 30
# Past this many bytes, the ordinary match finder forgets the start of the prefix.
_LONG = 128 << 10
_Parameter = zstd.CompressionParameter
# Indexing the prefix takes most of the time. The `lazy` strategy is 10% smaller and 4x slower.
_SHORT_OPTIONS: dict[int, int] = {
    _Parameter.strategy: zstd.Strategy.fast,
    _Parameter.min_match: 5,
    _Parameter.hash_log: 15,
    _Parameter.content_size_flag: 0,
}
# Limits of `RecentBodies`. Past them, the least recently written runs are evicted.
_MAX_RECENT_BYTES = 64 << 20
_MAX_RECENT_RUNS = 4096


def add_recent(recent: Recent, number: int, body: bytes) -> Recent:
    """Return `recent`, a run's candidates for the compression prefix, with `body` added.

    Only the two newest bodies are kept per power of two in size. So small tool calls never evict
    the last prompt, and the total is never more than a few times the largest body.
    """
    size_class = len(body).bit_length()
    peers = [at for at, (_, kept) in enumerate(recent) if len(kept).bit_length() == size_class]
    if len(peers) > 1:
        recent = recent[: peers[0]] + recent[peers[0] + 1 :]
    return (*recent, (number, body))


def choose_bases(recent: Recent, size: int) -> Recent:
    """Choose the newest bodies to prefix one of `size` bytes. A budget keeps the cost linear."""
    # There is room for one earlier body of this size. Two would double the time for little gain.
    room = min(size + size // 2 + (8 << 10), MAX_BODY)
    chosen = []
    for number, body in reversed(recent):
        if _MIN_PREFIX <= len(body) <= room:
            chosen.append((number, body))
            room -= len(body)
    return tuple(reversed(chosen[:MAX_BASES]))


def compress(body: bytes, bases: Sequence[bytes]) -> bytes:
    """Compress `body` with `bases` as the prefix. Return a zstd frame without its magic number."""
    prefix = b"".join(bases)
    total = len(prefix) + len(body)
    options = _SHORT_OPTIONS if total <= _LONG else _long_options(total)
    return zstd.compress(body, options=options, zstd_dict=_as_prefix(prefix))[len(_MAGIC) :]


def decompress(packed: bytes, bases: Sequence[bytes]) -> bytes:
    """The inverse of `compress`. Raises ValueError."""
    if sum(map(len, bases)) > MAX_BODY:
        raise ValueError("its bases are too large")
    try:
        decompressor = zstd.ZstdDecompressor(
            _as_prefix(b"".join(bases)),
            {zstd.DecompressionParameter.window_log_max: _MAX_WINDOW_LOG},
        )
        body = decompressor.decompress(_MAGIC + packed, MAX_BODY + 1)
    except zstd.ZstdError as error:
        raise ValueError("its body does not decompress") from error
    if len(body) > MAX_BODY or not decompressor.eof or decompressor.unused_data:
        raise ValueError("its body is cut off, padded or too large")
    return body


def encode_bases(number: int, bases: Sequence[int]) -> bytes:
    """Encode as varints the distance from entry `number` back to each entry number in `bases`."""
    encoded = bytearray()
    for base in bases:
        distance = number - base
        while distance >= 0x80:
            encoded.append(distance & 0x7F | 0x80)
            distance >>= 7
        encoded.append(distance)
    return bytes(encoded)


def decode_bases(number: int, encoded: bytes) -> list[int]:
    """The inverse of `encode_bases`. Malformed input gives numbers that match no earlier entry."""
    if len(encoded) > 9 * MAX_BASES or encoded[-1:] >= b"\x80":
        return [number]
    bases, distance, shift = [], 0, 0
    for byte in encoded:
        distance |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            bases.append(number - distance)
            distance = shift = 0
    return bases


def _long_options(total: int) -> dict[int, int]:
    return {_Parameter.window_log: total.bit_length(), _Parameter.enable_long_distance_matching: 1}


def _as_prefix(prefix: bytes) -> tuple[zstd.ZstdDict, int] | None:
    return zstd.ZstdDict(prefix, is_raw=True).as_prefix if prefix else None


class RecentBodies:
    """A bounded cache of each unfinished run's recent bodies, to compress its next entry against.

    It is keyed by the run's random seed, which changes if the run is erased or the log is replaced.
    """

    def __init__(self) -> None:
        self._by_seed: dict[bytes, Recent] = {}
        self._sizes: dict[bytes, int] = {}
        self._bytes = 0

    def get(self, seed: bytes) -> Recent:
        return self._by_seed.get(seed, ())

    def put(self, seed: bytes, recent: Recent) -> None:
        self._forget(seed)
        if not recent:
            return
        self._by_seed[seed] = recent
        self._sizes[seed] = sum(len(body) for _, body in recent)
        self._bytes += self._sizes[seed]
        if len(self._by_seed) > _MAX_RECENT_RUNS:
            self._forget(next(iter(self._by_seed)))
        if self._bytes > _MAX_RECENT_BYTES:
            self._trim()

    def _trim(self) -> None:
        # The largest run is left out of the count, or it and the others would evict each other.
        largest = max(self._sizes.values())
        while self._bytes - largest > _MAX_RECENT_BYTES:
            self._forget(next(iter(self._by_seed)))

    def _forget(self, seed: bytes) -> None:
        self._by_seed.pop(seed, None)
        self._bytes -= self._sizes.pop(seed, 0)
