"""Access to a span's attributes, which may be JSON text, structured, flattened or cut."""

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

_DEEPEST = 100
_TEMPOS_LIMIT = 2048


@dataclass(frozen=True)
class Span:
    name: str
    scope: str
    attributes: Mapping[str, Any]
    events: Sequence[EventData] = ()
    cut: list[str] = field(default_factory=list)
    """The attributes that were found to break off."""

    def has(self, *prefixes: str) -> bool:
        return any(key.startswith(prefixes) for key in self.attributes)

    def get(self, key: str) -> Any:
        found = self.attributes.get(key)
        if isinstance(found, str) and _has_tempos_length(found) and parse(found) is None:
            self.cut.append(key)
        return None if isinstance(found, str) and found == HIDDEN else listed(found)

    def text(self, *keys: str) -> str:
        return next(filter(None, (as_text(self.get(key)) for key in keys)), "")

    def json(self, key: str) -> Any:
        """An attribute that holds JSON, or None."""
        if not isinstance(found := self.get(key), str):
            return found
        if (data := parse(found)) is None and found.lstrip().startswith(("{", "[")):
            self.cut.append(key)
        return listed(data)

    def loose(self, key: str) -> Any:
        """An attribute that holds JSON or else plain text."""
        found = self.get(key)
        if isinstance(found, str) and breaks_off(found):
            self.cut.append(key)
        return unwrapped(found)

    def tree(self, prefix: str) -> Object:
        """The attributes `prefix.0.role` and so on, nested by their dots."""
        top: Object = {}
        for key in self.attributes:
            if not key.startswith(f"{prefix}.") or (found := self.get(key)) is None:
                continue
            *steps, last = key[len(prefix) + 1 :].split(".", _DEEPEST)
            place = top
            for step in steps:
                if not isinstance(place.get(step), dict):
                    place[step] = {}
                place = place[step]
            place.setdefault(last, found)
        return top


def numbered(tree: object, under: str | None = None) -> list[Object]:
    """The items of a flattened list, or what each of them holds `under` a name."""
    if isinstance(tree, dict):
        places = sorted((key for key in tree if key.isdecimal() and len(key) < 10), key=int)
        tree = [tree[place] for place in places]
    items = [item for item in tree if isinstance(item, dict)] if isinstance(tree, list) else []
    inner = (item.get(under) if under else item for item in items)
    return [item for item in inner if isinstance(item, dict)]


def unwrapped(found: Any) -> Any:
    """Text as the object or array that it spells, if it does."""
    if isinstance(found, str) and found.lstrip().startswith(("{", "[")):
        return found if (data := parse(found)) is None else listed(data)
    return found


def _has_tempos_length(text: str) -> bool:
    """Plain text shows no other sign of having been cut."""
    return len(text) <= _TEMPOS_LIMIT == len(text.encode(errors="replace"))


def breaks_off(text: str) -> bool:
    """Whether this is the start of a JSON object or array, and no more."""
    if not text.startswith(('{"', '["', '[{"')):
        return False
    try:
        json.loads(text, strict=False)
    except json.JSONDecodeError as error:
        return error.msg.startswith("Unterminated") or error.pos >= len(text.rstrip()) - 5
    except (ValueError, RecursionError):
        pass
    return False


def listed(found: Any, depth: int = _DEEPEST) -> Any:
    """An attribute as JSON data of bounded depth."""
    if isinstance(found, Mapping | list | tuple) and not depth:
        return "<nested too deeply>"
    if isinstance(found, Mapping):
        return {str(key): listed(item, depth - 1) for key, item in found.items()}
    if isinstance(found, list | tuple):
        return [listed(item, depth - 1) for item in found]
    return found.decode(errors="replace") if isinstance(found, bytes) else found


def number(found: Any) -> Any:
    """Some backends give numbers back as text."""
    parsed = parse(found) if isinstance(found, str) else None
    return parsed if isinstance(parsed, int | float) else found
