"""Finds the recording that a run id, `last` or a path refers to, for `playhead.load()`."""

import os
import re
from pathlib import Path

from playhead.envelope.recording import Recording
from playhead.runtime import record_session
from playhead.runtime.sources import locations
from playhead.runtime.sources.filters import RunFilter
from playhead.runtime.sources.linked_runs import with_linked
from playhead.runtime.sources.locations import BundleSource, LogSource, RunSource
from playhead.runtime.sources.refs import Logs, Ref
from playhead.runtime.sources.search import search
from playhead.runtime.sources.span_files import SpanFiles
from playhead_exporter import log as signed_log
from playhead_exporter.errors import PlayheadError
from playhead_exporter.log import RunSummary

_FLUSH_SECONDS = 10.0
_RUN_ID = re.compile(r"[0-9a-fA-F]{1,32}")


class RecordingNotFoundError(PlayheadError, LookupError):
    """No recording, or more than one, matches the reference."""


def load(ref: Ref, *, log: Logs = None) -> Recording:
    return ref if isinstance(ref, Recording) else locate(ref, log)[0]


def locate(ref: str | os.PathLike[str], log: Logs) -> tuple[Recording, RunSource | None]:
    """Return a recording with its linked runs, and its source (None if merged from several)."""
    if not isinstance(ref, str | os.PathLike):
        raise RecordingNotFoundError(
            f'{ref!r} names no recording. Give a run id, "last", or the path of a bundle or a '
            "span file. A run has an id only after playhead.init()."
        )
    if not is_run_ref(ref):
        return only_run(Path(ref), _open_file(Path(ref)))
    record_session.flush_log(_FLUSH_SECONDS)
    sources = locations.open_sources(log)
    recording, source = locations.read_merged(*_find(str(ref).lower(), sources, log))
    # A bundle is self-contained: nothing from elsewhere is added to what its signer listed.
    return with_linked(recording, [source] if isinstance(source, BundleSource) else sources), source


def list_runs(log: Logs, limit: int | None, wanted: RunFilter | None = None) -> list[RunSummary]:
    """Return the newest runs of logs, bundles and span files, each listed once."""
    return [run.summary for run in search(log, wanted or RunFilter(), limit)]


def resolve(ref: str, log: Logs) -> str:
    """Return the full run id for an id, an id prefix or `last`."""
    return _find(ref.lower(), locations.open_sources(log), log)[0]


def is_run_ref(ref: str | os.PathLike[str]) -> bool:
    """Return whether a reference is a run id or `last`, rather than a path."""
    if not isinstance(ref, str):
        return False
    return ref == "last" or (bool(_RUN_ID.fullmatch(ref)) and not os.path.isfile(ref))


def _find(ref: str, sources: list[RunSource], log: Logs) -> tuple[str, list[RunSource]]:
    if len(sources) == 1 and isinstance(sources[0], LogSource):
        return sources[0].log.resolve(ref), sources
    named = " and ".join(map(str, locations.log_paths(log)))
    if ref == "last":
        if not (newest := [run for source in sources if (run := source.last())]):
            raise RecordingNotFoundError(f"There are no runs in {named}.")
        ref = max(newest, key=lambda run: run.started_ns).id
        if len(sources) == 1:
            return ref, sources
    ids = [source.ids(ref) for source in sources]
    if len(distinct := sorted(set().union(*ids))) > 1:
        raise RecordingNotFoundError(
            f"{ref!r} is ambiguous: it starts the ids of several runs in {named}, among them "
            f"{' and '.join(distinct[:3])}. Give more of the id."
        )
    if not distinct:
        raise RecordingNotFoundError(
            f"There is no run {ref!r} in {named}. `playhead runs`, with the same --log, lists them."
        )
    return distinct[0], [source for source, found in zip(sources, ids, strict=True) if found]


def _open_file(path: Path) -> RunSource:
    if not path.exists():
        raise RecordingNotFoundError(
            f'{path} does not exist, and is neither a run id nor "last". To make that recording, '
            f"run `playhead record -- python app.py`, then `playhead export last -o {path}`. "
            "`playhead runs` lists the runs in the log."
        )
    if any(map(signed_log.is_log, locations.log_paths(path))):
        raise RecordingNotFoundError(
            f'{path} is a folder. To read a log, name a run: load("last", log="{path}"), or '
            f"`last --log {path}`."
        )
    (source,) = locations.open_sources(path)
    return source


def only_run(path: Path, source: RunSource) -> tuple[Recording, RunSource]:
    """Return the run of the file at `path`, with its linked runs. Raise unless it has just one."""
    ids = source.main_ids() if isinstance(source, SpanFiles | BundleSource) else source.ids("")
    if not ids:
        raise RecordingNotFoundError(
            f"{path} holds no spans. Name a span file or a bundle that has a run."
        )
    if len(ids) > 1:
        raise RecordingNotFoundError(
            f"{path} holds {len(ids)} runs. List them with `playhead runs --log {path}`, and name "
            f'one: `RUN --log {path}`, or load(RUN, log="{path}").'
        )
    return with_linked(source.read(ids[0]), [source]), source
