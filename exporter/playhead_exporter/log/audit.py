"""Checks every row of one database: first its leaves in order, then its runs one by one."""

import sqlite3
from contextlib import suppress
from pathlib import Path

from playhead_exporter.log import index, merkle, store
from playhead_exporter.log.entries import LEAF_SIZE, NO_PREVIOUS, ORIGINS, Leaf
from playhead_exporter.log.findings import Findings
from playhead_exporter.log.notes import Checkpoint, unverified_text
from playhead_exporter.log.records import NewerFormat

_CORRUPT = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def audit_database(file: Path, findings: Findings) -> None:
    with store.snapshot(file) as database:
        try:
            if not _check_schema(database, findings):
                findings.cut_short = True
                return
            checkpoint = _check_signature(database, findings)
            understood = _check_leaves(database, checkpoint, findings)
            if not understood and not findings.problems:
                raise NewerFormat(file, "a kind of entry")
            _check_runs(database, findings)
            _check_strays(database, findings)
        except sqlite3.DatabaseError as error:
            if getattr(error, "sqlite_errorcode", 0) & 0xFF not in _CORRUPT:
                raise
            findings.fail("index", f"the database is damaged ({error})")
            findings.cut_short = True


def _check_schema(database: sqlite3.Connection, findings: Findings) -> bool:
    # A view in the place of a table could show this check one thing and a reader another.
    found = {sql for (sql,) in database.execute("SELECT sql FROM sqlite_master") if sql}
    if found != set(store.SCHEMA):
        findings.fail("index", "the tables are not those of a log")
        return False
    # Only this compares SQLite's own indexes, which lookups go through, with the tables.
    ((verdict,),) = database.execute("PRAGMA integrity_check(1)").fetchall()
    if verdict != "ok":
        findings.fail("index", f"the database is damaged ({' '.join(verdict.split())})")
    return True


def _check_signature(database: sqlite3.Connection, findings: Findings) -> Checkpoint | None:
    note = ""
    try:
        key, note = store.read_head(database)
        checkpoint = store.open_checkpoint(note, key)
    except store.Damage as damage:
        findings.fail("signatures", str(damage))
        with suppress(ValueError):
            return Checkpoint.parse(unverified_text(note))
        return None
    findings.signers.append(key)
    return checkpoint


def _check_leaves(
    database: sqlite3.Connection, checkpoint: Checkpoint | None, findings: Findings
) -> bool:
    """Follow the chain and rebuild the tree. Returns whether every leaf was of a known kind."""
    frontier, previous, expected = merkle.Frontier(), NO_PREVIOUS, 0
    understood, stored_hashes, tree_holds = True, 0, True
    last_run: bytes | None = None
    broken_link: tuple[int, bytes | None, bytes | None] | None = None
    for number, data in database.execute("SELECT number, leaf FROM entries ORDER BY number"):
        findings.entries += 1
        data = data if isinstance(data, bytes) else b""
        leaf = Leaf.parse(data) if len(data) == LEAF_SIZE else None
        run_id = leaf.run_id if leaf else None
        linked = leaf is not None and leaf.previous == previous
        explained = broken_link is not None
        if broken_link:
            _blame(broken_link, findings, next_link_holds=linked)
            broken_link = None
        if number != expected:
            findings.fail("chain", f"entry {expected} is missing or out of place", expected)
        elif not linked and not explained:
            broken_link = number, last_run, run_id
        if leaf:
            understood &= leaf.understood
            findings.received_entries += leaf.origin == ORIGINS["received"]
        if checkpoint and number >= checkpoint.size:
            findings.fail("tree", f"entry {number} is not under the checkpoint", number, run_id)
        previous, expected, last_run = merkle.hash_leaf(data), number + 1, run_id
        frontier, completed = frontier.append(previous)
        for level in range(store.LOWEST_STORED_LEVEL, len(completed)):
            stored_hashes += 1
            place = store.place_of(level, (frontier.size >> level) - 1)
            stored = database.execute("SELECT hash FROM tree WHERE place = ?", (place,)).fetchall()
            if tree_holds and stored != [(completed[level],)]:
                tree_holds = False
                span = f"{frontier.size - (1 << level)} to {frontier.size - 1}"
                findings.fail("tree", f"the stored hash of entries {span} does not match them")
    if broken_link:
        _blame(broken_link, findings, next_link_holds=True)
    if checkpoint is None:
        findings.fail("tree", "there is no checkpoint to compare the tree with")
    elif expected < checkpoint.size:
        problem = (
            f"the checkpoint covers {checkpoint.size} entries, and entry {expected} is missing"
        )
        findings.fail("tree", problem, expected)
    elif (frontier.size, frontier.root()) != (checkpoint.size, checkpoint.root):
        findings.fail("tree", "the entries do not hash to the checkpoint's root")
    elif database.execute("SELECT count(*) FROM tree").fetchall() != [(stored_hashes,)]:
        findings.fail("tree", "the tree has hashes that belong to no entries")
    return understood


def _blame(
    link: tuple[int, bytes | None, bytes | None], findings: Findings, *, next_link_holds: bool
) -> None:
    """A changed leaf breaks the link that points at it; a changed link breaks the next one too."""
    number, run_before, run_id = link
    if next_link_holds and number > 0:
        problem = f"entry {number - 1} is not the one that entry {number} follows"
        findings.fail("chain", problem, number - 1, run_before)
    else:
        findings.fail("chain", f"entry {number} does not follow the one before", number, run_id)


def _check_runs(database: sqlite3.Connection, findings: Findings) -> None:
    for key, run_id in database.execute("SELECT run, id FROM runs ORDER BY run"):
        findings.runs += 1
        run_id = run_id if isinstance(run_id, bytes) else None
        try:
            (run,) = store.select_runs(database, "WHERE run = ?", key)
            _check_run(database, run, findings)
        except store.Damage as damage:
            findings.fail(damage.step, str(damage), damage.entry, run_id)


def _check_run(database: sqlite3.Connection, run: store.StoredRun, findings: Findings) -> None:
    row = index.RunRow()
    span_ids: set[bytes] = set()
    for entry in store.run_entries(database, run):
        try:
            row = index.with_entry(row, entry, span_ids)
        except ValueError as error:
            raise store.Damage(str(error), entry.number) from error
    findings.count_run(row)
    nodes = database.execute("SELECT span FROM nodes WHERE run = ?", (run.key,))
    if {span_id for (span_id,) in nodes} != span_ids or row != run.row:
        problem = f"what the index says of run {run.id.hex()} is not what its entries say"
        raise store.Damage(problem, step="index")


def _check_strays(database: sqlite3.Connection, findings: Findings) -> None:
    unlisted = "WHERE run IS NULL OR run NOT IN (SELECT run FROM runs)"
    for number, data in database.execute(f"SELECT number, leaf FROM entries {unlisted}"):
        whole = isinstance(data, bytes) and len(data) == LEAF_SIZE
        run_id = Leaf.parse(data).run_id if whole else None
        findings.fail("index", f"entry {number} is hidden from the index", number, run_id)
    if database.execute(f"SELECT 1 FROM nodes {unlisted} LIMIT 1").fetchall():
        findings.fail("index", "the index has nodes of a run that it does not list")
