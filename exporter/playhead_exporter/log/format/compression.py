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
# Most of the time goes to indexing the prefix. A lazy search saves a tenth, in four times as long.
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
    """Return `recent` with `body` added, keeping the two newest bodies per power of two in size.

    So any number of small tool calls leave the last prompt in place, and the total is never more
    than a few times the largest body.
    """
    size_class = len(body).bit_length()
    peers = [at for at, (_, kept) in enumerate(recent) if len(kept).bit_length() == size_class]
    if len(peers) > 1:
        recent = recent[: peers[0]] + recent[peers[0] + 1 :]
    return (*recent, (number, body))


def choose_bases(recent: Recent, size: int) -> Recent:
    """Choose the newest bodies within a budget proportional to `size`, so the cost is linear."""
    # A body gets room for one predecessor; a second would double the time for next to nothing.
    room = min(size + size // 2 + (8 << 10), MAX_BODY)
    chosen = []
    for number, body in reversed(recent):
        if _MIN_PREFIX <= len(body) <= room:
            chosen.append((number, body))
            room -= len(body)
    return tuple(reversed(chosen[:MAX_BASES]))


def compress(body: bytes, bases: Sequence[bytes]) -> bytes:
    """Return one zstd frame, without the four magic bytes that every frame starts with."""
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
    """Encode the distance from entry `number` back to each base, as protobuf-style varints."""
    encoded = bytearray()
    for base in bases:
        distance = number - base
        while distance >= 0x80:
            encoded.append(distance & 0x7F | 0x80)
            distance >>= 7
        encoded.append(distance)
    return bytes(encoded)


def decode_bases(number: int, encoded: bytes) -> list[int]:
    """The inverse of `encode_bases`. Malformed input returns bases that do not exist."""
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
    """A bounded cache of each open run's candidate bases.

    Its key is the run's seed, which changes if the run is erased or the log is replaced.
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
