"""One span file: its compression, then its framing, then the source of each batch."""

import os
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, BinaryIO

from playhead_exporter.otlp import json_documents, proto_file, sources
from playhead_exporter.otlp.decompression import (
    DecompressionBudget,
    TruncatedFileError,
    is_compressed,
    unpack,
    unpack_batch,
)
from playhead_exporter.otlp.hints import Hint
from playhead_exporter.otlp.sources import console
from playhead_exporter.otlp.spans import SpanData


class NotASpanFileError(ValueError):
    """The file is something else, rather than damaged."""


def recognises(path: str | os.PathLike[str]) -> bool:
    """Whether a file starts as a span file does."""
    with open(path, "rb") as file:
        try:
            head, _ = unpack(file, DecompressionBudget.of(file))
        except ValueError:
            return False
    text = json_documents.text_of(head)
    if proto_file.recognises(head) or console.is_printed(text):
        return True
    return json_documents.starts_as_json(head) and sources.is_marked(text)


@dataclass
class Reading:
    """`spans` raises ValueError with the place and the cause."""

    path: str | os.PathLike[str]
    hint: Hint
    whole: int = 0
    _place: str = ""
    _strays: int = 0
    _first_stray: str = ""
    _remarks: set[str] = field(default_factory=set)

    def spans(self) -> Iterator[SpanData]:
        with open(self.path, "rb") as file:
            allowance = DecompressionBudget.of(file)
            head, stream = unpack(file, allowance)
            if not head and allowance.cut:
                raise TruncatedFileError("its compressed data is cut off before the first batch")
            try:
                yield from self._read(head, stream, allowance)
            except TruncatedFileError:
                self._report_strays()
                raise
            self._report_strays()
            if allowance.cut:
                raise TruncatedFileError(
                    f"the compressed data after {self._place or 'its start'} is cut off"
                )

    def warn(self, remark: str) -> None:
        if remark not in self._remarks:
            self._remarks.add(remark)
            warnings.warn(f"{os.fspath(self.path)}: {remark}", stacklevel=2)

    def _read(
        self, head: bytes, stream: BinaryIO, allowance: DecompressionBudget
    ) -> Iterator[SpanData]:
        if proto_file.recognises(head):
            for self._place, data in proto_file.messages(stream, allowance.batch):
                yield from self._located(self._message(data, allowance))
            return
        printed = console.is_printed(json_documents.text_of(head))
        if not printed and not json_documents.starts_as_json(head):
            raise NotASpanFileError("not a span file" if head.strip() else "empty")
        stray = self._stray if printed else None
        documents = json_documents.Documents(head, stream, allowance.batch, self.hint, stray)
        for self._place, document in documents:
            yield from self._located(self._document(document))

    def _located(self, spans: Iterator[SpanData]) -> Iterator[SpanData]:
        try:
            yield from spans
        except ValueError as error:
            raise ValueError(f"in the batch at {self._place}, {error}") from error

    def _message(self, data: bytes, allowance: DecompressionBudget) -> Iterator[SpanData]:
        if is_compressed(data):
            data = unpack_batch(data, allowance)
        if not data.startswith(b"{"):
            yield from proto_file.read(data, self.hint)
        elif not self.hint.rules_out_line(data):
            yield from self._document(json_documents.parse(data))
        self.whole += 1

    def _document(self, document: Any) -> Iterator[SpanData]:
        for part in document if isinstance(document, list) else [document]:
            if source := sources.source_of(part):
                yield from source.spans(part, self.warn)
                self.whole += 1
            else:
                self._stray(self._place)

    def _stray(self, place: str) -> None:
        self._strays += 1
        self._first_stray = self._first_stray or place

    def _report_strays(self) -> None:
        if self._strays and not self.whole:
            raise NotASpanFileError("JSON, but not a span file")
        if self._strays:
            others = f", like {self._strays - 1} more after it" if self._strays > 1 else ""
            self.warn(f"{self._first_stray} is no batch of spans and was skipped{others}.")
