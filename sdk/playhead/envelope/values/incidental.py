"""Excludes values that a framework generates, such as message ids, from comparison.

An integration declares what is *incidental*. `set_incidentals_aside` moves each such value into an
"$aside", so that it takes no part in matching or in the digest, but still decodes as it was.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass

from .form import ASIDE, TYPE, Json
from .stack import with_headroom

TAG = "incidental"
UUID = r"[0-9a-f]{8}-?[0-9a-f]{4}-?[0-9a-f]{4}-?[0-9a-f]{4}-?[0-9a-f]{12}"
"""A pattern for any UUID, with or without its hyphens."""
_FIELDS = ("fields", "extra", "attributes")
_CONTENTS = (*_FIELDS, "items", "value", "args")
_SEALED = (TAG, "opaque", "ndarray", "numpy_scalar")

Undo = Callable[[], None]


@dataclass(frozen=True, eq=False)
class _Member:
    module: str | None
    value: re.Pattern[str] | None

    def covers(self, module: str | None, value: Json) -> bool:
        if self.module is not None and not f"{module}.".startswith(f"{self.module}."):
            return False
        if value is None and self.module is not None:
            return True  # A framework may write its id into the caller's own object, later.
        return self.value is None or (type(value) is str and bool(self.value.fullmatch(value)))


# Each tuple is replaced, not changed, since other threads may be reading it.
_members: dict[str, tuple[_Member, ...]] = {}
_texts: dict[object, tuple[str, re.Pattern[str]]] = {}


def incidental_member(name: str, *, module: str | None = None, value: str | None = None) -> Undo:
    """Exclude a field or key called `name` from comparison. Return a function that undoes that.

    With `module`, this applies only in the classes of that module or package. With `value`, only to
    text that fully matches that pattern. Give at least one, so that user data is still compared.
    """
    rule = _Member(module, None if value is None else re.compile(value))
    _members[name] = (*_members.get(name, ()), rule)

    def undo() -> None:
        _members[name] = tuple(each for each in _members[name] if each is not rule)
        if not _members[name]:
            del _members[name]

    return undo


def incidental_text(prefix: str, pattern: str) -> Undo:
    """Exclude `prefix` then `pattern` from comparison in any text. Return an undo function."""
    # Not inside a longer word, where it would be part of someone else's id.
    start = "(?<![A-Za-z0-9])" if prefix[:1].isalpha() and " " not in prefix else ""
    _texts[key := object()] = prefix, re.compile(f"{start}{re.escape(prefix)}(?:{pattern})")

    def undo() -> None:
        _texts.pop(key, None)

    return undo


def set_incidentals_aside(data: Json) -> Json:
    """Return encoded data in which each incidental value is moved into an aside."""
    if not (_members or _texts):
        return data
    texts = tuple(_texts.values())
    return with_headroom(lambda whole: _walk(whole, None, texts), data)


def _walk(data: Json, module: str | None, texts: tuple[tuple[str, re.Pattern[str]], ...]) -> Json:
    """Move incidental values into asides. If `data` is a class's fields, `module` is its module."""
    if type(data) is str:
        counted = data
        for prefix, pattern in texts:
            if prefix in counted:
                counted = pattern.sub(lambda _, prefix=prefix: f"{prefix}<id>", counted)  # type: ignore[misc]
        return data if counted == data else {TYPE: TAG, "text": counted, ASIDE: {"value": data}}
    if type(data) is list:
        return [_walk(item, None, texts) for item in data]
    if type(data) is not dict:
        return data
    if TYPE in data:
        owner = data.get(ASIDE, {}).get("module")
        # Only these members hold values. The others in a tagged value are the codec's own text.
        walked = {
            name: _walk(data[name], owner if name in _FIELDS else None, texts)
            for name in _CONTENTS
            if name in data and type(data[name]) is not str
        }
        return data if data[TYPE] in _SEALED else {**data, **walked}
    members = {}
    for name, member in data.items():
        if any(rule.covers(module, member) for rule in _members.get(name, ())):
            members[name] = {TYPE: TAG, ASIDE: {"value": member}}
        else:
            members[name] = _walk(member, None, texts)
    return members
