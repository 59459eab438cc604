"""The latest bodies of open runs, which their next ones are compressed with."""

from playhead_exporter.log import packing

# What is kept of open runs for compression. Past this, the least recently written are forgotten.
_MAX_RECENT_BYTES = 64 << 20
_MAX_RECENT_RUNS = 4096


class RecentBodies:
    """By a run's seed, which changes if the run is erased or the log replaced."""

    def __init__(self) -> None:
        self._by_seed: dict[bytes, packing.Recent] = {}
        self._sizes: dict[bytes, int] = {}
        self._bytes = 0

    def get(self, seed: bytes) -> packing.Recent:
        return self._by_seed.get(seed, ())

    def put(self, seed: bytes, recent: packing.Recent) -> None:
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
