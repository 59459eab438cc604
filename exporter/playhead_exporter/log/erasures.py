"""An erasure entry, and what must be true of the entries that it lists."""

import sqlite3
import struct
from collections.abc import Sequence
from pathlib import Path

from playhead_exporter.log import store
from playhead_exporter.log.entries import NO_PREVIOUS, Entry, Leaf, restore
from playhead_exporter.log.index import RunRow


def erasure_body(numbers: Sequence[int]) -> bytes:
    return struct.pack(f">{len(numbers)}Q", *numbers)


def wipe_mark(file: Path) -> Path:
    """It exists from before an erasure is committed until the database's files are wiped."""
    return Path(f"{file}-wipe")


def erased_row(count: int, first: Leaf) -> RunRow:
    """The index of a run whose `count` entries were erased. It holds only what leaves show."""
    return RunRow(entries=count + 1, status="erased", started_ns=first.time_ns)


def check_erasure(database: sqlite3.Connection, erasure: Entry) -> RunRow:
    """The run's index row. Raises `Damage` unless all its earlier entries are listed and gone."""
    count, leaves = erasure.leaf.position, []
    if not count or len(erasure.body) != 8 * count:
        raise store.Damage("it does not list its run's entries", erasure.number, "completeness")
    for position, (number,) in enumerate(struct.iter_unpack(">Q", erasure.body)):
        query = "SELECT leaf, coalesce(run, bases, body) IS NULL FROM entries WHERE number = ?"
        rows = database.execute(query, (min(number, erasure.number),)).fetchall()
        try:
            ((stored, is_gone),) = rows
            leaves.append(leaf := Leaf.parse(restore(number, stored, NO_PREVIOUS)))
        except ValueError as error:
            raise store.Damage("its leaf is missing or malformed", number) from error
        if (leaf.run_id, leaf.position) != (erasure.leaf.run_id, position):
            raise store.Damage("it lists an entry out of place", erasure.number, "completeness")
        if not is_gone:
            raise store.Damage("it was erased, and holds data again", number, "completeness")
    return erased_row(count, leaves[0])
