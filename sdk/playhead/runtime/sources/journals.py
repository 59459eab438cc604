"""Makes the runs in a log's journals readable: seals them if possible, else reads them unsigned."""

import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import playhead_semconv as semconv
from playhead.boundary.real_time import monotonic, sleep
from playhead.boundary.scope import NULL_SCOPE, ProcessState, active_scope
from playhead.envelope.recording import Recording
from playhead.recorder.sinks.journal_records import RecordReader
from playhead.replayer.reader import read_run
from playhead.runtime.record_session import checkpoint_folder_for, current_settings
from playhead_exporter import otlp
from playhead_exporter.log import Log, RunSummary
from playhead_exporter.log.format import index
from playhead_exporter.log.format.terms import Term
from playhead_exporter.log.journal.files import journal_files
from playhead_exporter.log.journal.reader import UnsealedRun, group_by_run, read_journals
from playhead_exporter.system import IS_POSIX

_SEAL_SECONDS = 2.0
_POLL_SECONDS = 0.05

_timed_out_journals: set[bytes] = set()


def seal_ended_runs(folder: Path) -> bool:
    """Move finished runs from a log's journals into the log, so that they can be read as signed.

    It waits briefly for running processes to seal theirs, and seals those of dead processes itself.
    Returns False if the log is busy, or cannot be written.
    """
    if not (IS_POSIX and journal_files(folder)):
        return True
    from playhead_exporter.log.journal.recovery import recover

    folder, deadline = Path(os.path.realpath(folder)), monotonic() + _SEAL_SECONDS
    journals = [x for x in read_journals(folder) if x.header.nonce not in _timed_out_journals]
    awaited = set()
    for each in (journal for journal in journals if journal.is_locked):
        runs = group_by_run(each.records, RecordReader().span_in)
        if any(run.has_ended for run in runs.values()):
            awaited.add(each.header.nonce)
    while awaited and monotonic() < deadline:
        sleep(_POLL_SECONDS)
        awaited &= {x.header.nonce for x in read_journals(folder, headers_only=True) if x.is_locked}
    _timed_out_journals.update(awaited)
    is_replay = (active_scope() or NULL_SCOPE).offline or (ProcessState.scope or NULL_SCOPE).offline
    key, timeout = current_settings().signing_key, _SEAL_SECONDS if journals else _POLL_SECONDS
    span_in = RecordReader().span_in
    if is_replay or recover(folder, span_in, key, checkpoint_folder_for(folder), timeout):
        return True
    _timed_out_journals.update(each.header.nonce for each in journals)
    return False


class Journals:
    """A `RunSource` with a snapshot of the runs in a log's journals. They are unsigned."""

    def __init__(self, log: Log) -> None:
        journals = read_journals(log.path) if IS_POSIX else []
        records = (record for each in journals for record in each.records)
        found = group_by_run(records, RecordReader().span_in)
        # The log is read second, so a run that is sealed meanwhile is in one of the two.
        self.runs = {id: run for id, run in found.items() if _adds_to(log, id, run)}

    def newest(self, statuses: Sequence[str], started: range) -> Iterator[RunSummary]:
        return iter(sorted(map(self.summary, self.runs), key=lambda run: -run.started_ns))

    def holds(self, run_id: str) -> bool:
        return run_id in self.runs

    def ids(self, prefix: str) -> list[str]:
        return [run_id for run_id in self.runs if run_id.startswith(prefix)]

    def last(self) -> RunSummary | None:
        runs = self.newest((), range(0))
        return next((run for run in runs if not (run.is_startup or self._link(run.id))), None)

    def read(self, run_id: str) -> Recording:
        recording = read_run(run_id, self.spans(run_id), gaps=self.runs[run_id].gaps)
        return replace(recording, origin="unsealed")

    def spans(self, run_id: str) -> Sequence[otlp.SpanData]:
        return [otlp.decode_span(span.body) for span in self.runs[run_id].spans.values()]

    def links(self, started: range) -> Iterable[tuple[str, str]]:
        return [(run_id, link) for run_id in self.runs if (link := self._link(run_id))]

    def with_terms(self, terms: Collection[Term]) -> Iterator[tuple[Term, RunSummary]]:
        """Like `Log.with_terms`, for the terms that name other runs."""
        for run_id, run in self.runs.items():
            found = {term for span in run.spans.values() for term in index.root_terms(span.facts)}
            yield from ((term, self.summary(run_id)) for term in found.intersection(terms))

    def _link(self, run_id: str) -> str | None:
        stated = (x.facts.texts.get(semconv.RUN_LINK) for x in self.runs[run_id].spans.values())
        return next(filter(None, stated), None)

    def summary(self, run_id: str) -> RunSummary:
        run, row = self.runs[run_id], index.RunRow()
        for span in run.spans.values():
            row = index.with_span(row, span.facts, is_new_node=True)
        row = row._replace(has_gap=row.has_gap or bool(run.gaps))
        return replace(index.summarise(bytes.fromhex(run_id), row), sealed=False)


def _adds_to(log: Log, run_id: str, run: UnsealedRun) -> bool:
    """Return whether a journal has spans of a run that the log lacks, or holds as incomplete."""
    return bool(run.spans) and (not log.ids(run_id) or log.summary(run_id).status == "incomplete")
