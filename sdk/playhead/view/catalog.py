"""Finds and loads the runs that a page may show. A run's key is its id, or `file1` for a file."""

import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from playhead.envelope.recording import Recording
from playhead.runtime.sources import load
from playhead.runtime.sources.filters import RunFilter
from playhead.runtime.sources.locations import log_paths, span_file_paths
from playhead.runtime.sources.span_files import summary_of
from playhead.view import signature_status
from playhead.view.outline import list_entry, outline
from playhead_exporter.errors import PlayheadError
from playhead_exporter.log import ErasedRunError, RunSummary, TamperedError, is_bundle, is_log
from playhead_exporter.log.types import is_run_id

_MAX_CACHED = 4


@dataclass(frozen=True)
class OpenedRun:
    """A run loaded for the page. An erased or tampered one has a `problem` and no recording."""

    key: str
    summary: RunSummary
    recording: Recording | None = None
    signature: signature_status.SignatureStatus | None = None
    problem: str = ""

    def as_json(self) -> dict[str, Any]:
        return {
            **list_entry(self.key, self.summary),
            **(outline(self.recording) if self.recording else {"nodes": []}),
            "standing": self.signature and asdict(self.signature),
            "problem": self.problem,
            "checked": time.time_ns() // 10**6,
        }


@dataclass
class RunCatalog:
    """The logs and the files (by key) that a page may read, with a cache of opened runs."""

    logs: Sequence[Path]
    files: Mapping[str, str]
    keys: Sequence[str]
    """The verifier keys to trust. If any are given, no others are trusted."""
    _cache: dict[str, OpenedRun] = field(default_factory=dict)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def runs(self, limit: int) -> dict[str, Any]:
        """Return the page's list of runs: the files, and the newest `limit` runs of the logs."""
        found = self.newest(limit)
        named = [list_entry(key, self.held(key).summary) for key in self.files]
        where = [*self.files.values(), *map(str, self.logs)]
        return found | {"runs": named + found["runs"], "where": where, "inLogs": bool(self.logs)}

    def newest(self, limit: int, text: str | None = None) -> dict[str, Any]:
        """Return the newest `limit` runs of the logs, or of those with `text` in their content."""
        wanted = None if text is None else RunFilter.parse(texts=[text])
        found = load.list_runs(self.logs, limit + 1, wanted) if self.logs else []
        runs = [list_entry(run.id, run) for run in found[:limit]]
        return {"runs": runs, "more": len(found) > limit}

    def verify(self) -> list[dict[str, Any]]:
        """Verify each log and bundle in full, and return its signature status."""
        loose = span_file_paths(self.logs) if self.logs else []
        found = []
        for path in self.logs:
            status = signature_status.UNSIGNED
            if path not in loose:
                status = signature_status.of_whole(path, self.keys)
            found.append({"where": str(path), **asdict(status)})
        return found

    def held(self, key: str) -> OpenedRun:
        """Return a run from the cache, or read it if it is not cached."""
        return self._cache.get(key) or self.open(key)

    def open(self, key: str) -> OpenedRun:
        """Read a run afresh and cache it. It may have grown, or been erased or changed."""
        opened = self._read(key)
        with self._lock:
            self._cache.pop(key, None)
            self._cache[key] = opened
            if len(self._cache) > _MAX_CACHED:
                del self._cache[next(iter(self._cache))]
        return opened

    def _read(self, key: str) -> OpenedRun:
        if key not in self.files and not (self.logs and is_run_id(key)):
            raise load.RecordingNotFoundError(
                f"There is no run {key!r} here. Pick one from the list."
            )
        try:
            recording, source = load.locate(self.files.get(key, key), self.logs)
            found = signature_status.of_run(recording, source, self.keys)
        except ErasedRunError as erased:
            return OpenedRun(key, _blank(key, "erased"), problem=str(erased))
        except TamperedError as error:
            summary = _blank("" if key in self.files else key, "tampered")
            return OpenedRun(key, summary, signature=signature_status.TAMPERED, problem=str(error))
        return OpenedRun(key, summary_of(recording), recording, found)


def _blank(run_id: str, status: str) -> RunSummary:
    return RunSummary(run_id, "", status, None, 0, None, 0, {})


def open_catalog(
    refs: Sequence[str], logs: Sequence[Path], keys: Sequence[str]
) -> tuple[RunCatalog, list[OpenedRun]]:
    """Return a catalog, and the runs that `refs` name in it. Raises if one cannot be found."""
    paths = log_paths(logs)
    files = {f"file{n}": ref for n, ref in enumerate(refs, 1) if not load.is_run_ref(ref)}
    if refs and len(files) == len(refs) and not logs:
        paths = list(filter(is_log, paths))  # Files need no log beside them.
    catalog = RunCatalog(paths, files, keys)
    if not refs:
        load.list_runs(paths, 1)
    named = [
        f"file{n}" if f"file{n}" in files else load.resolve(ref, paths)
        for n, ref in enumerate(refs, 1)
    ]
    return catalog, [catalog.open(key) for key in named]


def has_several_runs(ref: str) -> bool:
    """Return whether a reference names a log, or span files with several runs."""
    if load.is_run_ref(ref) or not Path(ref).exists() or is_bundle(Path(ref)):
        return False
    try:
        load.locate(ref, None)
    except load.RecordingNotFoundError:
        return True
    except PlayheadError:
        pass  # Opening it says what is wrong.
    return False
