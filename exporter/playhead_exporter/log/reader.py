"""Reads a log: finds a run among its databases, lists runs, and loads a run with its proofs."""

import os
import re
import sqlite3
import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Self

from playhead_exporter.errors import PlayheadError
from playhead_exporter.log.format.entries import signed_run
from playhead_exporter.log.format.index import STARTUP, summarise
from playhead_exporter.log.format.terms import Term
from playhead_exporter.log.storage import queries, store
from playhead_exporter.log.storage.append import checked_tip
from playhead_exporter.log.storage.erasure_entries import SiblingErasures
from playhead_exporter.log.storage.key_history import read_lineage
from playhead_exporter.log.storage.proofs import CheckedRun, prove_run
from playhead_exporter.log.types import ErasedRunError, Head, RunSummary, SignedRun, is_run_id

_READABLE = ("ok", "error", "incomplete")
_STATUSES = (*_READABLE, "erased")
_ALL = (0, 1, STARTUP)
_PREFIX = re.compile("[0-9a-f]{1,32}")
_HOW_TO_RECORD = "`playhead record -- COMMAND` records one"


@dataclass(frozen=True, slots=True)
class Log:
    """Read access to all the databases in a log's folder. Each call sees all earlier commits."""

    path: Path

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> Self:
        """Return the log in the folder `path`. Raises `PlayheadError` if there is none."""
        log = cls(Path(os.path.realpath(os.path.expanduser(path))))
        for file in log.files():
            with store.snapshot(file):
                pass
        return log

    def files(self) -> list[Path]:
        """Return the log's database files, oldest first."""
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

    def runs(self, limit: int | None = 50) -> list[RunSummary]:
        """Return the runs that started last, newest first."""
        if limit is not None and limit < 0:
            raise PlayheadError(f"The limit {limit} is negative. Give a number of runs.")
        found = queries.newest(self.files(), queries.RunFilter(_STATUSES, linked=_ALL))
        return list(islice(found, limit and min(limit, sys.maxsize)))

    def newest(
        self, statuses: Sequence[str], started: range, terms: Sequence[Collection[Term]] = ()
    ) -> Iterator[RunSummary]:
        """Lazily yield the runs with these statuses and start times (ns), newest first.

        Runs that lack a term from each of `terms` may be left out, which saves reading them.
        """
        return queries.newest(self.files(), queries.RunFilter(statuses, started, _ALL, terms))

    def last(self) -> RunSummary | None:
        """Return the newest run that is not erased, preferring one that no other run started."""
        # A linked run is a side effect of another, such as the work of a child process.
        for linked in (0, 1):
            for run in queries.newest(self.files(), queries.RunFilter(_READABLE, linked=[linked])):
                return run
        return None

    def ids(self, prefix: str) -> list[str]:
        """Return the run ids that start with `prefix`, at most four from each database."""
        found: set[str] = set()
        if _PREFIX.fullmatch(prefix := prefix.lower()):
            bounds = [bytes.fromhex(prefix.ljust(32, digit)) for digit in "0f"]
            for file in self.files():
                with store.reading(file) as database:
                    runs = store.select_runs(database, "WHERE id BETWEEN ? AND ? LIMIT 4", *bounds)
                    found.update(run.id.hex() for run in runs)
        return sorted(found)

    def resolve(self, ref: str) -> str:
        """Return the full run id for `ref`, which is an id, the start of one, or `last`."""
        if ref == "last":
            if run := self.last():
                return run.id
            if next(self.newest(["erased"], range(2**63)), None):
                raise PlayheadError(f"Every run in the log {self.path} was erased.")
            raise PlayheadError(f"The log {self.path} has no runs yet; {_HOW_TO_RECORD}.")
        found = self.ids(ref)
        if len(found) > 1:
            raise PlayheadError(
                f"{ref!r} is ambiguous: it starts the ids of several runs, among them "
                f"{' and '.join(found[:3])}. Give more of the id."
            )
        if not found:
            raise self.unknown_run_error(ref)
        return found.pop()

    def read(self, run_id: str) -> SignedRun:
        """Read a run and check its proofs. Raises `TamperedError` or `ErasedRunError`."""
        parts = []
        for file in self._files_of(run_id):
            with store.reading(file) as database:
                parts.append(_prove(self, file, database, run_id))
        # Joining parts under two keys would attribute one signer's entries to the other.
        if any(part.key != parts[0].key for part in parts):
            raise self._split_run_error(run_id)
        return signed_run(run_id.lower(), [x for p in parts for x in p.entries], str(parts[0].key))

    def heads(self) -> list[Head]:
        """Return each database's latest checkpoint. Raises `TamperedError` if one is invalid."""
        found = []
        for file in self.files():
            with store.reading(file) as database:
                *retired, key = read_lineage(database)
                tip = checked_tip(database, key)
            size, earlier = tip.frontier.size, tuple(map(str, retired))
            found.append(Head(file.name, tip.origin, size, tip.note, str(key), earlier))
        return found

    def with_terms(self, terms: Collection[Term]) -> Iterator[tuple[Term, RunSummary]]:
        """Yield each of these terms with each run that has it. See `format/terms.py`."""
        return queries.with_terms(self.files(), terms)

    def term_values(self, name: str) -> set[str]:
        """Return the distinct values of the terms with this name."""
        return queries.term_values(self.files(), name)

    def links(self, started: range) -> Iterator[tuple[str, str]]:
        """Yield (run id, parent run id) for each linked run whose start (ns) is in `started`."""
        return queries.links(self.files(), started)

    def summary(self, run_id: str) -> RunSummary:
        """Return a run's index row. It says "erased" only if each database with the run does."""
        found = (summarise(run.id, run.row) for run in self._rows_of(run_id).values())
        return min(found, key=lambda run: run.status == "erased")

    def is_erased(self, run_id: str) -> bool:
        return bool(self.ids(run_id)) and self.summary(run_id).status == "erased"

    def _files_of(self, run_id: str) -> list[Path]:
        """Return the databases that hold part of a run: several, if a backup was restored."""
        if is_run_id(run_id) and len(files := self.files()) == 1:
            return files
        return list(self._rows_of(run_id))

    def _rows_of(self, run_id: str) -> dict[Path, store.StoredRun]:
        """Return a run's index row in each database that has one. Raise if none has."""
        rows = {}
        for file in self.files() if is_run_id(run_id) else ():
            with store.reading(file) as database:
                if run := store.find_run(database, bytes.fromhex(run_id)):
                    rows[file] = run
        if not rows:
            raise self.unknown_run_error(run_id)
        return rows

    def _split_run_error(self, run_id: str) -> PlayheadError:
        names = " and ".join(file.name for file in self._files_of(run_id))
        return PlayheadError(
            f"Run {run_id} is in {names} of {self.path}, which are signed separately. "
            "Copy one to a folder of its own and read it there."
        )

    def unknown_run_error(self, ref: str) -> PlayheadError:
        return PlayheadError(
            f"There is no run {ref!r} in the log {self.path}. `playhead runs` lists its runs."
        )


@contextmanager
def checked_runs(wanted: Sequence[tuple[Log, str]]) -> Iterator[list[CheckedRun]]:
    """Check runs as `Log.read` does, and yield them with what is needed to build their proofs.

    `wanted` holds (log, run id) pairs. Runs of one database are read under one checkpoint.
    """
    files = []
    for log, run_id in wanted:
        file, *others = log._files_of(run_id)
        if others:
            raise log._split_run_error(run_id)
        files.append(file)
    with ExitStack() as stack:
        databases, runs = {}, []
        for file, (log, run_id) in zip(files, wanted, strict=True):
            if file not in databases:
                databases[file] = stack.enter_context(store.reading(file))
            runs.append(_prove(log, file, databases[file], run_id))
        yield runs


def _prove(log: Log, file: Path, database: sqlite3.Connection, run_id: str) -> CheckedRun:
    if (run := store.find_run(database, bytes.fromhex(run_id))) is None:
        raise log.unknown_run_error(run_id)
    if erasure := SiblingErasures(file, database).of(run):
        raise ErasedRunError(run.id.hex(), erasure.time_ns)
    return prove_run(database, run)


def is_log(folder: str | os.PathLike[str]) -> bool:
    try:
        return bool(store.databases(Path(folder).expanduser()))
    except OSError:
        return False
