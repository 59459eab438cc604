"""Applies the rules to text and data, reading through JSON and streams nested in either."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from playhead_exporter.redact.content import json_text
from playhead_exporter.redact.content.fields import FieldRedactor
from playhead_exporter.redact.content.json_data import DataWalker
from playhead_exporter.redact.content.json_text import DOCUMENT_STARTS, Document
from playhead_exporter.redact.content.streams import across_events
from playhead_exporter.redact.edits import (
    Detector,
    Edit,
    apply_edits,
    edit_between,
    merge_edits,
    shift_edits,
)
from playhead_exporter.redact.patterns import CachedProperty
from playhead_exporter.redact.secrets.cache import CleanStrings
from playhead_exporter.redact.secrets.detector import SecretDetector
from playhead_exporter.redact.secrets.signed import payload_edits

# Text inside this many layers of JSON strings is read as plain text, which bounds the work.
_DEEPEST = 6


@dataclass(frozen=True)
class Scanner:
    """One redaction pass over a value. `depth` counts the JSON strings that enclose the value."""

    rules: Sequence[Detector]
    """The detectors to run, of which the first is `credentials`."""
    credentials: SecretDetector
    clean: CleanStrings
    fields: FieldRedactor | None = None
    depth: int = 0
    ordinary: "Scanner | None" = None
    """If this one writes shaped markers, the scanner for encoded content, where they cannot go."""

    def text(self, text: str) -> str:
        clean = self.clean.strings
        if text in clean:
            return text
        is_clean = (
            len(self.rules) == 1
            and self.credentials.is_clearly_clean(text)
            and not text.startswith(DOCUMENT_STARTS)
        )
        result = text if is_clean else apply_edits(text, self.find(text))
        if result is text and self.depth < _DEEPEST:
            self.clean.add(clean, text)
        return result

    def body(self, text: str) -> str:
        # Most bodies are one clean object, which takes no search for documents or for edits.
        with suppress(RecursionError):
            members = json_text.plain_object(text) if len(self.rules) == 1 else None
            if members is not None and self._inner.data(members) is members:
                return text
        return apply_edits(text, self.find(text, array_is_stream=True))

    def under(self, name: str, value: str) -> str:
        """Redact `value` if its header, parameter or option `name` suggests personal data."""
        return self.fields.under(name, value) if self.fields else value

    def data(self, value: Any) -> Any:
        value = self.fields.walk(value) if self.fields else value
        return DataWalker(self.text, self.overwrite, self.credentials, self.clean).walk(value)

    def overwrite(self, data: bytes) -> bytes:
        """Redact bytes without changing their length, since their format may rely on offsets."""
        if self.ordinary is not None:
            return self.ordinary.overwrite(data)
        text = data.decode("latin-1")
        edits = []
        for start, end, replacement in self.find_plain(text):
            fitting = replacement if len(replacement) <= end - start else ""
            edits.append(Edit(start, end, fitting.ljust(end - start, "*")))
        result = apply_edits(text, edits)
        return data if result is text else result.encode("latin-1")

    def events(self, events: list[Any]) -> list[Any]:
        # Joining comes first: a piece redacted alone would leave the rest unrecognisable.
        joined = across_events(events, self.find)
        if self.fields:
            joined = self.fields.walk(joined)
        walker = DataWalker(self.text, self.overwrite, self.credentials, self.clean)
        result = [walker.walk(event) for event in joined]
        is_same = all(new is old for new, old in zip(result, events, strict=True))
        return events if is_same else result

    def find(self, text: str, *, array_is_stream: bool = False) -> list[Edit]:
        """Return sorted, disjoint edits that redact the text and leave it valid in its format."""
        if self.depth < _DEEPEST and (documents := json_text.find_documents(text)):
            try:
                return self._find_in_documents(text, documents, array_is_stream)
            except RecursionError:
                pass  # too deep to walk, but it can still be read as plain text
        return self.find_plain(text)

    def in_text(self) -> "Scanner":
        """Return a scanner for data that will be written back into its JSON text."""
        return replace(self, fields=replace(self.fields, in_text=True)) if self.fields else self

    def find_plain(self, text: str) -> list[Edit]:
        edits: list[Edit] = []
        for rule in self.rules:
            edits += rule.find(text)
        if self.depth < _DEEPEST:
            edits += payload_edits(text, self._in_payload)
        return merge_edits(edits) if edits else edits

    def _in_payload(self, text: str) -> str:
        return replace(self.ordinary or self, depth=self.depth + 1).text(text)

    @CachedProperty
    def _inner(self) -> "Scanner":
        return replace(self.in_text(), depth=self.depth + 1)

    def _find_in_documents(
        self, text: str, documents: list[Document], array_is_stream: bool
    ) -> list[Edit]:
        inner = self._inner
        values = [document.value for document in documents]
        if array_is_stream and len(values) == 1 and _is_array_of_objects(values[0]):
            values = [inner.events(values[0])]
        else:
            values = inner.events(values)
        edits: list[Edit] = []
        position = 0
        for (start, end, old, is_json), new in zip(documents, values, strict=True):
            edits += self._find_between(text, position, start)
            if new is not old and is_json:
                edits += json_text.json_edits(text, start, old, new)
            elif new is not old:
                edits.append(edit_between(old, new, start))
            position = end
        return edits + self._find_between(text, position, len(text))

    def _find_between(self, text: str, start: int, end: int) -> list[Edit]:
        between, clean = text[start:end], self.clean.strings
        if not between or between in clean:
            return []
        edits = self.find_plain(between)
        # Only event framing is cached: other text may later come alone, and be read as JSON.
        if not edits and between.endswith("data: "):
            self.clean.add(clean, between)
        return shift_edits(edits, start)


def _is_array_of_objects(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, dict) for item in value)
