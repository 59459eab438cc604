"""Encodes and checks erasure entries, whose bodies list the numbers of the erased entries.

An erasure is recorded in a sibling if the run's own database cannot be signed. That happens when
its automatic key is lost, or it was closed after a restore.
"""

import sqlite3
import struct
from collections.abc import Sequence
from pathlib import Path

from playhead_exporter.log.format.entries import NO_PREVIOUS, Entry, Leaf, restore
from playhead_exporter.log.format.index import RunRow
from playhead_exporter.log.storage import store


def erasure_body(numbers: Sequence[int]) -> bytes:
    return struct.pack(f">{len(numbers)}Q", *numbers)


def wipe_marker(file: Path) -> Path:
    """Return the marker file that exists from before an erasure commits until `file` is wiped."""
    return Path(f"{file}-wipe")


def erased_row(count: int, first: Leaf) -> RunRow:
    """Return the index row of a run whose `count` entries were erased. It shows only leaf data."""
    return RunRow(entries=count + 1, status="erased", started_ns=first.time_ns)


def check_erasure(database: sqlite3.Connection, erasure: Entry) -> RunRow:
    """Check that an erasure lists all its run's entries. Otherwise like `check_erased`."""
    if not erasure.leaf.position or len(erasure.body) != 8 * erasure.leaf.position:
        problem = "it does not list its run's entries"
        raise store.DamagedLogError(problem, erasure.number, "completeness")
    return check_erased(database, erasure.leaf.run_id, erasure.body, erasure.number)


def check_erased(
    database: sqlite3.Connection, run_id: bytes, listed: bytes, erasure: int | None = None
) -> RunRow:
    """Return an erased run's index row. Raises `DamagedLogError` unless its entries are empty.

    `listed` is the erasure's body, and `erasure` its entry number if it is in this database.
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
