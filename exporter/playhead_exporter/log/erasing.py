"""Removing runs from a log, so that it still verifies and says that they were removed."""

import os
import sqlite3
import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from playhead_exporter.errors import PlayheadError
from playhead_exporter.log import appending, connections, erasures, keys, merkle, store
from playhead_exporter.log.atomic import sync_folder
from playhead_exporter.log.audit import check_run
from playhead_exporter.log.entries import Kind, Leaf
from playhead_exporter.log.erasures import wipe_mark
from playhead_exporter.log.locking import writers_lock
from playhead_exporter.log.reader import Log
from playhead_exporter.log.records import is_run_id

# Writers get a turn this often.
_HOLD_SECONDS = 0.5
_READER_SECONDS = 30.0


def erase(
    log: str | os.PathLike[str], run_ids: Iterable[str], *, signing_key: keys.KeySource = None
) -> list[str]:
    """Erase runs, and leave none of their bytes in the log's files. Returns those it erased.

    Each database's runs go in the order given. What is already erased is passed over, and an
    erasure that was interrupted is finished.
    """
    opened, explicit, wanted = Log.open(log), keys.explicit_key(signing_key), list(run_ids)
    held = {file: _held(file, wanted) for file in opened.files()}
    if unknown := set(map(str.lower, wanted)).difference(*held.values()):
        raise opened.unknown(min(unknown))
    erased: list[str] = []
    refusals: list[PlayheadError] = []
    for file, statuses in held.items():
        left = [run_id for run_id, status in reversed(statuses.items()) if status != "erased"]
        # What stops one database, or its later runs, must not keep the rest from being wiped.
        try:
            with appending.explained(opened.path):
                while left:
                    erased += _erase_some(file, left, explicit)
        except PlayheadError as error:
            refusals.append(error)
        try:
            _wipe(file)
        except PlayheadError as error:
            refusals.append(error)
    for refusal in refusals[:1]:
        if erased:
            refusal.args = (f"{len(set(erased))} of the runs are erased. {refusal}",)
        raise refusal
    return list(dict.fromkeys(erased))


def _held(file: Path, run_ids: Sequence[str]) -> dict[str, str]:
    with store.reading(file) as database:
        runs = (store.find_run(database, bytes.fromhex(x)) for x in run_ids if is_run_id(x))
        return {run.id.hex(): run.row.status for run in runs if run}


def _erase_some(file: Path, left: list[str], explicit: Ed25519PrivateKey | None) -> list[str]:
    erased = []
    with writers_lock(file.parent), appending.transaction(file) as database:
        key, _ = store.read_head(database)
        if (private := keys.private_half(key, explicit)) is None:
            what = f"{len(left)} of the runs are in {file.name}, and an erasure must be signed"
            raise keys.not_at_hand(what, key, "If it is lost, delete that whole file.")
        tip, deadline = appending.checked_tip(database, key), time.monotonic() + _HOLD_SECONDS
        while left and time.monotonic() < deadline:
            run = store.find_run(database, bytes.fromhex(left.pop()))
            if run and run.row.status != "erased":
                tip = _erase_run(database, tip, run)
                erased.append(run.id.hex())
        wipe_mark(file).touch()
        sync_folder(file.parent)
        appending.sign(database, tip, private)
    return erased


def _erase_run(
    database: sqlite3.Connection, tip: appending.Tip, run: store.StoredRun
) -> appending.Tip:
    # Erasing a run that was changed would put a signature on the loss of the evidence.
    numbers, tree = check_run(database, run), store.Tree(database)
    hashes = {number: tree.subtree(0, number) for number in numbers}
    if not merkle.check_leaves(hashes, tip.frontier.size, tree.subtree, tip.frontier.root()):
        raise store.Damage(f"the entries of run {run.id.hex()} are not in the signed tree")
    row = erasures.erased_row(len(numbers), Leaf.parse(tree.leaf(numbers[0])))
    database.execute(
        "UPDATE entries SET run = NULL, bases = NULL, body = NULL WHERE run = ?", (run.key,)
    )
    database.execute("DELETE FROM nodes WHERE run = ?", (run.key,))
    run = replace(run, seed=os.urandom(32))
    body = erasures.erasure_body(numbers)
    tip = appending.add_entry(database, tip, run, Kind.ERASURE, body, time_ns=time.time_ns())
    appending.save_run(database, replace(run, row=row))
    return tip


def _wipe(file: Path) -> None:
    """Write the database anew, since SQLite leaves copies of rows in pages that it rebalances."""
    if not wipe_mark(file).exists():
        return
    try:
        with writers_lock(file.parent), connections.writing(file) as database:
            database.execute("VACUUM")
            owed = wipe_mark(file).stat().st_mtime_ns
        deadline = time.monotonic() + _READER_SECONDS
        while not _empty_wal(file, owed):
            if time.monotonic() > deadline:
                raise TimeoutError("another process is still reading the log as it was")
            time.sleep(0.1)
    except FileNotFoundError:
        return  # Another process has wiped it.
    except (OSError, sqlite3.Error, PlayheadError) as error:
        raise PlayheadError(
            f"Erased bytes may still be in {file} or its WAL: {error}. Wiping them takes free "
            "space of twice that file's size, and no long reader. Then name one of the erased "
            "runs to `playhead erase` again, by its id."
        ) from error


def _empty_wal(file: Path, owed: int) -> bool:
    with writers_lock(file.parent), connections.writing(file) as database:
        database.execute("PRAGMA busy_timeout=100")
        ((busy, _, _),) = database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
        if not busy and wipe_mark(file).stat().st_mtime_ns == owed:
            wipe_mark(file).unlink()
    return not busy
