"""Finds the documents in a text: one JSON value, server-sent events, or a sequence of values."""

from typing import Any, NamedTuple

from playhead_exporter.redact.jsontext import parse_at
from playhead_exporter.redact.patterns import Pattern


class Document(NamedTuple):
    start: int
    end: int
    value: Any
    is_json: bool = True  # otherwise `value` is the text itself


_LEADING_SPACE = Pattern(r"[\s\ufeff]*")
_BETWEEN_VALUES = Pattern(r"[\s,\x1e]*")
_EVENT_STREAM = Pattern(r"(?:data|event|id|retry)?:")
_DATA_LINE = Pattern(r"data:(?<![^\r\n\ufeff]data:) ?([^\r\n]*)")
BEGINNINGS = (*'{[" \t\r\n\ufeff:', "data:", "event:", "id:", "retry:")
"""Text that begins in any other way is free text."""


def find_documents(text: str) -> list[Document]:
    """The documents in order; none if this is free text."""
    if not text.startswith(BEGINNINGS):
        return []
    start = _skip(_LEADING_SPACE, text, 0)
    if _EVENT_STREAM.re.match(text, start):
        return _events(text)
    values = _values(text, start)
    if not values and text.startswith("[", start):  # a streamed array that was cut short
        values = _values(text, _skip(_BETWEEN_VALUES, text, start + 1))
    # Text that merely opens with a quotation or a footnote is not JSON.
    if values and not isinstance(values[0].value, dict) and text[values[0].end :].strip():
        return []
    return values


def _values(text: str, position: int) -> list[Document]:
    documents = []
    while parsed := parse_at(text, position):
        value, end = parsed
        documents.append(Document(position, end, value))
        position = _skip(_BETWEEN_VALUES, text, end)
        if not text.startswith("{", position):
            break
    return documents


def _events(text: str) -> list[Document]:
    documents = []
    for line in _DATA_LINE.re.finditer(text):
        data, start = line[1], line.start(1)
        parsed = parse_at(data, 0)
        if parsed and not data[parsed[1] :].strip():
            documents.append(Document(start, start + parsed[1], parsed[0]))
        elif data != "[DONE]":
            documents.append(Document(start, line.end(), data, is_json=False))
    return documents


def _skip(pattern: Pattern, text: str, position: int) -> int:
    match = pattern.re.match(text, position)
    return match.end() if match else position
