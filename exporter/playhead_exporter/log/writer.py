"""Appending: one transaction adds entries, tree hashes, index rows and a signed checkpoint."""

import os
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from playhead_exporter.errors import PlayheadError
from playhead_exporter.log import connections, index, merkle, packing, store
from playhead_exporter.log.entries import (
    NO_PREVIOUS,
    ORIGINS,
    Kind,
    Leaf,
    derive_salt,
    hash_body,
    shorten,
)
from playhead_exporter.log.folder import choose_database, database_for
from playhead_exporter.log.keys import KeySource, explicit_key
from playhead_exporter.log.locking import writers_lock
from playhead_exporter.log.notes import Checkpoint, VerifierKey, sign_note
from playhead_exporter.log.records import (
    FORMAT_VERSION,
    MAX_BODY,
    Gap,
    Origin,
    Tampered,
    is_run_id,
)

# What is kept of open runs for compression. Past this, the least recently written are forgotten.
_MAX_RECENT_BYTES = 64 << 20
_MAX_RECENT_RUNS = 4096
_SAVE_RUN = f"UPDATE runs SET ({store.RUN_COLUMNS}) = ({', '.join('?' * len(index.RunRow()))})"


@dataclass(frozen=True, slots=True)
class _Draft:
    """An entry that has no place yet. A gap has no facts."""

    run_id: bytes
    body: bytes
    facts: index.SpanFacts | None


@dataclass(frozen=True, slots=True)
class _Tip:
    """The end of a log, known to be what `note` signs."""

    note: str
    origin: str
    frontier: merkle.Frontier
    last_hash: bytes


class Writer:
    """Appends to the log in a folder, from any number of threads and processes."""

    def __init__(self, folder: Path, signing_key: KeySource = None) -> None:
        self.folder = Path(os.path.realpath(os.path.expanduser(folder)))
        self._tip: _Tip | None = None
        self._recent = _RecentBodies()
        self._pid = os.getpid()
        explicit = explicit_key(signing_key)
        with self._explained():
            self.folder.mkdir(parents=True, exist_ok=True)
            with writers_lock(self.folder):
                self._file, self._key = choose_database(self.folder, explicit)
                # An empty commit shows now, not at the first span, that the log takes writes.
                self._commit([], "recorded")

    @property
    def verifier_key(self) -> str:
        return str(VerifierKey.of(self._key))

    def append(
        self, bodies: Sequence[bytes], gaps: Sequence[Gap] = (), origin: Origin = "recorded"
    ) -> None:
        """Commit encoded spans and then gaps, all or none. They are durable on return."""
        drafts = [*map(_span_draft, bodies), *map(_gap_draft, gaps)]
        if not drafts:
            return
        with self._explained():
            if not self.folder.is_dir():
                self.folder.mkdir(parents=True, exist_ok=True)
            with writers_lock(self.folder):
                if self._pid != os.getpid():
                    # Another thread of the parent may have been half-way through changing it.
                    self._pid, self._recent = os.getpid(), _RecentBodies()
                if not self._file.exists() or connections.open_at_fork(self._file):
                    self._file = database_for(self.folder, self._key)
                self._commit(drafts, origin)

    def _commit(self, drafts: Sequence[_Draft], origin: Origin) -> None:
        with connections.writing(self._file) as database:
            database.execute("BEGIN IMMEDIATE")
            store.check_format(database, self._file)
            tip = self._checked_tip(database)
            runs: dict[bytes, store.StoredRun] = {}
            recent: dict[bytes, packing.Recent] = {}
            for draft in drafts:
                run = runs.get(draft.run_id) or _find_or_add_run(database, draft.run_id)
                earlier = recent.get(run.seed) or self._recent.get(run.seed)
                number, time_ns = tip.frontier.size, time.time_ns()
                leaf = Leaf(
                    version=FORMAT_VERSION,
                    kind=Kind.SPAN if draft.facts else Kind.GAP,
                    origin=ORIGINS[origin],
                    time_ns=time_ns,
                    run_id=run.id,
                    position=run.row.entries,
                    previous=tip.last_hash,
                    body_hash=hash_body(derive_salt(run.seed, number), draft.body),
                )
                tip = _add_entry(database, tip, bytes(leaf), run.key, draft.body, earlier)
                runs[run.id] = replace(run, row=_indexed(database, run, draft, time_ns))
                recent[run.seed] = packing.remember(earlier, number, draft.body)
            for run in runs.values():
                database.execute(f"{_SAVE_RUN} WHERE run = ?", (*run.row, run.key))
            checkpoint = Checkpoint(tip.origin, tip.frontier.size, tip.frontier.root())
            tip = replace(tip, note=sign_note(str(checkpoint), self._key))
            database.execute("UPDATE head SET checkpoint = ?", (tip.note,))
            database.execute("COMMIT")
        self._tip = tip
        for run in runs.values():
            self._recent.put(run.seed, recent[run.seed] if run.row.status == "incomplete" else ())

    def _checked_tip(self, database: sqlite3.Connection) -> _Tip:
        """Never sign on top of what this key did not sign: that would vouch for a forgery."""
        _, note = store.read_head(database)
        if self._tip and self._tip.note == note:
            return self._tip
        checkpoint = store.open_checkpoint(note, VerifierKey.of(self._key))
        size, subtrees = checkpoint.size, store.Tree(database).subtree
        frontier = merkle.Frontier.of(size, subtrees)
        last_hash = subtrees(0, size - 1) if size else NO_PREVIOUS
        if frontier.root() != checkpoint.root or (
            size and not merkle.check_leaves({size - 1: last_hash}, size, subtrees, checkpoint.root)
        ):
            raise store.Damage("its last entries are not those that its checkpoint signs")
        if database.execute("SELECT 1 FROM entries WHERE number >= ? LIMIT 1", (size,)).fetchall():
            raise store.Damage("it has entries that its checkpoint does not cover")
        if self._tip and not _extends(checkpoint, self._tip, subtrees):
            # The log was restored from a copy, so the bases remembered may no longer be in it.
            self._recent = _RecentBodies()
        return _Tip(note, checkpoint.origin, frontier, last_hash)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (store.Damage, sqlite3.IntegrityError) as error:
            raise Tampered(
                f"The log {self.folder} was changed after it was signed ({error}), so nothing is "
                "added to it. Run `playhead verify` on it, and record to another log."
            ) from error
        except (OSError, sqlite3.Error) as error:
            cause = getattr(error, "strerror", None) or error
            if isinstance(error, FileExistsError):
                cause = "it is a file, not a folder"
            raise PlayheadError(
                f"Cannot write the log {self.folder}: {cause}. Make it a writable folder with "
                "free space, or choose another with --log or PLAYHEAD_LOG."
            ) from error


class _RecentBodies:
    """By a run's seed, which changes if the run is erased or the log replaced."""

    def __init__(self) -> None:
        self._by_seed: dict[bytes, packing.Recent] = {}
        self._bytes = 0

    def get(self, seed: bytes) -> packing.Recent:
        return self._by_seed.get(seed, ())

    def put(self, seed: bytes, recent: packing.Recent) -> None:
        self._forget(seed)
        if not recent:
            return
        self._by_seed[seed] = recent
        self._bytes += _size(recent)
        if self._bytes > _MAX_RECENT_BYTES or len(self._by_seed) > _MAX_RECENT_RUNS:
            self._trim()

    def _trim(self) -> None:
        # The largest run is left out of the count, or it and the others would evict each other.
        largest = max(map(_size, self._by_seed.values()))
        while self._bytes - largest > _MAX_RECENT_BYTES or len(self._by_seed) > _MAX_RECENT_RUNS:
            self._forget(next(iter(self._by_seed)))

    def _forget(self, seed: bytes) -> None:
        self._bytes -= _size(self._by_seed.pop(seed, ()))


def _size(recent: packing.Recent) -> int:
    return sum(len(body) for _, body in recent)


def _extends(checkpoint: Checkpoint, tip: _Tip, subtrees: merkle.Subtrees) -> bool:
    size = tip.frontier.size
    return size <= checkpoint.size and merkle.Frontier.of(size, subtrees) == tip.frontier


def _span_draft(body: bytes) -> _Draft:
    try:
        facts = index.read_facts(body)
    except ValueError as error:
        raise PlayheadError(f"An entry was refused: {error}. Use `encode_span`.") from error
    if len(body) > MAX_BODY:
        # Refusing it would fail every retry of its whole batch.
        reason = f"a span of {len(body)} bytes was over the limit of {MAX_BODY}"
        return _Draft(facts.run_id, reason.encode(), None)
    return _Draft(facts.run_id, body, facts)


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


def _add_entry(
    database: sqlite3.Connection,
    tip: _Tip,
    leaf: bytes,
    run_key: int,
    body: bytes,
    earlier: packing.Recent,
) -> _Tip:
    number = tip.frontier.size
    bases = packing.choose_bases(earlier, len(body))
    references = packing.encode_bases(number, [base for base, _ in bases])
    packed = packing.compress(body, [base for _, base in bases])
    row = (number, shorten(number, leaf), run_key, references, packed)
    database.execute("INSERT INTO entries VALUES (?, ?, ?, ?, ?)", row)
    frontier, completed = tip.frontier.append(merkle.hash_leaf(leaf))
    for level in range(store.LOWEST_STORED_LEVEL, len(completed)):
        place = store.place_of(level, number >> level)
        database.execute("INSERT INTO tree VALUES (?, ?)", (place, completed[level]))
    return _Tip(tip.note, tip.origin, frontier, completed[0])


def _indexed(
    database: sqlite3.Connection, run: store.StoredRun, draft: _Draft, time_ns: int
) -> index.RunRow:
    if draft.facts is None:
        return index.with_gap(run.row, time_ns)
    added = database.execute(
        "INSERT OR IGNORE INTO nodes VALUES (?, ?)", (run.key, draft.facts.span_id)
    )
    return index.with_span(run.row, draft.facts, added.rowcount == 1)
