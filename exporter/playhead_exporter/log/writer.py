"""Appending spans: one transaction adds entries, tree hashes, index rows and a checkpoint."""

import logging
import os
import sqlite3
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from playhead_exporter.errors import PlayheadError
from playhead_exporter.log import appending, connections, index, merkle, packing, store
from playhead_exporter.log.appending import Tip
from playhead_exporter.log.duplicates import Arrival, Fate, Seen
from playhead_exporter.log.entries import Kind
from playhead_exporter.log.folder import choose_database, database_for
from playhead_exporter.log.keeping import Keeper, prepare_folder
from playhead_exporter.log.keys import KeySource, explicit_key, private_half
from playhead_exporter.log.lineage import read_lineage
from playhead_exporter.log.locking import writers_lock
from playhead_exporter.log.notes import VerifierKey
from playhead_exporter.log.permissions import create_folder
from playhead_exporter.log.recent import RecentBodies
from playhead_exporter.log.records import MAX_BODY, Gap, Origin, is_run_id

_logger = logging.getLogger("playhead")


class _Draft(NamedTuple):
    """An entry that has no place yet. A gap has no facts."""

    run_id: bytes
    body: bytes
    facts: index.SpanFacts | None
    once: bool = False
    """Whether to drop it if the log has it already."""
    then: "_Draft | None" = None
    """A gap that follows it, unless it is dropped or the run has one."""


class _KeyLost(Exception):
    """The database was handed over to a key that this process does not have."""


class Writer:
    """Appends to the log in a folder, from any number of threads and processes."""

    def __init__(
        self, folder: Path, signing_key: KeySource = None, checkpoints: Path | None = None
    ) -> None:
        self.folder = Path(os.path.realpath(os.path.expanduser(folder)))
        self._key_source, self._checkpoints = signing_key, checkpoints
        self._tip: Tip | None = None
        self._left_behind: list[Path] = []
        explicit = explicit_key(signing_key)
        if checkpoints:
            prepare_folder(checkpoints)
        self._begin_in_this_process()
        with appending.explained(self.folder):
            create_folder(self.folder)
            with writers_lock(self.folder):
                self._file, self._key = choose_database(self.folder, explicit)
                # An empty commit shows now, not at the first span, that the log takes writes.
                self._commit([], "recorded")

    @property
    def verifier_key(self) -> str:
        return str(VerifierKey.of(self._key))

    def append(
        self,
        bodies: Sequence[bytes | index.Encoded],
        gaps: Sequence[Gap] = (),
        origin: Origin = "recorded",
    ) -> None:
        """Commit encoded spans and then gaps, all or none. They are durable on return.

        What comes for a run that was erased is dropped, or it would bring that run's data back.
        """
        self._write([*map(_span_draft, bodies), *map(_gap_draft, gaps)], origin)

    def receive(self, arrivals: Sequence[Arrival]) -> list[Fate]:
        """Commit the spans that the log lacks, as `received`, and say what became of each."""
        return self._write(list(map(_arrival_draft, arrivals)), "received")

    def _write(self, drafts: Sequence[_Draft], origin: Origin) -> list[Fate]:
        if not drafts:
            return []
        with appending.explained(self.folder):
            if not self.folder.is_dir():
                create_folder(self.folder)
            with writers_lock(self.folder):
                if self._pid != os.getpid():
                    self._begin_in_this_process()
                if not self._file.exists() or connections.open_at_fork(self._file):
                    self._file = database_for(self.folder, self._key)
                try:
                    tip, fates = self._commit(drafts, origin)
                except _KeyLost:
                    self._move_to_sibling()
                    tip, fates = self._commit(drafts, origin)
                if self._keeper:
                    self._keeper.offer(tip.note)
        return fates

    def keep_checkpoint(self) -> bool:
        """Write the newest checkpoint to its folder now, if there is such a folder."""
        return self._keeper is None or self._pid != os.getpid() or self._keeper.flush()

    def _begin_in_this_process(self) -> None:
        # After a fork, another thread of the parent may have been half-way through changing these.
        self._pid, self._recent = os.getpid(), RecentBodies()
        self._seen = Seen()
        self._keeper = Keeper(self._checkpoints) if self._checkpoints else None

    def _commit(self, drafts: Sequence[_Draft], origin: Origin) -> tuple[Tip, list[Fate]]:
        runs: dict[bytes, store.StoredRun] = {}
        recent: dict[bytes, packing.Recent] = {}
        erased, fates = self._erased_before(drafts), []
        # It learns of entries before they are committed, so it is kept only if they are.
        seen, self._seen = self._seen, Seen()

        def add(tip: Tip, run: store.StoredRun, draft: _Draft) -> Tip:
            earlier = recent.get(run.seed) or self._recent.get(run.seed)
            recent[run.seed] = packing.remember(earlier, tip.frontier.size, draft.body)
            kind, now = Kind.SPAN if draft.facts else Kind.GAP, time.time_ns()
            seen.add(run, draft.facts, draft.body)
            tip = appending.add_entry(
                database, tip, run, kind, draft.body, time_ns=now, origin=origin, earlier=earlier
            )
            row = _indexed(database, run, draft, now)
            runs[run.id] = store.StoredRun(run.key, run.id, run.seed, row)
            return tip

        with appending.transaction(self._file) as database:
            tip = self._checked_tip(database, seen)
            for draft in drafts:
                if draft.run_id in erased:
                    fates.append(Fate.ERASED)
                    continue
                run = runs.get(draft.run_id) or _find_or_add_run(database, draft.run_id)
                if run.row.status == "erased":
                    fates.append(Fate.ERASED)
                elif (
                    draft.once and draft.facts and seen.has(database, run, draft.facts, draft.body)
                ):
                    fates.append(Fate.DUPLICATE)
                else:
                    fates.append(Fate.STORED)
                    tip = add(tip, run, draft)
                    if draft.then and not run.row.has_gap:
                        tip = add(tip, runs[run.id], draft.then)
            for run in runs.values():
                appending.save_run(database, run)
            tip = appending.sign(database, tip, self._key)
        self._tip, self._seen = tip, seen
        for run in runs.values():
            self._recent.put(run.seed, recent[run.seed] if run.row.status == "incomplete" else ())
        return tip, fates

    def _checked_tip(self, database: sqlite3.Connection, seen: Seen) -> Tip:
        key, note = store.read_head(database)
        if self._tip and self._tip.note == note:
            return self._tip
        if key != (own := VerifierKey.of(self._key)) and own in read_lineage(database):
            self._take_up(key)
        tip = appending.checked_tip(database, VerifierKey.of(self._key))
        if self._tip and not _extends(tip, self._tip, store.Tree(database).subtree):
            # The log was restored from a copy, so the bases remembered may no longer be in it.
            self._recent = RecentBodies()
            seen.forget()
        return tip

    def _take_up(self, successor: VerifierKey) -> None:
        explicit = None
        with suppress(PlayheadError):
            explicit = explicit_key(self._key_source)  # Its file may have been replaced.
        if (private := private_half(successor, explicit)) is None:
            raise _KeyLost
        self._key = private

    def _erased_before(self, drafts: Sequence[_Draft]) -> set[bytes]:
        """A run that began in another database may have been erased there."""
        erased = set()
        for file in self._left_behind:
            if file != self._file and file.exists() and not connections.open_at_fork(file):
                with store.snapshot(file) as database:
                    runs = [store.find_run(database, x) for x in {x.run_id for x in drafts}]
                erased |= {run.id for run in runs if run and run.row.status == "erased"}
        return erased

    def _move_to_sibling(self) -> None:
        self._left_behind.append(self._file)
        self._file = database_for(self.folder, self._key)
        _logger.warning(
            "The log %s was rotated to a key that this process lacks, so its runs go to the "
            "sibling %s under the old key. Restart it with the new key.",
            *(self.folder, self._file.name),
        )


def _extends(tip: Tip, earlier: Tip, subtrees: merkle.Subtrees) -> bool:
    size = earlier.frontier.size
    return size <= tip.frontier.size and merkle.Frontier.of(size, subtrees) == earlier.frontier


def _span_draft(span: bytes | index.Encoded) -> _Draft:
    try:
        body, facts = span if isinstance(span, index.Encoded) else (span, index.read_facts(span))
    except ValueError as error:
        raise PlayheadError(f"An entry was refused: {error}. Use `encode_span`.") from error
    if len(body) > MAX_BODY:
        # Refusing it would fail every retry of its whole batch.
        reason = f"a span of {len(body)} bytes was over the limit of {MAX_BODY}"
        return _Draft(facts.run_id, reason.encode(), None)
    return _Draft(facts.run_id, body, facts)


def _arrival_draft(arrival: Arrival) -> _Draft:
    run_id = arrival.facts.run_id
    gap = _gap_draft(Gap(run_id.hex(), arrival.gap)) if arrival.gap else None
    return _Draft(run_id, arrival.body, arrival.facts, once=True, then=gap)


def _gap_draft(gap: Gap) -> _Draft:
    if not is_run_id(gap.run_id):
        raise PlayheadError(f"A gap names the run {gap.run_id!r}. A run id is 32 hex digits.")
    reason = gap.reason[:4096].encode(errors="backslashreplace")
    return _Draft(bytes.fromhex(gap.run_id), reason, None)


def _find_or_add_run(database: sqlite3.Connection, run_id: bytes) -> store.StoredRun:
    if run := store.find_run(database, run_id):
        return run
    seed, row = os.urandom(32), index.RunRow()
    added = database.execute(
        f"INSERT INTO runs (id, seed, {store.RUN_COLUMNS}) VALUES (?, ?{', ?' * len(row)})",
        (run_id, seed, *row),
    )
    return store.StoredRun(added.lastrowid or 0, run_id, seed, row)


def _indexed(
    database: sqlite3.Connection, run: store.StoredRun, draft: _Draft, time_ns: int
) -> index.RunRow:
    if draft.facts is None:
        return index.with_gap(run.row, time_ns)
    added = database.execute(
        "INSERT OR IGNORE INTO nodes VALUES (?, ?)", (run.key, draft.facts.span_id)
    )
    return index.with_span(run.row, draft.facts, added.rowcount == 1)
