"""Redacts personal data that is identified by its field path, or by a key such as `tel`."""

import json
from dataclasses import dataclass, field, replace
from typing import Any

from playhead_exporter.redact.content.json_data import changed_array, changed_object
from playhead_exporter.redact.content.json_text import find_documents, json_edits
from playhead_exporter.redact.edits import apply_edits
from playhead_exporter.redact.paths import START, PathState
from playhead_exporter.redact.personal.context_words import kind_named
from playhead_exporter.redact.personal.detector import PersonalDetector
from playhead_exporter.redact.secrets.detector import SecretDetector
from playhead_exporter.redact.secrets.names import secrecy_of

# In a value that the SDK's codec has tagged with `$type`, these keys hold the content. They are not
# steps of a path.
_CONTENT = frozenset({"fields", "items", "args", "value", "text", "attributes", "private", "extra"})
_SCALARS = ("value", "text", "base64", "name")
# These keys say how to rebuild such a value, and are never redacted.
_TYPE_INFO_KEYS = "$type class module main local factory fields_set dtype shape id maxlen"
_TYPE_INFO = frozenset(_TYPE_INFO_KEYS.split())
_EMPTY = ("ref", "cycle", "opaque")
_NAMED = ("enum", "flag", "timezone")  # whose `name` is no field
_CONTAINERS = frozenset({"fields", "items", "args"})
_MAPPINGS = ("dict", "ordereddict", "defaultdict", "counter")
_LEAVES = frozenset({str, int, float, bool, type(None)})
_MAX_CACHED = 4096
_NUMBER_KEYS = frozenset({"number", "value"})


@dataclass(frozen=True)
class FieldRedactor:
    """Replaces personal data that is identified by its field path, or by a key such as `tel`.

    It copies only what changes, and keeps all keys.
    """

    personal: PersonalDetector
    credentials: SecretDetector
    in_text: bool = False
    """Whether the result is written back into JSON text, and so must keep its exact shape."""
    _plain: set[str] = field(default_factory=set)
    """A cache of keys that neither begin a field path nor suggest a kind of personal data."""

    def under(self, name: str, value: str) -> str:
        """Redact the value of a header, query parameter or command option, judging by its name."""
        if self.personal.paths.covers(name):
            return self.personal.field(value)
        kind = kind_named(name)
        return self.personal.named(kind, value) if kind else value

    def walk(self, value: Any, progress: PathState = START, kind: str | None = None) -> Any:
        """Redact JSON data. `progress` tracks matching paths, `kind` is what its key suggests."""
        if isinstance(value, dict):
            if isinstance(tag := value.get("$type"), str) and tag.islower() and "." not in tag:
                return self._tagged(value, progress, kind)
            return self._object(value, progress, kind)
        if isinstance(value, list | tuple):
            if not (progress or kind) and set(map(type, value)) <= _LEAVES:
                return value
            inner = progress if () in progress else self.personal.paths.into_list(progress)
            return changed_array(value, [self.walk(item, inner, kind) for item in value])
        return self._scalar(value, progress, kind) if progress or kind else value

    def _scalar(self, value: Any, progress: PathState, kind: str | None) -> Any:
        if isinstance(value, bool) or not isinstance(value, str | int | float):
            return value
        text = str(value)
        new = self.personal.named(kind, text) if kind else text
        if () in progress:
            new = self.personal.field(new)
        elif progress and new is text and isinstance(value, str):
            new = self._nested(text, progress)
        return value if new is text else new

    def _nested(self, text: str, progress: PathState) -> str:
        """Redact the JSON inside a string, continuing the field paths matched so far."""
        inner, edits = replace(self, in_text=True), []
        for start, _, old, is_json in find_documents(text):
            if is_json:
                edits += json_edits(text, start, old, inner.walk(old, progress))
        return apply_edits(text, edits)

    def _object(self, members: dict[Any, Any], progress: PathState, kind: str | None) -> Any:
        changes = {}
        plain = () if progress or kind else self._plain
        for key, value in members.items():
            if key in plain and type(value) in _LEAVES:
                continue
            if key == "properties" and () not in progress and _is_schema(members):
                continue
            if (new := self._member(key, value, progress, kind)) is not value:
                changes[key] = key, new
        return changed_object(members, changes) if changes else members

    def _member(self, key: Any, value: Any, progress: PathState, kind: str | None) -> Any:
        name, paths = key if isinstance(key, str) else "0", self.personal.paths
        if paths and () not in progress:
            progress = paths.into(progress, name)
        if () in progress and isinstance(value, str) and (secrecy := secrecy_of(name)):
            value = self.credentials.under_name(value, secrecy)
        kind = kind if kind and name in _NUMBER_KEYS else kind_named(name)
        if type(value) in _LEAVES and not (progress or kind):
            if len(name) < 100 and len(self._plain) < _MAX_CACHED:
                self._plain.add(name)
            return value
        return self.walk(value, progress, kind)

    def _tagged(self, members: dict[Any, Any], progress: PathState, kind: str | None) -> Any:
        if members["$type"] in _EMPTY or (members["$type"] in _NAMED and () not in progress):
            return members
        is_scalar = "dtype" in members or _CONTAINERS.isdisjoint(members)
        if () in progress and is_scalar and not self.in_text:
            # A typed value such as a date cannot hold a pseudonym, so all of it is replaced.
            return self._scalar(_content(members), progress, kind)
        return self._parts(members, progress, kind)

    def _parts(self, members: dict[Any, Any], progress: PathState, kind: str | None) -> Any:
        changes = {}
        for key, value in members.items():
            if key in _TYPE_INFO:
                continue
            if key == "items" and members.get("$type") in _MAPPINGS and isinstance(value, list):
                new = changed_array(value, [self._entry(item, progress) for item in value])
            elif key == "$aside" and isinstance(value, dict):
                new = self._parts(value, progress, None)
            elif key in _CONTENT:
                new = self.walk(value, progress, kind)
            else:
                new = self._member(key, value, progress, kind)
            if new is not value:
                changes[key] = key, new
        return changed_object(members, changes) if changes else members

    def _entry(self, entry: Any, progress: PathState) -> Any:
        if isinstance(entry, list) and len(entry) == 2:
            key, value = entry
            return changed_array(entry, [key, self._member(key, value, progress, None)])
        return self.walk(entry, progress)


def _content(members: dict[Any, Any]) -> str:
    text = next((members[key] for key in _SCALARS if key in members), None)
    if isinstance(text, str):
        return text
    return json.dumps({key: members[key] for key in members if key != "$aside"}, default=repr)


def _is_schema(members: dict[Any, Any]) -> bool:
    """Whether this is a JSON schema, which names fields but holds none of their values."""
    properties = members["properties"]
    return (
        members.get("type") in ("object", "OBJECT")
        and isinstance(properties, dict)
        and all(isinstance(member, dict) for member in properties.values())
    )
