"""Erases runs from a log. The log still verifies, and a signed entry records each erasure."""

import os
import sqlite3
import time
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from playhead_exporter.errors import PlayheadError
from playhead_exporter.files import sync_folder
from playhead_exporter.log import backups, keys
from playhead_exporter.log.folder import choose_database, given_key_marker
from playhead_exporter.log.format import merkle
from playhead_exporter.log.format.entries import EntryKind, Leaf
from playhead_exporter.log.journal.reader import erase_from_journals, unsealed_runs
from playhead_exporter.log.reader import Log
from playhead_exporter.log.storage import append, connections, erasure_entries, store, term_index
from playhead_exporter.log.storage.erasure_entries import sibling_erasure_body, wipe_marker
from playhead_exporter.log.storage.folder_lock import lock_released
from playhead_exporter.log.storage.lock import writers_lock
from playhead_exporter.log.types import Gap, is_run_id
from playhead_exporter.log.verification.database import check_run
from playhead_exporter.log.writer import Writer

# One transaction holds the writers' lock about this long, so that other writers get a turn.
_HOLD_SECONDS = 0.5
_READER_SECONDS = 30.0


def erase(
    log: str | os.PathLike[str],
    run_ids: Iterable[str],
    *,
    signing_key: keys.KeySource = None,
    checkpoints: Path | None = None,
) -> list[str]:
    """Erase runs, leaving none of their content in the log's files. Return the ids erased.

    Each database's runs are erased in the order given. Runs already erased are skipped, and an
    interrupted erasure is finished. `checkpoints` is the folder of the log's checkpoints.
    """
    opened, explicit = Log.open(log), keys.explicit_key(signing_key)
    wanted = list(map(str.lower, run_ids))
    _add_unsealed_runs(opened, wanted, explicit, checkpoints)
    by_file = {file: _statuses(file, wanted) for file in opened.files()}
    erased: list[str] = []
    errors: list[PlayheadError] = []
    for file, statuses in by_file.items():
        remaining = [run_id for run_id, status in reversed(statuses.items()) if status != "erased"]
        # An error is raised only at the end, so that all that was erased is still wiped.
        try:
            with append.write_errors(opened.path):
                if remaining:
                    backups.close_if_behind(file, checkpoints)
                while remaining:
                    erased += _erase_batch(file, remaining, explicit, checkpoints)
        except PlayheadError as error:
            errors.append(error)
        try:
            _wipe(file)
        except PlayheadError as error:
            errors.append(error)
    if gone := {bytes.fromhex(run_id) for run_id in wanted if opened.is_erased(run_id)}:
        with append.write_errors(opened.path), writers_lock(opened.path):
            erase_from_journals(opened.path, gone)
    if errors:
        if erased:
            errors[0].args = (f"{len(set(erased))} of the runs are erased. {errors[0]}",)
        raise errors[0]
    return list(dict.fromkeys(erased))


def _add_unsealed_runs(
    log: Log, run_ids: Sequence[str], explicit: Ed25519PrivateKey | None, checkpoints: Path | None
) -> None:
    """Add a gap entry for each run that is only in a journal, so the log has a run to erase."""
    in_journals = unsealed_runs(log.path)
    missing = set(run_ids).difference(*(_statuses(file, run_ids) for file in log.files()))
    if unknown := missing.difference(in_journals):
        raise log.unknown_run_error(min(unknown))
    if missing:
        with append.write_errors(log.path), writers_lock(log.path):
            file, key = _signer_for(log.files()[-1], len(missing), explicit, checkpoints)
            gaps = [Gap(run_id, "it was erased before it was sealed") for run_id in missing]
            Writer.of_database(file, key, checkpoints).append([], gaps)


def _statuses(file: Path, run_ids: Sequence[str]) -> dict[str, str]:
    """Return {run id: status} for each of `run_ids` that is in the database `file`."""
    with store.reading(file) as database:
        runs = (store.find_run(database, bytes.fromhex(x)) for x in run_ids if is_run_id(x))
        return {run.id.hex(): run.row.status for run in runs if run}


def _signer_for(
    file: Path, count: int, explicit: Ed25519PrivateKey | None, checkpoints: Path | None
) -> tuple[Path, Ed25519PrivateKey]:
    """Return the database that will record the erasure of `count` runs in `file`, and its key.

    That is `file` itself if it can still be signed, and otherwise a sibling, which may be new.
    """
    with store.snapshot(file) as database:
        key, _ = store.read_head(database)
    private = keys.find_private_key(key, explicit)
    if private is not None and not backups.close_if_behind(file, checkpoints):
        return file, private
    if private is None and (mark := given_key_marker(file)).exists():
        what = f"{count} of the runs are in {file.name}, and an erasure must be signed"
        other_way = f"If that key is lost, delete {mark}, and another key will sign the erasure."
        raise keys.missing_key_error(what, key, other_way)
    while True:
        sibling, private = choose_database(file.parent, explicit)
        if not backups.close_if_behind(sibling, checkpoints):
            return sibling, private


def _erase_batch(
    file: Path, remaining: list[str], explicit: Ed25519PrivateKey | None, checkpoints: Path | None
) -> list[str]:
    """Pop runs from `remaining` and erase them, in one short transaction. Return their ids."""
    erased = []
    with writers_lock(file.parent), ExitStack() as stack:
        signer_file, key = _signer_for(file, len(remaining), explicit, checkpoints)
        database = record = stack.enter_context(append.transaction(file))
        own = tip = append.checked_tip(database, store.read_head(database)[0])
        # The sibling commits first, so nothing is removed without a signed record.
        if signer_file != file:
            record = stack.enter_context(append.transaction(signer_file))
            tip = append.checked_tip(record, store.read_head(record)[0])
        deadline = time.monotonic() + _HOLD_SECONDS
        while remaining and time.monotonic() < deadline:
            run = store.find_run(database, bytes.fromhex(remaining.pop()))
            if run is None or run.row.status == "erased":
                continue
            numbers, emptied = _remove_run(database, tip if record is database else own, run)
            if record is database:
                subject, kind = replace(run, seed=emptied.seed), EntryKind.ERASURE
                body = erasure_entries.erasure_body(numbers)
            else:
                subject, kind = store.SIBLING_ERASURES, EntryKind.SIBLING_ERASURE
                body = sibling_erasure_body(own.origin, run.id, numbers)
            tip = append.add_entry(record, tip, subject, kind, body, time_ns=time.time_ns())
            append.save_run(database, emptied)
            erased.append(run.id.hex())
        wipe_marker(file).touch()
        sync_folder(file.parent)
        append.sign(record, tip, key)
    return erased


def _remove_run(
    database: sqlite3.Connection, tip: append.Tip, run: store.StoredRun
) -> tuple[list[int], store.StoredRun]:
    """Delete a run's content. Return the numbers of its entries, and its new index row."""
    # Erasing a run that was tampered with would destroy the evidence under a valid signature.
    (numbers, terms), tree = check_run(database, run), store.Tree(database)
    hashes = {number: tree.subtree(0, number) for number in numbers}
    if not merkle.check_leaves(hashes, tip.frontier.size, tree.subtree, tip.frontier.root()):
        raise store.DamagedLogError(f"the entries of run {run.id.hex()} are not in the signed tree")
    row = erasure_entries.erased_row(len(numbers), Leaf.parse(tree.leaf(numbers[0])))
    database.execute(
        "UPDATE entries SET run = NULL, bases = NULL, body = NULL WHERE run = ?", (run.key,)
    )
    database.execute("DELETE FROM nodes WHERE run = ?", (run.key,))
    term_index.remove(database, run.key, terms)
    return numbers, replace(run, seed=os.urandom(32), row=row)


def _wipe(file: Path) -> None:
    """VACUUM the database if an erasure marked it, since SQLite's pages keep copies of old rows."""
    if not wipe_marker(file).exists():
        return
    try:
        with writers_lock(file.parent), connections.writing(file) as database:
            with lock_released(file.parent):
                database.execute("VACUUM")
            marker_time = wipe_marker(file).stat().st_mtime_ns
        deadline = time.monotonic() + _READER_SECONDS
        while not _truncate_wal(file, marker_time):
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


def _truncate_wal(file: Path, marker_time: int) -> bool:
    """Truncate the WAL and delete the `wipe_marker` file. Return False if a reader prevents that.

    The file stays if its mtime is no longer `marker_time`: another erasure has then touched it.
    """
    with writers_lock(file.parent), connections.writing(file) as database:
        database.execute("PRAGMA busy_timeout=100")
        ((busy, _, _),) = database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
        if not busy and wipe_marker(file).stat().st_mtime_ns == marker_time:
            wipe_marker(file).unlink()
    return not busy
