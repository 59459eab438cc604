"""JSON as text: parsing it, and writing changes back without touching its layout.

The layout matters. In replay the agent serialises a marker itself, and its text must equal what
was stored when it serialised the secret.
"""

import json
from collections.abc import Iterator
from typing import Any

import msgspec.json

from playhead_exporter.redact.edits import Edit, difference
from playhead_exporter.redact.patterns import Pattern

_SCALAR = Pattern(r'"(?:[^"\\]++|\\.)*+"|[^\s"\[\]{},:]++')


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
    """The object, array or string that begins at `start`, and where it ends."""
    if not text.startswith(("{", "[", '"'), start):
        return None
    try:
        return _DECODER.raw_decode(text, start)
    except (ValueError, RecursionError):
        return None


def plain_object(text: str) -> dict[str, Any] | None:
    """The object that a whole text is, if it is strict JSON in which no key comes twice."""
    if not text.startswith("{") or "\\u003" in text:
        return None
    try:
        members: dict[str, Any] = msgspec.json.decode(text)
        # A member that was dropped as a duplicate took a colon with it.
        return members if msgspec.json.encode(members).count(b":") == text.count(":") else None
    except (ValueError, msgspec.MsgspecError):
        return None


def rewritten(text: str, start: int, old: Any, new: Any) -> list[Edit]:
    """Edits that make the JSON at `start`, which holds `old`, hold `new` of the same shape."""
    if new is old:
        return []
    edits = []
    tokens = _SCALAR.re.finditer(text, start)
    for before, after, token in zip(_scalars(old), _scalars(new), tokens, strict=False):
        if after is not before:
            literal = json.dumps(after, ensure_ascii=token[0].isascii())
            edits.append(difference(token[0], literal, token.start()))
    return edits


def _scalars(value: Any) -> Iterator[Any]:
    """Keys and scalar values, in the order in which they are written."""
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
