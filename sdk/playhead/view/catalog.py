"""The runs that a page may show, each under a key: its id in the logs, or `file1` for a file."""

from __future__ import annotations

import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from playhead.envelope.recording import Recording
from playhead.runtime.sources import load
from playhead.runtime.sources.filters import Filter
from playhead.runtime.sources.locations import log_paths, unsigned
from playhead.runtime.sources.span_files import summary_of
from playhead.view import signature_status
from playhead.view.outline import listed, outline
from playhead_exporter.errors import PlayheadError
from playhead_exporter.log import ErasedRunError, RunSummary, TamperedError, is_bundle, is_log
from playhead_exporter.log.types import is_run_id

_MAX_HELD = 4


@dataclass(frozen=True)
class Opened:
    """A run that is erased or tampered with has no recording."""

    key: str
    summary: RunSummary
    recording: Recording | None = None
    standing: signature_status.SignatureStatus | None = None
    problem: str = ""

    def as_json(self) -> dict[str, Any]:
        return {
            **listed(self.key, self.summary),
            **(outline(self.recording) if self.recording else {"nodes": []}),
            "standing": self.standing and asdict(self.standing),
            "problem": self.problem,
            "checked": time.time_ns() // 10**6,
        }


@dataclass
class RunCatalog:
    logs: Sequence[Path]
    files: Mapping[str, str]
    keys: Sequence[str]
    """Verifier keys. If there are any, only these count."""
    _held: dict[str, Opened] = field(default_factory=dict)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def runs(self, limit: int) -> dict[str, Any]:
        found = load.list_runs(self.logs, limit + 1) if self.logs else []
        named = [listed(key, self.held(key).summary) for key in self.files]
        return {
            "runs": named + [listed(run.id, run) for run in found[:limit]],
            "more": len(found) > limit,
            "where": [*self.files.values(), *map(str, self.logs)],
            "inLogs": bool(self.logs),
        }

    def search(self, text: str, limit: int) -> dict[str, Any]:
        """The newest runs of the logs that have this text in their content."""
        found = load.list_runs(self.logs, limit + 1, Filter.parse(texts=[text]))
        return {"runs": [listed(run.id, run) for run in found[:limit]], "more": len(found) > limit}

    def verify(self) -> list[dict[str, Any]]:
        """Each log and bundle as a whole."""
        loose = unsigned(self.logs) if self.logs else []
        return [
            {
                "where": str(path),
                **asdict(
                    signature_status.UNSIGNED
                    if path in loose
                    else signature_status.of_whole([str(path)], self.keys)
                ),
            }
            for path in self.logs
        ]

    def held(self, key: str) -> Opened:
        """The run as it was last opened, so that stepping through it reads nothing."""
        return self._held.get(key) or self.open(key)

    def open(self, key: str) -> Opened:
        """The run as it is now: it may have grown, or have been erased or changed."""
        opened = self._read(key)
        with self._lock:
            self._held.pop(key, None)
            self._held[key] = opened
            if len(self._held) > _MAX_HELD:
                del self._held[next(iter(self._held))]
        return opened

    def _read(self, key: str) -> Opened:
        if key not in self.files and not (self.logs and is_run_id(key)):
            raise load.RecordingNotFoundError(
                f"There is no run {key!r} here. Pick one from the list."
            )
        try:
            recording, place = load.locate(self.files.get(key, key), self.logs)
            found = signature_status.of_run(recording, place, self.keys)
        except ErasedRunError as erased:
            return Opened(key, _blank(key, "erased"), problem=str(erased))
        except TamperedError as error:
            summary = _blank("" if key in self.files else key, "tampered")
            return Opened(key, summary, standing=signature_status.TAMPERED, problem=str(error))
        return Opened(key, summary_of(recording), recording, found)


def _blank(run_id: str, status: str) -> RunSummary:
    return RunSummary(run_id, "", status, None, 0, None, 0, {})


def shelve(
    refs: Sequence[str], logs: Sequence[Path], keys: Sequence[str]
) -> tuple[RunCatalog, list[Opened]]:
    """A shelf, and the runs that `refs` name on it. What cannot be found raises here."""
    paths = log_paths(logs)
    files = {f"file{n}": ref for n, ref in enumerate(refs, 1) if not load.names_a_run(ref)}
    if refs and len(files) == len(refs) and not logs:
        paths = list(filter(is_log, paths))  # Files need no log beside them.
    shelf = RunCatalog(paths, files, keys)
    if not refs:
        load.list_runs(paths, 1)
    named = [
        f"file{n}" if f"file{n}" in files else load.resolve(ref, paths)
        for n, ref in enumerate(refs, 1)
    ]
    return shelf, [shelf.open(key) for key in named]


def holds_many(ref: str) -> bool:
    """Whether a reference is to a log, or to span files with several runs."""
    if load.names_a_run(ref) or not Path(ref).exists() or is_bundle(Path(ref)):
        return False
    try:
        load.locate(ref, None)
    except load.RecordingNotFoundError:
        return True
    except PlayheadError:
        pass  # Opening it says what is wrong.
    return False
