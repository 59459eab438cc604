"""An erasure entry, and what must be true of the entries that it lists."""

import sqlite3
import struct
from collections.abc import Sequence
from pathlib import Path

from playhead_exporter.log.format.entries import NO_PREVIOUS, Entry, Leaf, restore
from playhead_exporter.log.format.index import RunRow
from playhead_exporter.log.storage import store


def erasure_body(numbers: Sequence[int]) -> bytes:
    return struct.pack(f">{len(numbers)}Q", *numbers)


def wipe_mark(file: Path) -> Path:
    """It exists from before an erasure is committed until the database's files are wiped."""
    return Path(f"{file}-wipe")


def erased_row(count: int, first: Leaf) -> RunRow:
    """The index of a run whose `count` entries were erased. It holds only what leaves show."""
    return RunRow(entries=count + 1, status="erased", started_ns=first.time_ns)


def check_erasure(database: sqlite3.Connection, erasure: Entry) -> RunRow:
    """The run's index row. Raises `DamagedLogError` unless its entries are listed and gone."""
    if not erasure.leaf.position or len(erasure.body) != 8 * erasure.leaf.position:
        raise store.DamagedLogError(
            "it does not list its run's entries", erasure.number, "completeness"
        )
    return check_gone(database, erasure.leaf.run_id, erasure.body, erasure.number)


def check_gone(
    database: sqlite3.Connection, run_id: bytes, listed: bytes, erasure: int | None = None
) -> RunRow:
    """The same for the entries that an erasure lists. `erasure` is its number, if it is here."""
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
            raise store.DamagedLogError(
                "it was erased, and holds data again", number, "completeness"
            )
    return erased_row(len(leaves), leaves[0])
