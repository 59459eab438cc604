"""Checks every row of one database: first its leaves in order, then its runs one by one."""

import sqlite3
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from playhead_exporter.log.format import index, merkle
from playhead_exporter.log.format.entries import NO_PREVIOUS, EntryKind, Leaf, restore
from playhead_exporter.log.format.notes import Checkpoint, VerifierKey, unverified_text
from playhead_exporter.log.format.terms import Term
from playhead_exporter.log.storage import erasure_entries, store, term_index
from playhead_exporter.log.storage.erasure_entries import SiblingErasure, SiblingErasures
from playhead_exporter.log.storage.key_history import Lineage, lineage_of, stored_rotations
from playhead_exporter.log.types import NewerFormatError
from playhead_exporter.log.verification.findings import Findings, Meter

_CORRUPT = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
# Roughly each stage's share of the time, for a progress bar.
_SCHEMA_SHARE, _TREE_SHARE, _RUNS_SHARE = 0.02, 0.10, 0.88


@dataclass
class _ChainScan:
    """The state of the pass over all Merkle leaves: the checkpoint to match, and the results."""

    checkpoint: Checkpoint | None
    roots: dict[int, bytes]
    """The tree's root at the size of each checkpoint that the user gave."""
    size: int = 0
    rotations: list[int] = field(default_factory=list)


def audit_database(file: Path, findings: Findings) -> None:
    """Run each check of `verify` on one database, and add the results to `findings`."""
    with store.snapshot(file) as database:
        try:
            # Step `index`, first part: the tables themselves.
            findings.meter.begin(_SCHEMA_SHARE)
            if not _check_schema(database, findings):
                findings.aborted = True
                return
            # Step `signatures`, first part: the checkpoint.
            checkpoint, key = _check_signature(database, findings)
            kept = findings.kept.pop(checkpoint.origin, []) if checkpoint else []
            scan = _ChainScan(checkpoint, {x.checkpoint.size: merkle.EMPTY_ROOT for x in kept})
            findings.meter.begin(_TREE_SHARE, checkpoint.size if checkpoint else 0)
            # Steps `chain` and `tree`: one pass over the leaves.
            _check_tree(database, scan, findings)
            if findings.unknown_entries and not findings.problems:
                raise NewerFormatError(file, "a kind of entry")
            if checkpoint and key:
                # A copy from before an erasure would bring the erased runs back.
                first = findings.origins.setdefault(checkpoint.origin, file.name)
                if first != file.name:
                    findings.fail("index", f"it is no sibling, but a second copy of {first}")
                # The rest of `signatures`, then step `checkpoint`.
                lineage = _check_rotations(database, checkpoint.origin, key, scan, findings)
                findings.lineages.append(lineage)
                findings.covered += findings.compare(kept, scan.size, scan.roots, lineage)
            # Step `completeness`, and the rest of `chain` (the bodies) and of `index`.
            findings.meter.begin(_RUNS_SHARE, scan.size)
            _check_runs(database, SiblingErasures(file, database), findings)
            try:
                erasure_entries.signed_erasures(database)
            except store.DamagedLogError as damage:
                findings.fail(damage.step, str(damage), damage.entry)
            _check_unindexed(database, findings)
            findings.unwiped |= erasure_entries.wipe_marker(file).exists()
        except sqlite3.DatabaseError as error:
            if getattr(error, "sqlite_errorcode", 0) & 0xFF not in _CORRUPT:
                raise
            findings.fail("index", f"the database is damaged ({error})")
            findings.aborted = True


def _check_schema(database: sqlite3.Connection, findings: Findings) -> bool:
    # A view in the place of a table could show this check one thing and a reader another.
    found = {sql for (sql,) in database.execute("SELECT sql FROM sqlite_master") if sql}
    absent = set() if term_index.is_present(database) else {store.TERMS_TABLE}
    if found != set(store.SCHEMA) - absent:
        findings.fail("index", "the tables are not those of a log")
        return False
    # Only this compares SQLite's own indexes, which lookups go through, with the tables.
    ((verdict,),) = database.execute("PRAGMA integrity_check(1)").fetchall()
    if verdict != "ok":
        findings.fail("index", f"the database is damaged ({' '.join(verdict.split())})")
    return True


def _check_signature(
    database: sqlite3.Connection, findings: Findings
) -> tuple[Checkpoint | None, VerifierKey | None]:
    note = ""
    try:
        key, note = store.read_head(database)
        return store.open_checkpoint(note, key), key
    except store.DamagedLogError as damage:
        findings.fail("signatures", str(damage))
        with suppress(ValueError):
            return Checkpoint.parse(unverified_text(note)), None
        return None, None


def _check_rotations(
    database: sqlite3.Connection, name: str, key: VerifierKey, scan: _ChainScan, findings: Findings
) -> Lineage:
    try:
        rotations = list(stored_rotations(database))
        for number in set(scan.rotations).difference(entry.number for entry in rotations):
            problem = "the key rotation is hidden from the index"
            raise store.DamagedLogError(problem, number, "index")
        return lineage_of(rotations, name, key)
    except store.DamagedLogError as damage:
        findings.fail(damage.step, str(damage), damage.entry)
        return (key,)


def _follow_chain(
    database: sqlite3.Connection, scan: _ChainScan, findings: Findings
) -> Iterator[bytes]:
    """Check the hash chain, and yield the hash of each leaf (zeros for a malformed one)."""
    previous, expected, run_before, broken = NO_PREVIOUS, 0, None, False
    for number, stored in database.execute("SELECT number, leaf FROM entries ORDER BY number"):
        findings.entries += 1
        findings.meter.step()
        if number != expected:
            findings.fail("chain", f"entry {expected} is missing or out of place", expected)
            broken = True
        expected = number + 1
        try:
            data = restore(number, stored, previous)
        except ValueError as error:
            findings.fail("chain", f"entry {number}: {error}", number)
            broken = True
            yield NO_PREVIOUS
            continue
        leaf = Leaf.parse(data)
        # One break spoils every link up to the next block, and is reported once.
        if leaf.previous != previous and not broken:
            before = max(number - 1, 0)
            problem = f"entry {before} was changed, or the link to it in the next entry"
            findings.fail("chain", problem, before, run_before or leaf.run_id)
        broken = leaf.previous != previous
        findings.count_leaf(leaf)
        if leaf.kind == EntryKind.ROTATION:
            scan.rotations.append(number)
        previous, run_before = merkle.hash_leaf(data), leaf.run_id
        yield previous


def _check_tree(database: sqlite3.Connection, scan: _ChainScan, findings: Findings) -> None:
    frontier, stored_hashes, holds = merkle.Frontier(), 0, True
    for leaf_hash in _follow_chain(database, scan, findings):
        frontier, completed = frontier.append(leaf_hash)
        scan.size = frontier.size
        if frontier.size in scan.roots:
            scan.roots[frontier.size] = frontier.root()
        for level in range(store.LOWEST_STORED_LEVEL, len(completed)):
            stored_hashes += 1
            place = store.place_of(level, (frontier.size >> level) - 1)
            stored = database.execute("SELECT hash FROM tree WHERE place = ?", (place,)).fetchall()
            if holds and stored != [(completed[level],)]:
                holds = False
                span = f"{frontier.size - (1 << level)} to {frontier.size - 1}"
                findings.fail("tree", f"the stored hash of entries {span} does not match them")
    if (checkpoint := scan.checkpoint) is None:
        findings.fail("tree", "there is no checkpoint to compare the tree with")
    elif frontier.size != checkpoint.size:
        problem = f"the checkpoint covers {checkpoint.size} entries, and {frontier.size} are here"
        findings.fail("tree", problem, min(frontier.size, checkpoint.size))
    elif frontier.root() != checkpoint.root:
        findings.fail("tree", "the entries do not hash to the checkpoint's root")
    elif database.execute("SELECT count(*) FROM tree").fetchall() != [(stored_hashes,)]:
        findings.fail("tree", "the tree has hashes that belong to no entries")


def _check_runs(
    database: sqlite3.Connection, siblings: SiblingErasures, findings: Findings
) -> None:
    term_count, all_hold = 0, True
    for key, run_id in database.execute("SELECT run, id FROM runs ORDER BY run"):
        findings.runs += 1
        run_id = run_id if isinstance(run_id, bytes) else None
        try:
            if not (rows := list(store.select_runs(database, "WHERE run = ?", key))):
                raise store.DamagedLogError("a row of its index is out of place", step="index")
            run = rows[0]
            if erasure := siblings.of(run):
                _check_erased_by_sibling(database, run, erasure, findings)
            else:
                term_count += len(check_run(database, run, findings.meter)[1])
            findings.count_run(run.id, run.row)
        except store.DamagedLogError as damage:
            findings.fail(damage.step, str(damage), damage.entry, run_id)
            all_hold = False
    if all_hold and not term_index.has_only(database, term_count):
        findings.fail("index", "the index has tags or links that no entry gives")


def _check_erased_by_sibling(
    database: sqlite3.Connection, run: store.StoredRun, erasure: SiblingErasure, findings: Findings
) -> None:
    nodes = database.execute("SELECT 1 FROM nodes WHERE run = ?", (run.key,)).fetchall()
    if nodes or erasure_entries.check_erased(database, run.id, erasure.listed) != run.row:
        raise _index_mismatch(run)
    findings.erased_by_siblings += 1
    if erasure.signers not in findings.erasers:
        findings.erasers.append(erasure.signers)


def _index_mismatch(run: store.StoredRun) -> store.DamagedLogError:
    problem = f"what the index says of run {run.id.hex()} is not what its entries say"
    return store.DamagedLogError(problem, step="index")


def check_run(
    database: sqlite3.Connection, run: store.StoredRun, meter: Meter | None = None
) -> tuple[list[int], set[Term]]:
    """Check a run's entries and index. Return its entry numbers and terms.

    Raises `DamagedLogError`.
    """
    row, numbers = index.RunRow(), []
    span_ids: set[bytes] = set()
    terms: set[Term] = set()
    for entry in store.run_entries(database, run):
        numbers.append(entry.number)
        if meter:
            meter.step()
        try:
            if row.status == "erased":
                raise ValueError("it follows the erasure of its run")
            if entry.leaf.kind == EntryKind.ERASURE:
                row = erasure_entries.check_erasure(database, entry)
            else:
                row = index.with_entry(row, entry, span_ids, terms)
        except ValueError as error:
            raise store.DamagedLogError(str(error), entry.number) from error
    nodes = database.execute("SELECT span FROM nodes WHERE run = ?", (run.key,))
    if {span_id for (span_id,) in nodes} != span_ids or row != run.row:
        raise _index_mismatch(run)
    terms |= index.tag_terms(row)
    if not term_index.has_all(database, run.key, terms):
        raise _index_mismatch(run)
    return numbers, terms


def _check_unindexed(database: sqlite3.Connection, findings: Findings) -> None:
    """Check that each entry outside the indexed runs is erased, a rotation or a sibling erasure."""
    unlisted = "WHERE run IS NULL OR run NOT IN (SELECT run FROM runs)"
    query = f"SELECT number, leaf, run, body IS NULL FROM entries {unlisted}"
    for number, data, run, has_no_body in database.execute(query):
        leaf = None
        with suppress(ValueError):
            leaf = Leaf.parse(restore(number, data, NO_PREVIOUS))
        run_id = leaf.run_id if leaf else None
        if run in (store.ROTATIONS.key, store.SIBLING_ERASURES.key):
            continue
        if has_no_body and leaf and _is_erased(database, leaf):
            continue
        if has_no_body:
            problem = f"entry {number} has no body, and no erasure lists it"
            findings.fail("completeness", problem, number, run_id)
        else:
            findings.fail("index", f"entry {number} is hidden from the index", number, run_id)
    if database.execute(f"SELECT 1 FROM nodes {unlisted} LIMIT 1").fetchall():
        findings.fail("index", "the index has nodes of a run that it does not list")


def _is_erased(database: sqlite3.Connection, leaf: Leaf) -> bool:
    # `_check_runs` checks that this status is true, and that the erasure lists that many.
    query = "SELECT 1 FROM runs WHERE id = ? AND status = 'erased' AND entries - 1 > ?"
    return bool(database.execute(query, (leaf.run_id, leaf.position)).fetchall())
