"""Encodes and checks erasure entries, whose bodies list the numbers of the erased entries.

An erasure is recorded in a sibling if the run's own database cannot be signed. That happens when
its generated key is lost, or it was closed to new entries after a restore from a backup.
"""

import sqlite3
import struct
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from playhead_exporter.log.format import merkle
from playhead_exporter.log.format.entries import NO_PREVIOUS, Entry, EntryKind, Leaf, restore
from playhead_exporter.log.format.index import RunRow
from playhead_exporter.log.storage import store
from playhead_exporter.log.storage.key_history import Lineage, read_lineage


def erasure_body(numbers: Sequence[int]) -> bytes:
    return struct.pack(f">{len(numbers)}Q", *numbers)


def wipe_marker(file: Path) -> Path:
    """Return the path of the flag file that exists while `file` may still hold erased bytes."""
    return Path(f"{file}-wipe")


def erased_row(count: int, first: Leaf) -> RunRow:
    """Return the index row of a run whose `count` entries were erased. It holds no content."""
    return RunRow(entries=count + 1, status="erased", started_ns=first.time_ns)


def check_erasure(database: sqlite3.Connection, erasure: Entry) -> RunRow:
    """Check that an erasure lists all its run's entries, each now empty. Return the index row."""
    if not erasure.leaf.position or len(erasure.body) != 8 * erasure.leaf.position:
        problem = "it does not list its run's entries"
        raise store.DamagedLogError(problem, erasure.number, "completeness")
    return check_erased(database, erasure.leaf.run_id, erasure.body, erasure.number)


def check_erased(
    database: sqlite3.Connection, run_id: bytes, listed: bytes, erasure: int | None = None
) -> RunRow:
    """Check that the entries `listed` by an erasure's body are empty. Return the run's index row.

    `erasure` is its entry number, if it is in this database. Raises `DamagedLogError`.
    """
    leaves = []
    for position, (number,) in enumerate(struct.iter_unpack(">Q", listed)):
        query = "SELECT leaf, coalesce(run, bases, body) IS NULL FROM entries WHERE number = ?"
        last = 2**63 - 1 if erasure is None else erasure
        rows = database.execute(query, (min(number, last),)).fetchall()
        try:
            ((stored, is_gone),) = rows
            leaves.append(leaf := Leaf.parse(restore(number, stored, NO_PREVIOUS)))
        except ValueError as error:
            raise store.DamagedLogError("its leaf is missing or malformed", number) from error
        if (leaf.run_id, leaf.position) != (run_id, position):
            raise store.DamagedLogError("it lists an entry out of place", erasure, "completeness")
        if not is_gone:
            problem = "it was erased, and holds data again"
            raise store.DamagedLogError(problem, number, "completeness")
    return erased_row(len(leaves), leaves[0])


@dataclass(frozen=True, slots=True)
class SiblingErasure:
    listed: bytes
    """The numbers of the erased entries, packed as 64-bit big-endian integers."""
    time_ns: int
    signers: Lineage


def sibling_erasure_body(log_name: str, run_id: bytes, numbers: Sequence[int]) -> bytes:
    return f"{log_name}\n".encode() + run_id + erasure_body(numbers)


class SiblingErasures:
    """Looks up erasures of one database's runs that were signed in its sibling databases."""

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
        prefix = sibling_erasure_body(log_name, run_id=b"", numbers=())
        for sibling in (x for x in store.databases(self._file.parent) if x != self._file):
            with store.snapshot(sibling) as database, suppress(store.DamagedLogError):
                signers = read_lineage(database)
                for entry in signed_erasures(database):
                    rest = entry.body.removeprefix(prefix)
                    if rest != entry.body and len(rest) > 16 and len(rest) % 8 == 0:
                        yield rest[:16], SiblingErasure(rest[16:], entry.leaf.time_ns, signers)


def signed_erasures(database: sqlite3.Connection) -> list[Entry]:
    """Return the checked erasures that a database signed for siblings. Raises `DamagedLogError`."""
    stored = store.entries_of_no_run(database, store.SIBLING_ERASURES, EntryKind.SIBLING_ERASURE)
    if entries := list(stored):
        checkpoint, subtrees = store.read_checkpoint(database), store.Tree(database).subtree
        hashes = {entry.number: merkle.hash_leaf(bytes(entry.leaf)) for entry in entries}
        if not merkle.check_leaves(hashes, checkpoint.size, subtrees, checkpoint.root):
            raise store.DamagedLogError("its erasures for a sibling are not in the signed tree")
    return entries
