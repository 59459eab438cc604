"""Reads one run, and proves that the log's signed checkpoint covers each of its entries."""

import sqlite3
from dataclasses import dataclass

from playhead_exporter.errors import PlayheadError
from playhead_exporter.log.format import merkle
from playhead_exporter.log.format.entries import Entry, EntryKind, Leaf
from playhead_exporter.log.format.notes import Checkpoint, VerifierKey
from playhead_exporter.log.storage import store
from playhead_exporter.log.storage.key_history import lineage_of, stored_rotations
from playhead_exporter.log.types import MAX_RUN_BYTES, ErasedRunError, NewerFormatError


@dataclass(frozen=True, slots=True)
class CheckedRun:
    """A run's entries and its log's key rotations, all proven against the checkpoint `note`."""

    entries: list[Entry]
    rotations: list[Entry]
    key: VerifierKey
    note: str
    checkpoint: Checkpoint
    subtrees: merkle.Subtrees


def prove_run(database: sqlite3.Connection, run: store.StoredRun) -> CheckedRun:
    """Read a run and check it against the checkpoint. Raises `DamagedLogError`, `ErasedRunError`.

    The result's `subtrees` function works only while `database` is open.
    """
    run_id = run.id.hex()
    key, note = store.read_head(database)
    checkpoint = store.open_checkpoint(note, key)
    tree, entries, size = store.Tree(database), [], 0
    for entry in store.run_entries(database, run):
        previous = Leaf.parse(tree.leaf(entry.number)).previous
        entries.append(entry._replace(leaf=entry.leaf._replace(previous=previous)))
        if (size := size + len(entry.body)) > MAX_RUN_BYTES:
            raise PlayheadError(
                f"Run {run_id} is over {MAX_RUN_BYTES >> 30} GiB, too large to load. "
                "Record such work as several runs."
            )
    rotations = list(stored_rotations(database))
    lineage_of(rotations, checkpoint.origin, key)
    hashes = {x.number: merkle.hash_leaf(bytes(x.leaf)) for x in (*rotations, *entries)}
    if not merkle.check_leaves(hashes, checkpoint.size, tree.subtree, checkpoint.root):
        raise store.DamagedLogError(f"the entries of run {run_id} are not in the signed tree")
    if not all(entry.leaf.is_supported for entry in entries):
        raise NewerFormatError(f"Run {run_id}", "a kind of entry")
    if entries[0].leaf.kind == EntryKind.ERASURE:
        raise ErasedRunError(run_id, entries[0].leaf.time_ns)
    return CheckedRun(entries, rotations, key, note, checkpoint, tree.subtree)
