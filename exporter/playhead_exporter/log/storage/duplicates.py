"""Detects received or recovered spans that the log has already. It runs in a write transaction.

A span whose id is not in the run's index is new, which decides almost every case. Only when an id
repeats are the run's entries read, to tell a duplicate from a later state of the same node.
"""

import sqlite3
from collections.abc import Hashable
from dataclasses import dataclass
from enum import Enum, auto
from hashlib import sha256

import playhead_semconv as semconv
from playhead_exporter.log.format import index
from playhead_exporter.log.format.entries import ORIGINS, EntryKind
from playhead_exporter.log.storage import store
from playhead_exporter.log.types import MAX_BODY

_MAX_CACHED = 200_000
_ORIGIN_OFFSET = 2
_RECORDED = (ORIGINS["recorded"], ORIGINS["recovered"])


@dataclass(frozen=True, slots=True)
class ReceivedSpan:
    """A span that was sent to the log by another process."""

    body: bytes
    facts: index.SpanFacts
    gap: str | None
    """If set, storing the span also adds a gap with this reason to its run."""

    @classmethod
    def of(cls, body: bytes, gap: str | None = None) -> "ReceivedSpan":
        """Parse a span. Raise ValueError now if it is invalid, so that it cannot fail a batch."""
        if len(body) > MAX_BODY:
            raise ValueError(f"it is over the limit of {MAX_BODY} bytes")
        return cls(body, index.read_facts(body), gap)


class AppendResult(Enum):
    """Whether a writer stored an entry, or dropped it as a duplicate or part of an erased run."""

    STORED = auto()
    DUPLICATE = auto()
    ERASED = auto()


@dataclass(slots=True)
class _Known:
    entries: int
    identities: set[Hashable]


class SeenSpans:
    """A cache of the spans in each run. A run is read again if another writer has added to it."""

    def __init__(self) -> None:
        self._by_seed: dict[bytes, _Known] = {}
        self._size = 0

    def has(
        self, database: sqlite3.Connection, run: store.StoredRun, span: index.SpanFacts, body: bytes
    ) -> bool:
        if not run.row.entries:
            return False
        query = "SELECT 1 FROM nodes WHERE run = ? AND span = ?"
        if not database.execute(query, (run.key, span.span_id)).fetchall():
            return False
        known = self._by_seed.get(run.seed)
        if known is None or known.entries != run.row.entries:
            known = self._read(database, run)
        return _identity(span, body) in known.identities

    def add(self, run: store.StoredRun, span: index.SpanFacts | None, body: bytes) -> None:
        """Record an entry that is about to be appended to `run`. `span` is None for a gap."""
        if (known := self._by_seed.get(run.seed)) and known.entries == run.row.entries:
            known.entries += 1
            if span:
                known.identities.add(_identity(span, body))
                self._size += 1

    def _read(self, database: sqlite3.Connection, run: store.StoredRun) -> _Known:
        if self._size > _MAX_CACHED:
            self._by_seed, self._size = {}, 0
        bodies = (x.body for x in store.run_entries(database, run) if x.leaf.kind == EntryKind.SPAN)
        identities = {_identity(index.read_facts(body), body) for body in bodies}
        self._by_seed[run.seed] = _Known(run.row.entries, identities)
        self._size += len(identities)
        return self._by_seed[run.seed]


def is_recorded_here(
    database: sqlite3.Connection, run: store.StoredRun, span: index.SpanFacts
) -> bool:
    """Whether the span's run is recorded straight into this log, so needs no received copy."""
    if semconv.RUN_ID not in span.texts:
        return False
    query = "SELECT leaf FROM entries WHERE run = ? ORDER BY number LIMIT 1"
    rows = database.execute(query, (run.key,)).fetchall()
    return any(leaf[_ORIGIN_OFFSET] in _RECORDED for (leaf,) in rows)


def _identity(span: index.SpanFacts, body: bytes) -> Hashable:
    """Return a value that is equal for a span and its duplicates."""
    if span.is_open:  # A node may be written several times before it ends, each time with more.
        return sha256(body).digest()
    if semconv.RUN_ID in span.texts:
        return span.span_id
    # Stock tracers draw ids from `random`, so a program that seeds it repeats them.
    return span.span_id, span.start_ns, span.end_ns
