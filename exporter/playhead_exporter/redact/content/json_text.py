"""Finds JSON in text, and writes changes back without altering its layout.

The layout matters. In a replay the agent serialises a marker where it once serialised the secret,
and the result must equal the redacted text that was recorded.
"""

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec.json

from playhead_exporter.redact.edits import Edit, edit_between
from playhead_exporter.redact.patterns import Pattern

_SCALAR = Pattern(r'"(?:[^"\\]++|\\.)*+"|[^\s"\[\]{},:]++')
_LEADING_SPACE = Pattern(r"[\s\ufeff]*")
_BETWEEN_VALUES = Pattern(r"[\s,\x1e]*")
_EVENT_STREAM = Pattern(r"(?:data|event|id|retry)?:")
_DATA_LINE = Pattern(r"data:(?<![^\r\n\ufeff]data:) ?([^\r\n]*)")
DOCUMENT_STARTS = (*'{[" \t\r\n\ufeff:', "data:", "event:", "id:", "retry:")
"""The prefixes with which JSON or a stream of server-sent events can start."""


def _keeping_duplicates(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        members = {}
        for position, (key, value) in enumerate(pairs):
            while key in members:
                key = f"{position}.{key}"  # a name is judged by how it ends
            members[key] = value
    return members


_DECODER = json.JSONDecoder(object_pairs_hook=_keeping_duplicates, strict=False)


def parse_at(text: str, start: int) -> tuple[Any, int] | None:
    """Parse the JSON object, array or string at `start`. Return it and its end, or None."""
    if not text.startswith(("{", "[", '"'), start):
        return None
    try:
        return _DECODER.raw_decode(text, start)
    except (ValueError, RecursionError):
        return None


def plain_object(text: str) -> dict[str, Any] | None:
    """Parse a text that is one strict JSON object without duplicate keys. Otherwise return None."""
    if not text.startswith("{") or "\\u003" in text:
        return None
    try:
        members: dict[str, Any] = msgspec.json.decode(text)
        # A member that was dropped as a duplicate took a colon with it.
        return members if msgspec.json.encode(members).count(b":") == text.count(":") else None
    except (ValueError, msgspec.MsgspecError):
        return None


def json_edits(text: str, start: int, old: Any, new: Any) -> list[Edit]:
    """Return the edits that change the JSON at `start` from `old` to `new`. Only scalars differ."""
    if new is old:
        return []
    edits = []
    tokens = _SCALAR.re.finditer(text, start)
    for before, after, token in zip(_scalars(old), _scalars(new), tokens, strict=False):
        if after is not before:
            literal = json.dumps(after, ensure_ascii=token[0].isascii())
            edits.append(edit_between(token[0], literal, token.start()))
    return edits


def _scalars(value: Any) -> Iterator[Any]:
    """Yield the keys and scalar values, in the order in which they are written."""
    pending = [value]
    while pending:
        value = pending.pop()
        if isinstance(value, dict):
            for key, member in reversed(value.items()):
                pending += member, key
        elif isinstance(value, list):
            pending += reversed(value)
        else:
            yield value


class Document(NamedTuple):
    """A JSON value or the data of a server-sent event, and its position in a text."""

    start: int
    end: int
    value: Any
    is_json: bool = True  # otherwise `value` is the text itself


def find_documents(text: str) -> list[Document]:
    """Return the JSON values or server-sent events that make up a text. Free text has none."""
    if not text.startswith(DOCUMENT_STARTS):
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
