"""Erasures that are recorded in a sibling, because the run's own database cannot be signed.

That happens when its automatic key is lost, or it was closed after a restore.
"""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from playhead_exporter.log.format import merkle
from playhead_exporter.log.format.entries import Entry, EntryKind
from playhead_exporter.log.storage import store
from playhead_exporter.log.storage.erasure_entries import erasure_body
from playhead_exporter.log.storage.key_history import Lineage, read_lineage


@dataclass(frozen=True, slots=True)
class SiblingErasure:
    listed: bytes
    """The numbers of the run's entries, as in the body of an erasure."""
    time_ns: int
    signers: Lineage


def sibling_erasure_body(log_name: str, run_id: bytes, numbers: Sequence[int]) -> bytes:
    return f"{log_name}\n".encode() + run_id + erasure_body(numbers)


class SiblingErasures:
    """Looks up the signed erasures that the siblings of one database hold for it."""

    def __init__(self, file: Path, database: sqlite3.Connection) -> None:
        self._file, self._database = file, database
        self._found: dict[bytes, SiblingErasure] | None = None

    def of(self, run: store.StoredRun) -> SiblingErasure | None:
        """Return the sibling's erasure that explains why a run has no entries, if there is one."""
        if run.row.status != "erased" or store.has_entries(self._database, run):
            return None
        # Siblings are read after the database, so they have every erasure that it shows.
        if self._found is None:
            self._found = dict(self._read(store.read_checkpoint(self._database).origin))
        return self._found.get(run.id)

    def _read(self, log_name: str) -> Iterator[tuple[bytes, SiblingErasure]]:
        prefix = f"{log_name}\n".encode()
        for sibling in (x for x in store.databases(self._file.parent) if x != self._file):
            with store.snapshot(sibling) as database, suppress(store.DamagedLogError):
                signers = read_lineage(database)
                for entry in signed_erasures(database):
                    rest = entry.body.removeprefix(prefix)
                    if rest != entry.body and len(rest) > 16 and len(rest) % 8 == 0:
                        yield rest[:16], SiblingErasure(rest[16:], entry.leaf.time_ns, signers)


def signed_erasures(database: sqlite3.Connection) -> list[Entry]:
    """Return and check the erasures that a database holds for others. Raises `DamagedLogError`."""
    stored = store.entries_of_no_run(database, store.SIBLING_ERASURES, EntryKind.SIBLING_ERASURE)
    if entries := list(stored):
        checkpoint, subtrees = store.read_checkpoint(database), store.Tree(database).subtree
        hashes = {entry.number: merkle.hash_leaf(bytes(entry.leaf)) for entry in entries}
        if not merkle.check_leaves(hashes, checkpoint.size, subtrees, checkpoint.root):
            raise store.DamagedLogError("its erasures for a sibling are not in the signed tree")
    return entries
