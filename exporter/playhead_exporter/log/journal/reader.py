"""Reads and erases the records in a log's journals. They are unsigned, and no MAC is checked."""

import os
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from playhead_exporter.files import sync_file
from playhead_exporter.log.format import index
from playhead_exporter.log.journal import files, layout
from playhead_exporter.log.journal.layout import DamagedJournalError, Header, StoredRecord
from playhead_exporter.log.storage.folder_lock import try_lock, unlock
from playhead_exporter.log.storage.held_file import HeldFile

NodeDecoder = Callable[[bytes, bytes], bytes]
"""Converts a `NODE` record (run id, body) to an encoded span. Raises `ValueError`."""


@dataclass(slots=True)
class UnsealedRun:
    """The part of a run that is in journals, and so may not be signed into the log yet."""

    spans: dict[bytes, index.EncodedSpan] = field(default_factory=dict)
    """The latest state of each span, by its id, in the order of writing."""
    gaps: list[str] = field(default_factory=list)

    @property
    def has_ended(self) -> bool:
        return any(span.facts.ends_run for span in self.spans.values())


@dataclass(frozen=True, slots=True)
class JournalContents:
    header: Header
    is_locked: bool
    """Whether the journal is in use: its writer is alive, or another process is recovering it."""
    records: list[StoredRecord]


def read_journals(folder: Path, *, headers_only: bool = False) -> list[JournalContents]:
    """Return the readable journals, oldest first, each with its records up to any damaged one."""
    found = []
    for path in files.journal_files(folder):
        with suppress(OSError, DamagedJournalError), files.opened(path, os.O_RDONLY) as file:
            header = Header.parse(files.read_header(file))
            is_locked = not try_lock(file, shared=True)
            unlock(file)
            found.append(JournalContents(header, is_locked, [] if headers_only else _records(file)))
    return sorted(found, key=lambda each: each.header.time_ns)


def group_by_run(
    records: Iterable[StoredRecord], decode_node: NodeDecoder
) -> dict[str, UnsealedRun]:
    """Group records by run id, keeping the latest state of each span."""
    runs: dict[str, UnsealedRun] = {}
    for kind, run_id, body, _ in records:
        if body is None or kind == layout.RecordKind.OPEN_RUN:
            continue
        if kind == layout.RecordKind.GAP:
            runs.setdefault(run_id.hex(), UnsealedRun()).gaps.append(body.decode(errors="replace"))
            continue
        with suppress(ValueError):
            body = decode_node(run_id, body) if kind == layout.RecordKind.NODE else body
            facts = index.read_facts(body)
            spans = runs.setdefault(facts.run_id.hex(), UnsealedRun()).spans
            earlier = spans.get(facts.span_id)
            if earlier is None or earlier.facts.is_open:
                spans.pop(facts.span_id, None)
                spans[facts.span_id] = index.EncodedSpan(body, facts)
    return runs


def unsealed_runs(folder: Path) -> set[str]:
    """Return the ids of the runs that have data in any journal."""
    records = (record for each in read_journals(folder) for record in each.records)
    return {record.run_id.hex() for record in records if record.body}


def live_runs(folder: Path) -> set[str]:
    """Return the ids of the runs that a live process is recording, or has yet to seal."""
    locked = (each for each in read_journals(folder) if each.is_locked)
    return {record.run_id.hex() for each in locked for record in each.records}


def erase_from_journals(folder: Path, run_ids: Collection[bytes]) -> None:
    """Zero these runs' records in all journals, even those in use. The caller locks the folder."""
    for path in files.journal_files(folder):
        with suppress(FileNotFoundError), files.opened(path, os.O_RDWR) as file:
            is_dead, end = try_lock(file, shared=True), layout.HEADER_SIZE
            for record in _records(file):
                end = record.place.stop + layout.TRAILER_SIZE
                if record.run_id in run_ids and record.kind != layout.RecordKind.OPEN_RUN:
                    files.write_zeros(file, record.place)
            # What follows a torn or damaged record cannot be parsed, but still holds data.
            rest = files.read_all(file)[end:] if is_dead else b""
            if any(run_id in rest for run_id in run_ids):
                files.write_zeros(file, range(end, end + len(rest)))
            sync_file(file.fileno())  # This also syncs what its writer has wiped.
    for path in files.journal_files(folder, files.REJECTED):
        data = path.read_bytes()
        if any(run_id in data for run_id in run_ids):
            path.unlink()


def _records(file: HeldFile) -> list[StoredRecord]:
    """Return the records before the first damaged one. No MAC is checked."""
    records: list[StoredRecord] = []
    # A live journal changes as it is read, so damage means nothing here.
    with suppress(DamagedJournalError):
        if not files.is_empty(file):
            data = files.read_all(file)
            for record in layout.Codec(Header.parse(data), None).decode(data):
                records.append(record)
    return records
