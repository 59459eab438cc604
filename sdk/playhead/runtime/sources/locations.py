"""Opens logs, bundles and span files behind one interface, `RunSource`, and decides on trust."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Protocol

import playhead_semconv as semconv
from playhead.envelope.recording import Recording
from playhead.replayer.reader import read_run
from playhead.runtime.record_session import current_settings
from playhead.runtime.settings import current_folder
from playhead.runtime.sources.journals import Journals, seal_ended_runs
from playhead.runtime.sources.refs import Logs
from playhead.runtime.sources.span_files import SpanFiles, summary_of
from playhead_exporter import log as signed_log
from playhead_exporter import otlp
from playhead_exporter.log import RunSummary


class RunSource(Protocol):
    """Somewhere that runs can be read from: a log, its journals, a bundle or span files."""

    def newest(self, statuses: Sequence[str], started: range) -> Iterator[RunSummary]:
        """Yield runs lazily, newest first. The arguments are hints: other runs may be included."""

    def holds(self, run_id: str) -> bool:
        """Return whether any of the run's spans are here. An erased run has none."""

    def ids(self, prefix: str) -> list[str]:
        """Return the run ids that start with `prefix`, or just a few if there are many."""

    def last(self) -> RunSummary | None:
        """Return the newest run that was not started by another run."""

    def read(self, run_id: str) -> Recording: ...

    def spans(self, run_id: str) -> Sequence[otlp.SpanData]: ...

    def links(self, started: range) -> Iterable[tuple[str, str]]:
        """Return (run id, parent id) of linked runs begun in `started`. Files ignore the range."""


def log_path(log: str | os.PathLike[str] | None) -> Path:
    return Path(log) if log is not None else current_settings().log


def log_paths(logs: Logs) -> list[Path]:
    """Return the distinct paths that `logs` names, with a folder of logs expanded to each log."""
    given = [logs] if logs is None or isinstance(logs, str | os.PathLike) else logs
    found = [each for log in given or [None] for each in _logs_in(log_path(log))]
    return list({os.path.realpath(path): path for path in found}.values())


def sealed_log_paths(logs: Logs) -> list[Path]:
    """Return `log_paths(logs)`, after sealing the ended runs in their journals where possible."""
    for path in (paths := log_paths(logs)):
        seal_ended_runs(path)
    return paths


def _logs_in(folder: Path) -> list[Path]:
    if signed_log.is_log(folder) or not (folder.is_dir() and os.access(folder, os.R_OK)):
        return [folder]
    return sorted(filter(signed_log.is_log, folder.iterdir())) or [folder]


def open_sources(logs: Logs) -> list[RunSource]:
    """Open the sources. All span files form one, since a run may continue in the next file."""
    found: list[RunSource] = []
    span_files = []
    for path in log_paths(logs):
        if signed_log.is_bundle(path):
            found.append(BundleSource(path))
        elif _holds_spans(path):
            span_files.append(path)
        else:
            seal_ended_runs(path)
            found.append(LogSource(opened := signed_log.Log.open(path)))
            if (journals := Journals(opened)).runs:
                found.append(journals)
    return [*found, SpanFiles(span_files)] if span_files else found


def sources_holding(run_id: str, sources: Sequence[RunSource]) -> Sequence[RunSource]:
    """Return the sources that have part of a run, which must be in at least one of them."""
    return sources if len(sources) == 1 else [source for source in sources if source.holds(run_id)]


def read_merged(run_id: str, holders: Sequence[RunSource]) -> tuple[Recording, RunSource | None]:
    """Return a run and the source that has all of it, or None if it was merged from several."""
    copies = [(source.read(run_id), source) for source in holders]
    if len(copies) == 1:
        return copies[0]
    if whole := next((copy for copy in copies if copy[0].digest), None):
        return whole
    # No single key signed all of it, so it counts as unsigned.
    spans = [span for source in holders for span in source.spans(run_id)]
    recording = read_run(run_id, spans, gaps=[gap for copy, _ in copies for gap in copy.gaps])
    is_unsealed = any(isinstance(source, Journals) for source in holders)
    return replace(recording, origin="unsealed" if is_unsealed else None), None


def _holds_spans(path: Path) -> bool:
    if path.is_dir():
        return not signed_log.is_log(path) and otlp.is_span_folder(path)
    return path.exists()


def span_file_paths(logs: Logs) -> list[Path]:
    """Return those paths of `logs` that are span files or folders of them."""
    return [
        path
        for path in log_paths(logs)
        if not (signed_log.is_bundle(path) or signed_log.is_log(path))
        and (otlp.is_span_file(path) or otlp.is_span_folder(path))
    ]


def is_trusted(signer: str) -> bool:
    own = current_settings().signing_key
    return signed_log.is_trusted(signer, current_folder(), own)


def required_keys(recording: Recording) -> tuple[str, ...]:
    """Return the verifier keys that must all be trusted for the recording to be trusted.

    The result is empty if it can never be trusted. A derived recording (an edited copy) needs its
    own signer's key and the keys that the original needed.
    """
    if recording.signer is None:
        return ()
    if recording.origin in ("recorded", "recovered"):
        return (recording.signer,)
    inherited = recording.root.attributes.get(semconv.RUN_SOURCE_TRUST)
    if recording.origin == "derived" and inherited:
        return tuple(dict.fromkeys([recording.signer, *inherited]))
    return ()


def from_signed(run: signed_log.SignedRun) -> Recording:
    """Decode a verified run. It is trusted if Playhead recorded it and its signers are trusted."""
    trusted = run.origin in ("recorded", "recovered") and is_trusted(run.signer)
    spans = map(otlp.decode_span, run.bodies)
    recording = read_run(run.id, spans, gaps=run.gaps, signer=run.signer, trusted=trusted)
    linked = in_starting_order(map(from_signed, run.linked))
    recording = replace(recording, linked=linked, origin=run.origin)
    keys = required_keys(recording) if run.origin == "derived" else ()
    if keys and all(map(is_trusted, keys)):
        return replace(recording, nodes=tuple(replace(x, trusted=True) for x in recording.nodes))
    return recording


def in_starting_order(runs: Iterable[Recording]) -> tuple[Recording, ...]:
    return tuple(sorted(runs, key=lambda run: (run.root.start_ns, run.id)))


@dataclass(frozen=True)
class LogSource:
    log: signed_log.Log

    def newest(self, statuses: Sequence[str], started: range) -> Iterator[RunSummary]:
        return self.log.newest(statuses, started)

    def holds(self, run_id: str) -> bool:
        return bool(self.log.ids(run_id)) and self.log.summary(run_id).status != "erased"

    def ids(self, prefix: str) -> list[str]:
        return self.log.ids(prefix)

    def last(self) -> RunSummary | None:
        return self.log.last()

    def summary(self, run_id: str) -> RunSummary:
        return self.log.summary(run_id)

    def read(self, run_id: str) -> Recording:
        return from_signed(self.log.read(run_id))

    def spans(self, run_id: str) -> Sequence[otlp.SpanData]:
        return list(map(otlp.decode_span, self.log.read(run_id).bodies))

    def links(self, started: range) -> Iterable[tuple[str, str]]:
        return self.log.links(started)


@dataclass(frozen=True)
class BundleSource:
    path: Path

    @cached_property
    def _runs(self) -> list[signed_log.SignedRun]:
        own = current_settings().signing_key
        return signed_log.read_bundle_runs(self.path, signing_key=own)

    @cached_property
    def _signed(self) -> dict[str, signed_log.SignedRun]:
        return {run.id: run for main in self._runs for run in (main, *main.linked)}

    @cached_property
    def _recordings(self) -> dict[str, Recording]:
        decoded = map(from_signed, self._runs)
        return {run.id: run for main in decoded for run in (main, *main.linked)}

    def main_ids(self) -> list[str]:
        """Return the ids of the exported runs. The bundle's other runs are linked to them."""
        return [run.id for run in self._runs]

    def newest(self, statuses: Sequence[str], started: range) -> Iterator[RunSummary]:
        return map(summary_of, reversed(in_starting_order(self._recordings.values())))

    def holds(self, run_id: str) -> bool:
        return run_id in self._signed

    def ids(self, prefix: str) -> list[str]:
        return [run_id for run_id in self._signed if run_id.startswith(prefix)]

    def last(self) -> RunSummary | None:
        runs = in_starting_order(map(self.read, self.main_ids()))
        turns = (run for run in runs if semconv.RUN_SENDER not in run.root.attributes)
        return summary_of([*runs, *turns][-1])

    def read(self, run_id: str) -> Recording:
        return self._recordings[run_id]

    def spans(self, run_id: str) -> Sequence[otlp.SpanData]:
        return list(map(otlp.decode_span, self._signed[run_id].bodies))

    def links(self, started: range) -> Iterable[tuple[str, str]]:
        roots = {run.id: run.root.attributes for run in self._recordings.values()}
        return [
            (id, each[semconv.RUN_LINK]) for id, each in roots.items() if semconv.RUN_LINK in each
        ]
