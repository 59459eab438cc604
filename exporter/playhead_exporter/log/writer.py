"""Appends spans to a log. One transaction adds entries, tree hashes, index and checkpoint."""

import logging
import os
import sqlite3
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from playhead_exporter.errors import PlayheadError
from playhead_exporter.log import backups, keys
from playhead_exporter.log.checkpoints import CheckpointWriter, prepare_folder
from playhead_exporter.log.folder import (
    choose_database,
    database_for,
    find_database,
    given_key_marker,
    ignore_in_git,
)
from playhead_exporter.log.format import compression, index
from playhead_exporter.log.format.entries import EntryKind
from playhead_exporter.log.format.notes import VerifierKey
from playhead_exporter.log.journal.files import remove_empty
from playhead_exporter.log.journal.writer import Journal
from playhead_exporter.log.storage import append, connections, store, term_index
from playhead_exporter.log.storage.append import Tip, write_errors
from playhead_exporter.log.storage.duplicates import (
    AppendResult,
    ReceivedSpan,
    SeenSpans,
    is_recorded_here,
)
from playhead_exporter.log.storage.file_system import create_file, create_folder
from playhead_exporter.log.storage.folder_lock import folder_lock
from playhead_exporter.log.storage.key_history import read_lineage
from playhead_exporter.log.storage.lock import writers_lock
from playhead_exporter.log.types import MAX_BODY, Gap, LogBusyError, Origin, is_run_id

_logger = logging.getLogger("playhead")


class _NewEntry(NamedTuple):
    """An entry that is waiting to be appended. `facts` is None for a gap."""

    run_id: bytes
    body: bytes
    facts: index.SpanFacts | None
    once: bool = False
    """Whether to skip this entry if the log has it already."""
    gap_after: "_NewEntry | None" = None
    """A gap to append after this entry, unless the entry is skipped or the run has a gap."""


class _Target(NamedTuple):
    """The database that a writer appends to, its private key, and its name in checkpoints."""

    file: Path
    key: Ed25519PrivateKey
    name: str

    @classmethod
    def of(cls, file: Path, key: Ed25519PrivateKey) -> "_Target":
        with store.snapshot(file) as database:
            return cls(file, key, store.read_checkpoint(database).origin)


class _KeyLostError(Exception):
    """The database was rotated to a key that this process does not have."""


class _LogReplacedError(Exception):
    """The database was deleted, and another writer has made one with a key of its own."""


class _LogRestoredError(Exception):
    """The database lacks entries that this writer has signed, as after restoring a backup."""


class Writer:
    """Appends to the log in a folder, from any number of threads and processes.

    A `timeout` is the seconds to wait for other writers, after which `LogBusyError` is raised.
    """

    def __init__(
        self,
        folder: Path,
        signing_key: keys.KeySource = None,
        checkpoints: Path | None = None,
        *,
        lazy: bool = False,
    ) -> None:
        """Open the log, and check that it can be written. If `lazy`, only load the key.

        `checkpoints` is a folder that gets copies of the log's checkpoints.
        """
        self.folder = Path(os.path.realpath(os.path.expanduser(folder)))
        self.key_source, self.checkpoints = signing_key, checkpoints
        self._explicit = keys.explicit_key(signing_key)
        self._target: _Target | None = None
        self._tip: Tip | None = None
        self._version: tuple[int, int] | None = None
        self._checked_for_restore = False
        self._earlier_files: list[Path] = []
        self._reset_process_state()
        if not lazy:
            self.check()

    @classmethod
    def of_database(cls, file: Path, private: Ed25519PrivateKey, checkpoints: Path | None) -> Self:
        """Return a writer for one specific database of a log."""
        writer = cls(file.parent, private, checkpoints, lazy=True)
        writer._target = _Target.of(file, private)
        return writer

    @property
    def verifier_key(self) -> str:
        return str(VerifierKey.of(self.open().key))

    def open(self, timeout: float | None = None) -> _Target:
        """Find or create the database to append to. Only creating one waits for other writers."""
        if self._target is None or not self._target.file.exists():
            with write_errors(self.folder):
                self._target = self._find_target(timeout)
                self._version = _file_version(self._target.file)
        return self._target

    def check(self, timeout: float | None = None) -> None:
        """Raise if the log or its checkpoints cannot be written, before any span depends on it."""
        if self.checkpoints:
            prepare_folder(self.checkpoints)
        self.open(timeout)
        with write_errors(self.folder), writers_lock(self.folder, timeout):
            self._route_commit([], "recorded")

    def new_journal(self, timeout: float) -> Journal:
        """Start a journal for the log's current database and key. May raise `OSError`.

        Both are checked again first, because a process that only forks workers never commits, and
        so would not notice that the log was deleted or rotated.
        """
        target = self.open(timeout)
        has_changed = _file_version(target.file) != self._version
        if has_changed and not connections.open_at_fork(target.file):
            with suppress(LogBusyError), write_errors(self.folder):
                target = self._refresh_target(timeout)
        return Journal(self.folder, target.key, target.name)

    def _refresh_target(self, timeout: float) -> _Target:
        with folder_lock(self.folder, timeout):
            try:
                with store.snapshot(self.open().file) as database:
                    self._follow_key(database)
            except (_KeyLostError, _LogReplacedError):
                with writers_lock(self.folder, timeout):
                    self._route_commit([], "recorded")
            self._version = _file_version(self.open().file)
        return self.open()

    def append(
        self,
        bodies: Sequence[bytes | index.EncodedSpan],
        gaps: Sequence[Gap] = (),
        origin: Origin = "recorded",
        timeout: float | None = None,
        *,
        once: bool = False,
    ) -> list[AppendResult]:
        """Commit encoded spans and then gaps, atomically and durably. Return the result for each.

        Entries of an erased run are dropped, or they would bring its data back. With `once`,
        entries that the log has already are dropped too.
        """
        entries = [*map(_span_entry, bodies), *map(_gap_entry, gaps)]
        if once:
            entries = [entry._replace(once=True) for entry in entries]
        return self._write(entries, origin, timeout)

    def receive(self, arrivals: Sequence[ReceivedSpan]) -> list[AppendResult]:
        """Commit spans sent by another process, skipping duplicates. Return each one's result."""
        return self._write(list(map(_received_entry, arrivals)), "received")

    def _find_target(self, timeout: float | None) -> _Target:
        create_folder(self.folder)
        if self._target is not None:  # Its database was deleted.
            with writers_lock(self.folder, timeout):
                return _Target.of(database_for(self.folder, self._target.key), self._target.key)
        file, private, _ = find_database(self.folder, self._explicit)
        if file is None or private is None:
            with writers_lock(self.folder, timeout):
                file, private = choose_database(self.folder, self._explicit)
        ignore_in_git(self.folder)
        if private is self._explicit and not keys.automatic_key(VerifierKey.of(private)):
            os.close(create_file(given_key_marker(file)))
        return _Target.of(file, private)

    def _write(
        self, entries: Sequence[_NewEntry], origin: Origin, timeout: float | None = None
    ) -> list[AppendResult]:
        if not entries:
            return []
        file = self.open(timeout).file
        with write_errors(self.folder):
            if not self._checked_for_restore and not connections.open_at_fork(file):
                backups.close_if_behind(file, self.checkpoints)
                self._checked_for_restore = True
            with writers_lock(self.folder, timeout):
                tip, fates = self._route_commit(entries, origin)
                if self._keeper:
                    self._keeper.offer(tip.note)
                self._version = _file_version(self.open().file)
        return fates

    def _route_commit(
        self, entries: Sequence[_NewEntry], origin: Origin
    ) -> tuple[Tip, list[AppendResult]]:
        """Commit to this writer's database, or move to a sibling if it can no longer be signed."""
        if self._pid != os.getpid():
            self._reset_process_state()
        file = self.open().file
        try:
            if not (connections.open_at_fork(file) or backups.is_closed(file)):
                return self._commit(entries, origin)
            self._move_to_sibling()
        except _LogReplacedError:
            self._move_to_sibling()
        except _LogRestoredError:
            backups.close_as_behind(file)
            self._move_to_sibling()
        except _KeyLostError:
            _logger.warning(
                "The log %s was rotated to a key that this process lacks, so its runs go to the "
                "sibling %s under the old key. Restart it with the new key.",
                *(self.folder, self._move_to_sibling().name),
            )
        return self._commit(entries, origin)

    def tidy(self) -> None:
        """Remove SQLite's `-wal` and `-shm` files and empty journals, unless they are in use."""
        with suppress(OSError, sqlite3.Error, PlayheadError):
            if self._target is not None and connections.remove_side_files(self._target.file):
                remove_empty(self.folder)

    def keep_checkpoint(self) -> bool:
        """Save the newest checkpoint to the `checkpoints` folder, if any. False if that fails."""
        return self._keeper is None or self._pid != os.getpid() or self._keeper.flush()

    def _reset_process_state(self) -> None:
        # After a fork, another thread of the parent may have been half-way through changing these.
        self._pid, self._recent = os.getpid(), compression.RecentBodies()
        self._seen = SeenSpans()
        self._keeper = CheckpointWriter(self.checkpoints) if self.checkpoints else None

    def _commit(
        self, entries: Sequence[_NewEntry], origin: Origin
    ) -> tuple[Tip, list[AppendResult]]:
        runs: dict[bytes, store.StoredRun] = {}
        recent: dict[bytes, compression.Recent] = {}
        erased, fates = self._erased_before(entries), []
        # `seen` is updated before the commit, so it is put back only if the commit succeeds.
        seen, self._seen = self._seen, SeenSpans()

        def add(tip: Tip, run: store.StoredRun, entry: _NewEntry) -> Tip:
            earlier = recent.get(run.seed) or self._recent.get(run.seed)
            recent[run.seed] = compression.add_recent(earlier, tip.frontier.size, entry.body)
            kind, now = EntryKind.SPAN if entry.facts else EntryKind.GAP, time.time_ns()
            seen.add(run, entry.facts, entry.body)
            tip = append.add_entry(
                database, tip, run, kind, entry.body, time_ns=now, origin=origin, earlier=earlier
            )
            row = _index_entry(database, run, entry, now)
            runs[run.id] = store.StoredRun(run.key, run.id, run.seed, row)
            return tip

        def is_duplicate(run: store.StoredRun, entry: _NewEntry) -> bool:
            if entry.facts is None:
                return bool(run.row.has_gap)
            if origin == "received" and is_recorded_here(database, run, entry.facts):
                return True
            return seen.has(database, run, entry.facts, entry.body)

        with append.transaction(self.open().file) as database:
            tip = self._checked_tip(database)
            if entries:
                term_index.upgrade(database)
            for entry in entries:
                if entry.run_id in erased:
                    fates.append(AppendResult.ERASED)
                    continue
                run = runs.get(entry.run_id) or _find_or_add_run(database, entry.run_id)
                if run.row.status == "erased":
                    fates.append(AppendResult.ERASED)
                elif entry.once and is_duplicate(run, entry):
                    fates.append(AppendResult.DUPLICATE)
                else:
                    fates.append(AppendResult.STORED)
                    tip = add(tip, run, entry)
                    if entry.gap_after and not run.row.has_gap:
                        tip = add(tip, runs[run.id], entry.gap_after)
            for run in runs.values():
                append.save_run(database, run)
            tip = append.sign(database, tip, self.open().key)
        self._tip, self._seen = tip, seen
        for run in runs.values():
            self._recent.put(run.seed, recent[run.seed] if run.row.status == "incomplete" else ())
        return tip, fates

    def _follow_key(self, database: sqlite3.Connection) -> _Target:
        """Switch to the database's current key, if it was rotated. Return the updated target."""
        target, (key, _) = self.open(), store.read_head(database)
        name = store.read_checkpoint(database).origin
        if key != (own := VerifierKey.of(target.key)):
            if own in read_lineage(database):
                # The key's file is read again, since it may have been replaced.
                private = keys.find_private_key(key, keys.readable_key(self.key_source))
                if private is None:
                    raise _KeyLostError
                target = target._replace(key=private)
            elif name != target.name:
                raise _LogReplacedError
        self._target = target._replace(name=name)
        return self._target

    def _checked_tip(self, database: sqlite3.Connection) -> Tip:
        if self._tip and self._tip.note == store.read_head(database)[1]:
            return self._tip
        tip = append.checked_tip(database, VerifierKey.of(self._follow_key(database).key))
        last = self._tip
        if last and last.origin == tip.origin and not backups.extends(database, last.checkpoint()):
            raise _LogRestoredError
        return tip

    def _erased_before(self, entries: Sequence[_NewEntry]) -> set[bytes]:
        """Return the entries' run ids that a newer sibling, or one written before, has erased."""
        own, siblings, erased = self.open().file, store.databases(self.folder), set()
        for file in {*self._earlier_files, *siblings[siblings.index(own) + 1 :]} - {own}:
            if file.exists() and not connections.open_at_fork(file):
                with store.snapshot(file) as database:
                    runs = [store.find_run(database, x) for x in {x.run_id for x in entries}]
                erased |= {run.id for run in runs if run and run.row.status == "erased"}
        return erased

    def _move_to_sibling(self) -> Path:
        file, key, _ = self.open()
        self._earlier_files.append(file)
        self._target = _Target.of(database_for(self.folder, key), key)
        if given_key_marker(file).exists():
            os.close(create_file(given_key_marker(self._target.file)))
        return self._target.file


def _file_version(file: Path) -> tuple[int, int]:
    found = file.stat()
    return found.st_ino, found.st_mtime_ns


def _span_entry(span: bytes | index.EncodedSpan) -> _NewEntry:
    try:
        body, facts = (
            span if isinstance(span, index.EncodedSpan) else (span, index.read_facts(span))
        )
    except ValueError as error:
        raise PlayheadError(f"An entry was refused: {error}. Use `encode_entry`.") from error
    if len(body) > MAX_BODY:
        # Refusing it would fail every retry of its whole batch.
        reason = f"a span of {len(body)} bytes was over the limit of {MAX_BODY}"
        return _NewEntry(facts.run_id, reason.encode(), None)
    return _NewEntry(facts.run_id, body, facts)


def _received_entry(arrival: ReceivedSpan) -> _NewEntry:
    run_id = arrival.facts.run_id
    gap = _gap_entry(Gap(run_id.hex(), arrival.gap)) if arrival.gap else None
    return _NewEntry(run_id, arrival.body, arrival.facts, once=True, gap_after=gap)


def _gap_entry(gap: Gap) -> _NewEntry:
    if not is_run_id(gap.run_id):
        raise PlayheadError(f"A gap names the run {gap.run_id!r}. A run id is 32 hex digits.")
    reason = gap.reason[:4096].encode(errors="backslashreplace")
    return _NewEntry(bytes.fromhex(gap.run_id), reason, None)


def _find_or_add_run(database: sqlite3.Connection, run_id: bytes) -> store.StoredRun:
    if run := store.find_run(database, run_id):
        return run
    seed, row = os.urandom(32), index.RunRow()
    added = database.execute(
        f"INSERT INTO runs (id, seed, {store.RUN_COLUMNS}) VALUES (?, ?{', ?' * len(row)})",
        (run_id, seed, *row),
    )
    return store.StoredRun(added.lastrowid or 0, run_id, seed, row)


def _index_entry(
    database: sqlite3.Connection, run: store.StoredRun, entry: _NewEntry, time_ns: int
) -> index.RunRow:
    """Add an entry to the tables `nodes` and `terms`, and return the run's updated index row."""
    if entry.facts is None:
        return index.with_gap(run.row, time_ns)
    added = database.execute(
        "INSERT OR IGNORE INTO nodes VALUES (?, ?)", (run.key, entry.facts.span_id)
    )
    row = index.with_span(run.row, entry.facts, added.rowcount == 1)
    if entry.facts.is_root:
        before, after = index.tag_terms(run.row), index.tag_terms(row)
        if before - after:
            term_index.remove(database, run.key, before - after)
        term_index.add(database, run.key, (after - before) | index.root_terms(entry.facts))
    return row
