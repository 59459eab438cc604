"""The tags of a run that is being recorded, from all the places that give them."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from playhead.boundary.propagation import IDENTITY_KEYS
from playhead.boundary.scope import TagSource
from playhead.envelope import values
from playhead.envelope.values import Json
from playhead.recorder.redaction import WITHHELD, RunRedactor

IDENTITIES = ("user", "session")
"""The conventional tags. They keep every value, so that each user's data can be found."""

_SCALARS = (str, int, bool, type(None))
_MARKER = "[REDACTED:"
_SHORTEST_HASHED = 16


@dataclass(slots=True)
class _Tag:
    source: TagSource
    values: dict[str, Json] = field(default_factory=dict)
    """The encoded values, by a text that is the same for 42 and "42"."""


class RunTags:
    """For each name, the values from the strongest source. They are redacted only when read."""

    def __init__(self, redactor: RunRedactor) -> None:
        self._redactor = redactor
        self._tags: dict[str, _Tag] = {}
        self._redacted: dict[tuple[str, str], Any] = {}
        self._redacted_by = redactor.redaction

    def add(self, tags: Mapping[Any, Any], source: TagSource, *, replace: bool = False) -> bool:
        """Add values, and return whether any is new. With `replace`, each replaces the last one."""
        changed = False
        for name, value in tags.items():
            if not (given := _encoded(name := str(name), value)):
                continue
            tag = self._tags.get(name)
            if tag is None or tag.source < source:
                tag = _Tag(source)
            if tag.source > source or given.keys() <= tag.values.keys():
                continue
            if replace and tag.values and name not in IDENTITIES:
                self._redacted.pop((name, tag.values.popitem()[0]), None)
            tag.values |= {key: given[key] for key in given if key not in tag.values}
            self._tags[name], changed = tag, True
        return changed

    @property
    def automatic(self) -> tuple[str, ...]:
        """The names of the tags that the application did not give to Playhead itself."""
        tags = self._tags.copy()
        return tuple(name for name in tags if tags[name].source < TagSource.EXPLICIT)

    @property
    def has_owner(self) -> bool:
        """Whether the run is somebody's: it has a user, or the application has tagged it."""
        return "user" in self._tags or len(self.automatic) < len(self._tags)

    def redact_again(self) -> None:
        """Forget how the values were redacted, since the run may since have met one as a secret."""
        if not self._redactor.redaction.rules.functions:  # Those must not run under the lock.
            self._redacted = {}

    def stored(self, nearest: Iterable[Mapping[Any, Any]] = ()) -> dict[str, Any]:
        """Return the redacted tags. A name with several values has a list of them.

        If one of `nearest` gave some of those values, the name has only what the first such gave.
        """
        if self._redacted_by is not self._redactor.redaction:
            self._redacted, self._redacted_by = {}, self._redactor.redaction
        preferred = [{str(name): each[name] for name in each} for each in nearest]
        stored: dict[str, Any] = {}
        for name, tag in self._tags.copy().items():
            held = tag.values.copy()
            near = (_encoded(name, each[name]) for each in preferred if name in each)
            chosen = next((each for each in near if each and each.keys() <= held.keys()), held)
            pairs = [self._redact(name, key, held[key]) for key in chosen]
            if pairs := [pair for pair in pairs if pair[1] is not None or name not in IDENTITIES]:
                items = [value for _, value in pairs]
                stored[pairs[0][0]] = items if items[1:] else items[0]
        return stored

    def _redact(self, name: str, key: str, value: Json) -> tuple[str, Any]:
        """Return the name and value as they are stored. The name may mark the value as secret."""
        if (pair := self._redacted.get((name, key))) is None:
            # A rule for the field that the value came from applies to the tag too.
            for alias in IDENTITY_KEYS.get(name, ()):
                as_field = self._redactor.data({alias: value})
                value = as_field.get(alias, WITHHELD) if isinstance(as_field, dict) else WITHHELD
            redacted = self._redactor.data({name: value})
            pair = WITHHELD, WITHHELD
            if isinstance(redacted, dict) and redacted:
                stored_name, stored_value = next(iter(redacted.items()))
                pair = stored_name, values.plain(stored_value)
            if name in IDENTITIES and _MARKER in str(pair[1]):
                pair = name, hashed(key)  # A marker is the same for everyone.
            self._redacted[name, key] = pair
        return pair


def hashed(secret: str) -> str | None:
    """Return what is stored for an id that is a credential. None if the hash would give it away."""
    if len(secret) < _SHORTEST_HASHED or _MARKER in secret:
        return None
    return f"sha256-{hashlib.sha256(secret.encode(errors='surrogatepass')).hexdigest()[:16]}"


def _encoded(name: str, value: object) -> dict[str, Json]:
    """Return a copy of each value given. None is no user or session, and a list is several."""
    items = [value]
    if name in IDENTITIES:
        several = value if isinstance(value, list | tuple) else items
        items = [item for item in several if not (item is None or (type(item) is str and not item))]
    encoded = (item if type(item) in _SCALARS else values.encode(item) for item in items)
    return {str(item if type(item) in _SCALARS else values.plain(item)): item for item in encoded}
