"""Reads a span's attributes, which may be JSON text, structured, flattened or truncated."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from playhead.dialects.fields import Object, as_text
from playhead.dialects.partial_json import parse
from playhead_exporter.otlp import EventData

HIDDEN = "__REDACTED__"
"""What OpenInference puts in the place of content that it was told to hide."""

_MAX_DEPTH = 100
_TEMPO_LIMIT = 2048


@dataclass(frozen=True)
class Span:
    """Another tracer's span, with accessors that note each attribute found to be truncated."""

    name: str
    scope: str
    attributes: Mapping[str, Any]
    events: Sequence[EventData] = ()
    cut: list[str] = field(default_factory=list)
    """The keys of the attributes that were read and found to be truncated."""

    def has(self, *prefixes: str) -> bool:
        return any(key.startswith(prefixes) for key in self.attributes)

    def get(self, key: str) -> Any:
        found = self.attributes.get(key)
        if isinstance(found, str) and _is_at_tempo_limit(found) and parse(found) is None:
            self.cut.append(key)
        return None if isinstance(found, str) and found == HIDDEN else to_json(found)

    def text(self, *keys: str) -> str:
        return next(filter(None, (as_text(self.get(key)) for key in keys)), "")

    def json(self, key: str) -> Any:
        """Return an attribute parsed as JSON, or None if it is missing or not JSON."""
        if not isinstance(found := self.get(key), str):
            return found
        if (data := parse(found)) is None and found.lstrip().startswith(("{", "[")):
            self.cut.append(key)
        return to_json(data)

    def json_or_text(self, key: str) -> Any:
        """Return an attribute, parsed if it is a JSON object or array, and otherwise unchanged."""
        found = self.get(key)
        if isinstance(found, str) and _is_truncated_json(found):
            self.cut.append(key)
        return parse_if_json(found)

    def tree(self, prefix: str) -> Object:
        """Return flattened attributes such as `prefix.0.role` as nested dicts."""
        top: Object = {}
        for key in self.attributes:
            if not key.startswith(f"{prefix}.") or (found := self.get(key)) is None:
                continue
            *steps, last = key[len(prefix) + 1 :].split(".", _MAX_DEPTH)
            place = top
            for step in steps:
                if not isinstance(place.get(step), dict):
                    place[step] = {}
                place = place[step]
            place.setdefault(last, found)
        return top


def list_items(tree: object, under: str | None = None) -> list[Object]:
    """Return the dicts in a list, or in a dict with the keys "0", "1" and so on, in order.

    With `under`, return each one's value for that key instead, where it is a dict.
    """
    if isinstance(tree, dict):
        places = sorted((key for key in tree if key.isdecimal() and len(key) < 10), key=int)
        tree = [tree[place] for place in places]
    items = [item for item in tree if isinstance(item, dict)] if isinstance(tree, list) else []
    inner = (item.get(under) if under else item for item in items)
    return [item for item in inner if isinstance(item, dict)]


def non_empty(**parts: Any) -> Object:
    return {name: part for name, part in parts.items() if part not in (None, "", [], {})}


def parse_if_json(found: Any) -> Any:
    """Parse text that is a JSON object or array. Return any other value unchanged."""
    if isinstance(found, str) and found.lstrip().startswith(("{", "[")):
        return found if (data := parse(found)) is None else to_json(data)
    return found


def _is_at_tempo_limit(text: str) -> bool:
    """Whether text is exactly the size to which Grafana Tempo silently truncates attributes."""
    return len(text) <= _TEMPO_LIMIT == len(text.encode(errors="replace"))


def _is_truncated_json(text: str) -> bool:
    """Return whether text is the start of a JSON object or array whose end is missing."""
    if not text.startswith(('{"', '["', '[{"')):
        return False
    try:
        json.loads(text, strict=False)
    except json.JSONDecodeError as error:
        return error.msg.startswith("Unterminated") or error.pos >= len(text.rstrip()) - 5
    except (ValueError, RecursionError):
        pass
    return False


def to_json(found: Any, depth: int = _MAX_DEPTH) -> Any:
    """Convert an attribute value to JSON data, replacing whatever is nested beyond `depth`."""
    if isinstance(found, Mapping | list | tuple) and not depth:
        return "<nested too deeply>"
    if isinstance(found, Mapping):
        return {str(key): to_json(item, depth - 1) for key, item in found.items()}
    if isinstance(found, list | tuple):
        return [to_json(item, depth - 1) for item in found]
    return found.decode(errors="replace") if isinstance(found, bytes) else found


def parse_if_number(found: Any) -> Any:
    """Parse text that is a number, as some backends return them. Return other values unchanged."""
    parsed = parse(found) if isinstance(found, str) else None
    return parsed if isinstance(parsed, int | float) else found
