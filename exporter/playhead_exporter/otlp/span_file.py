"""Reads one span file: decompresses it, splits it into batches, and parses each by its format."""

import os
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, BinaryIO

from playhead_exporter.otlp import decompression, json_documents, proto_file, sources
from playhead_exporter.otlp.decompression import DecompressionBudget, TruncatedFileError
from playhead_exporter.otlp.id_filter import IdFilter
from playhead_exporter.otlp.sources import console
from playhead_exporter.otlp.spans import SpanData


class NotASpanFileError(ValueError):
    """The file is not a span file at all, as opposed to a damaged one."""


def starts_as_span_file(path: str | os.PathLike[str]) -> bool:
    """Return whether a file can be read, and starts as a span file does."""
    try:
        with open(path, "rb") as file:
            head, _ = decompression.unpack(file, DecompressionBudget.of(file))
    except (OSError, ValueError):
        return False
    text = json_documents.text_of(head)
    if proto_file.recognises(head) or console.is_console_output(text):
        return True
    return json_documents.starts_as_json(head) and sources.has_marker(text)


@dataclass
class SpanFileReader:
    """Reads one span file, once. If it is damaged, `spans` raises ValueError with where and why."""

    path: str | os.PathLike[str]
    id_filter: IdFilter
    batches_read: int = 0
    _location: str = ""
    _skipped: int = 0
    _first_skipped: str = ""
    _warned: set[str] = field(default_factory=set)

    def spans(self) -> Iterator[SpanData]:
        with open(self.path, "rb") as file:
            budget = DecompressionBudget.of(file)
            head, stream = decompression.unpack(file, budget)
            if not head and budget.truncated:
                raise TruncatedFileError("its compressed data is cut off before the first batch")
            try:
                yield from self._read(head, stream, budget)
            except TruncatedFileError:
                self._report_skipped()
                raise
            self._report_skipped()
            if budget.truncated:
                location = self._location or "its start"
                raise TruncatedFileError(f"the compressed data after {location} is cut off")

    def warn(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            warnings.warn(f"{os.fspath(self.path)}: {message}", stacklevel=2)

    def _read(
        self, head: bytes, stream: BinaryIO, budget: DecompressionBudget
    ) -> Iterator[SpanData]:
        if proto_file.recognises(head):
            for self._location, data in proto_file.messages(stream, budget.batch):
                yield from self._with_location(self._message(data, budget))
            return
        is_console = console.is_console_output(json_documents.text_of(head))
        if not is_console and not json_documents.starts_as_json(head):
            raise NotASpanFileError("not a span file" if head.strip() else "empty")
        skip = self._skip if is_console else None
        documents = json_documents.Documents(head, stream, budget.batch, self.id_filter, skip)
        for self._location, document in documents:
            yield from self._with_location(self._document(document))

    def _with_location(self, spans: Iterator[SpanData]) -> Iterator[SpanData]:
        try:
            yield from spans
        except ValueError as error:
            raise ValueError(f"in the batch at {self._location}, {error}") from error

    def _message(self, data: bytes, budget: DecompressionBudget) -> Iterator[SpanData]:
        if decompression.is_compressed(data):
            data = decompression.unpack_batch(data, budget)
        if not data.startswith(b"{"):
            yield from proto_file.read(data, self.id_filter)
        elif not self.id_filter.rules_out_line(data):
            yield from self._document(json_documents.parse(data))
        self.batches_read += 1

    def _document(self, document: Any) -> Iterator[SpanData]:
        for part in document if isinstance(document, list) else [document]:
            if source := sources.source_of(part):
                yield from source.spans(part, self.warn)
                self.batches_read += 1
            else:
                self._skip(self._location)

    def _skip(self, location: str) -> None:
        self._skipped += 1
        self._first_skipped = self._first_skipped or location

    def _report_skipped(self) -> None:
        if self._skipped and not self.batches_read:
            raise NotASpanFileError("JSON, but not a span file")
        if self._skipped:
            others = f", like {self._skipped - 1} more after it" if self._skipped > 1 else ""
            self.warn(f"{self._first_skipped} is no batch of spans and was skipped{others}.")
