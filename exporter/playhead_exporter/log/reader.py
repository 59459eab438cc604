"""Reading a log: listing its runs, and reading one with its proofs checked."""

import heapq
import os
import re
import sqlite3
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import playhead_semconv as semconv
from playhead_exporter.errors import PlayheadError
from playhead_exporter.log import merkle, store
from playhead_exporter.log.appending import checked_tip
from playhead_exporter.log.entries import Entry, Kind, Leaf, signed_run
from playhead_exporter.log.index import read_facts, summarise
from playhead_exporter.log.lineage import lineage_of, read_lineage, stored_rotations
from playhead_exporter.log.notes import Checkpoint, VerifierKey
from playhead_exporter.log.records import (
    MAX_RUN_BYTES,
    Erased,
    Head,
    NewerFormat,
    RunSummary,
    SignedRun,
    Tampered,
    is_run_id,
)

_FAILED = ("error", "incomplete")
_READABLE = ("ok", *_FAILED)
_STATUSES = (*_READABLE, "erased")
_PREFIX = re.compile("[0-9a-f]{1,32}")
_PAGE = 128
_LARGEST = 2**63 - 1
_HOW_TO_RECORD = "`playhead record -- COMMAND` records one"


@dataclass(frozen=True, slots=True)
class CheckedRun:
    """A run's entries, all proven to be under the checkpoint in `note`."""

    entries: list[Entry]
    rotations: list[Entry]
    key: VerifierKey
    note: str
    checkpoint: Checkpoint
    subtrees: merkle.Subtrees


@dataclass(frozen=True, slots=True)
class Log:
    """A log's folder, siblings included. Each call sees all that was committed before it."""

    path: Path

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> Self:
        """Check that `path` is a log. Reading never changes what is stored."""
        log = cls(Path(os.path.realpath(os.path.expanduser(path))))
        for file in log.files():
            with store.snapshot(file):
                pass
        return log

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        """Nothing stays open between calls."""

    def files(self) -> list[Path]:
        """The log's databases, oldest first."""
        try:
            files = store.databases(self.path)
        except FileNotFoundError:
            raise PlayheadError(
                f"There is no log at {self.path}. Name one with --log or PLAYHEAD_LOG, "
                "or start one with `playhead record -- COMMAND`."
            ) from None
        except NotADirectoryError:
            what = "is a file" if self.path.exists() else "is below a file"
            raise PlayheadError(
                f"{self.path} {what}, not a Playhead log. Name the folder that holds log.db."
            ) from None
        except OSError as error:
            raise PlayheadError(
                f"Cannot read the log {self.path}: {error.strerror}. Check its permissions."
            ) from error
        if not files:
            raise PlayheadError(
                f"{self.path} is not a Playhead log: it has no log.db. "
                "Name the log's folder, usually .playhead, with --log or PLAYHEAD_LOG."
            )
        return files

    def runs(self, limit: int | None = 50, failed: bool = False) -> list[RunSummary]:
        """The runs that started last, newest first. `failed` keeps errors and incomplete runs."""
        return self._newest(limit, _FAILED if failed else _STATUSES, links=(0, 1))

    def newest(self, statuses: Sequence[str], started: range) -> Iterator[RunSummary]:
        """Like `runs`, but read as far as it is iterated. `started` is in nanoseconds."""
        walks = [
            self._walk(file, linked, status, started)
            for file in self.files()
            for linked in (0, 1)
            for status in statuses
        ]
        merged = heapq.merge(*walks, key=lambda run: (run.row.started_ns, run.key), reverse=True)
        return (summarise(run.id, run.row) for run in merged)

    def _walk(
        self, file: Path, linked: int, status: str, started: range
    ) -> Iterator[store.StoredRun]:
        """A page at a time, so that a slow reader holds no snapshot open."""
        clauses = (
            "WHERE linked = ? AND status = ? AND started_ns BETWEEN ? AND ? "
            "AND (started_ns < ? OR run < ?) ORDER BY started_ns DESC, run DESC LIMIT ?"
        )
        latest, key = min(started.stop - 1, _LARGEST), _LARGEST
        while started.start <= latest:
            with self.reading(file) as database:
                bounds = started.start, latest, latest, key, _PAGE
                page = list(store.select_runs(database, clauses, linked, status, *bounds))
            yield from page
            if len(page) < _PAGE:
                return
            latest, key = page[-1].row.started_ns, page[-1].key

    def last(self) -> RunSummary | None:
        # A linked run is a side effect of another, such as the work of a child process.
        runs = self._newest(1, _READABLE, (0,)) or self._newest(1, _READABLE, (1,))
        return runs[0] if runs else None

    def ids(self, prefix: str) -> list[str]:
        """The run ids that begin so. Of many, it gives only a few."""
        found: set[str] = set()
        if _PREFIX.fullmatch(prefix := prefix.lower()):
            bounds = [bytes.fromhex(prefix.ljust(32, digit)) for digit in "0f"]
            for file in self.files():
                with self.reading(file) as database:
                    runs = store.select_runs(database, "WHERE id BETWEEN ? AND ? LIMIT 4", *bounds)
                    found.update(run.id.hex() for run in runs)
        return sorted(found)

    def resolve(self, ref: str) -> str:
        """The id of the run that an id, the start of one, or `last` stands for."""
        if ref == "last":
            if run := self.last():
                return run.id
            if self.runs(1):
                raise PlayheadError(f"Every run in the log {self.path} was erased.")
            raise PlayheadError(f"The log {self.path} has no runs yet; {_HOW_TO_RECORD}.")
        found = self.ids(ref)
        if len(found) > 1:
            raise PlayheadError(
                f"{ref!r} is ambiguous: it starts the ids of several runs, among them "
                f"{' and '.join(found[:3])}. Give more of the id."
            )
        if not found:
            raise self.unknown(ref)
        return found.pop()

    def read(self, run_id: str) -> SignedRun:
        """A run, checked against the log's signed checkpoint. Raises `Tampered` or `Erased`."""
        with self.checked(run_id) as run:
            return signed_run(run_id.lower(), run.entries, str(run.key))

    @contextmanager
    def checked(self, run_id: str) -> Iterator[CheckedRun]:
        """The same check as `read`, giving what it takes to prove the run to someone else."""
        file = self._file_of(run_id)
        with self.reading(file) as database:
            run = store.find_run(database, bytes.fromhex(run_id))
            if run is None:
                raise self.unknown(run_id)
            key, note = store.read_head(database)
            checkpoint = store.open_checkpoint(note, key)
            tree, entries, size = store.Tree(database), [], 0
            for entry in store.run_entries(database, run):
                previous = Leaf.parse(tree.leaf(entry.number)).previous
                entries.append(replace(entry, leaf=replace(entry.leaf, previous=previous)))
                if (size := size + len(entry.body)) > MAX_RUN_BYTES:
                    raise PlayheadError(
                        f"Run {run_id} is over {MAX_RUN_BYTES >> 30} GiB, too large to load. "
                        "Record such work as several runs."
                    )
            rotations = list(stored_rotations(database))
            lineage_of(rotations, checkpoint.origin, key)
            hashes = {x.number: merkle.hash_leaf(bytes(x.leaf)) for x in (*rotations, *entries)}
            if not merkle.check_leaves(hashes, checkpoint.size, tree.subtree, checkpoint.root):
                raise store.Damage(f"the entries of run {run_id} are not in the signed tree")
            if not all(entry.leaf.understood for entry in entries):
                raise NewerFormat(f"Run {run_id}", "a kind of entry")
            if entries[0].leaf.kind == Kind.ERASURE:
                raise Erased(run.id.hex(), entries[0].leaf.time_ns)
            yield CheckedRun(entries, rotations, key, note, checkpoint, tree.subtree)

    def heads(self) -> list[Head]:
        """The latest checkpoint of each database. Raises `Tampered` unless it fits the tree."""
        found = []
        for file in self.files():
            with self.reading(file) as database:
                *retired, key = read_lineage(database)
                tip = checked_tip(database, key)
            size, earlier = tip.frontier.size, tuple(map(str, retired))
            found.append(Head(file.name, tip.origin, size, tip.note, str(key), earlier))
        return found

    def linked_to(self, run_ids: Collection[str]) -> list[RunSummary]:
        """The runs that carry on the work of these, directly or through one another."""
        followers: defaultdict[str | None, list[RunSummary]] = defaultdict(list)
        for file in self.files():
            with self.reading(file) as database:
                for run in list(store.select_runs(database, "WHERE linked = 1")):
                    followers[_link_of(database, run)].append(summarise(run.id, run.row))
        found, ahead = {}, list(run_ids)
        while ahead:
            for each in followers.pop(ahead.pop(), ()):
                found[each.id] = each
                ahead.append(each.id)
        return [each for each in found.values() if each.id not in run_ids]

    def summary(self, run_id: str) -> RunSummary:
        """A run that is in several siblings counts as erased only if it is so in each."""
        found = []
        for file in self.files() if is_run_id(run_id) else ():
            with self.reading(file) as database:
                if run := store.find_run(database, bytes.fromhex(run_id)):
                    found.append(summarise(run.id, run.row))
        if not found:
            raise self.unknown(run_id)
        return min(found, key=lambda run: run.status == "erased")

    def _newest(
        self, limit: int | None, statuses: Sequence[str], links: Sequence[int]
    ) -> list[RunSummary]:
        if limit is not None and limit < 0:
            raise PlayheadError(f"The limit {limit} is negative. Give a number of runs.")
        # A query for each pair walks the index in order, however many runs the log has.
        clauses = "WHERE linked = ? AND status = ? ORDER BY started_ns DESC, run DESC LIMIT ?"
        most = -1 if limit is None else min(limit, _LARGEST)
        found: list[store.StoredRun] = []
        for file in self.files():
            with self.reading(file) as database:
                for linked in links:
                    for status in statuses:
                        found += store.select_runs(database, clauses, linked, status, most)
        found.sort(key=lambda run: (run.row.started_ns, run.key), reverse=True)
        return [summarise(run.id, run.row) for run in found[:limit]]

    def _file_of(self, run_id: str) -> Path:
        holders = []
        for file in self.files() if is_run_id(run_id) else ():
            with self.reading(file) as database:
                if store.find_run(database, bytes.fromhex(run_id)):
                    holders.append(file)
        if len(holders) > 1:
            # Joining them would put one signer's name to another's entries.
            raise PlayheadError(
                f"Run {run_id} is in {' and '.join(file.name for file in holders)} of {self.path}, "
                "which are signed separately. Copy one to a folder of its own and read it there."
            )
        if not holders:
            raise self.unknown(run_id)
        return holders[0]

    def unknown(self, ref: str) -> PlayheadError:
        return PlayheadError(
            f"There is no run {ref!r} in the log {self.path}. `playhead runs` lists its runs."
        )

    @contextmanager
    def reading(self, file: Path) -> Iterator[sqlite3.Connection]:
        try:
            with store.snapshot(file) as database:
                yield database
        except store.Damage as damage:
            raise Tampered(
                f"The log {file} was changed after it was signed: {damage}. "
                "`playhead verify` shows how far that reaches; restore the log from a copy."
            ) from damage


def is_log(folder: str | os.PathLike[str]) -> bool:
    try:
        return bool(store.databases(Path(folder).expanduser()))
    except OSError:
        return False


def _link_of(database: sqlite3.Connection, run: store.StoredRun) -> str | None:
    spans = (x.body for x in store.run_entries(database, run) if x.leaf.kind == Kind.SPAN)
    return next(
        filter(None, (read_facts(body).texts.get(semconv.RUN_LINK) for body in spans)), None
    )
