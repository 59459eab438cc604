"""Encodes Python values as JSON data, including cycles and shared references."""

from collections.abc import Callable, Iterable, Mapping
from math import isfinite
from typing import Any

from playhead.envelope.signals import reraise_if_from_a_handler

from . import form
from .classes import ClassName, module_name, remember
from .form import ASIDE, MAX_DEPTH, MAX_INT_BITS, TYPE, Json, Tagged, is_plain_scalar, set_aside
from .introspection import Class, qualname
from .kinds import kind_of
from .opaque import Opaque, copy_json
from .stack import on_empty_stack

# How much may be written a second time before shared values become references. A scalar costs 1,
# and 1 more for each 64 characters or bytes. The budget grows with the value, so that a million
# rows may share one small object.
_REPEAT_BUDGET = 1_000_000
_CONTAINER_COST = 16
_BUDGET_PER_VALUE = 64

# A value's id, and whether it is in an aside, which must never affect the compared data.
_Place = tuple[int, bool]

FieldReader = Callable[[object], Json]
"""Given an object that cannot be rebuilt, returns its fields to store and compare, or None."""


class _NotPlainError(Exception):
    """The value is not a tree of plain JSON."""


class _TooRepetitiveError(Exception):
    """Raised when copies of shared values grow too large. Encoding restarts with references."""


def encode(value: object, read_fields: FieldReader | None = None) -> Json:
    """Return a deep copy of any value as strict JSON data. What fails to encode becomes opaque."""
    try:
        try:
            return _encode(value, read_fields)
        except RecursionError:
            return on_empty_stack(lambda whole: _encode(whole, read_fields, has_room=True), value)
    except Exception as error:
        reraise_if_from_a_handler(error)
        return encode_opaque(type(value))


def from_json(parsed: Json) -> Json:
    """Encode the result of `json.loads`. If it needs no tags, return it without copying.

    The parsed data is checked, not the text. That is faster, and finds a reserved key or an
    infinity however the text spelled it.
    """
    return parsed if form.is_plain_tree(parsed) else encode(parsed)


def _encode(value: object, read_fields: FieldReader | None, has_room: bool = False) -> Json:
    if is_plain_scalar(value):
        return value
    try:
        return _copy_plain(value, set(), MAX_DEPTH)
    except _NotPlainError:
        pass
    try:
        return _walk(value, read_fields, has_room, share_all=False)
    except _TooRepetitiveError:
        return _walk(value, read_fields, has_room, share_all=True)


def _copy_plain(value: Any, seen: set[int], room: int) -> Json:
    """Copy a tree of plain JSON in which nothing is shared, or raise. This is the fast path."""
    key = id(value)
    if not room or key in seen:
        raise _NotPlainError
    seen.add(key)
    if type(value) is dict:
        # The copy is atomic, so another thread cannot resize what is being iterated.
        copy: Any = value.copy()
        for name in copy:
            if type(name) is not str or not (name.isascii() or is_plain_scalar(name)):
                raise _NotPlainError
        if TYPE in copy or ASIDE in copy:
            raise _NotPlainError
        places = copy.items()
    elif type(value) is list:
        copy = value.copy()
        places = enumerate(copy)
    else:
        raise _NotPlainError
    for place, item in places:
        cls = type(item)
        if cls is str:
            if item.isascii():
                continue
        elif cls is dict or cls is list:
            copy[place] = _copy_plain(item, seen, room - 1)
            continue
        elif cls is float:
            if isfinite(item):
                continue
        elif cls is int and item.bit_length() <= MAX_INT_BITS:
            continue
        if not is_plain_scalar(item):
            raise _NotPlainError
    return copy


def _walk(value: object, read_fields: FieldReader | None, has_room: bool, share_all: bool) -> Json:
    first = Encoder(has_room, share_all, None, read_fields)
    data = first.value(value)
    if not first.need_ids:
        return data
    return Encoder(has_room, share_all, first.need_ids, read_fields).value(value)


def encode_opaque(cls: Class, reason: str | None = None) -> Tagged:
    """Return the encoding of an opaque value, which holds only the name of its type."""
    node = {TYPE: "opaque", "class": qualname(cls)}
    return set_aside(node, module=module_name(cls), reason=reason)


class Encoder:
    """The state of encoding one value. Each `ValueKind.write` uses it to encode nested values.

    A value that occurs twice is written twice, so that sharing does not affect the canonical form.
    It becomes a reference only if it leads to a cycle, or if copies would grow without bound
    (`share_all`). A plain list or dict has no place for an id, so a first pass finds those that
    need one, and a second, given them as `tagged`, writes them with a "$type". `has_room` says that
    encoding began on an empty call stack, after a `RecursionError`.
    """

    def __init__(
        self,
        has_room: bool,
        share_all: bool,
        tagged: dict[_Place, object] | None,
        read_fields: FieldReader | None,
    ) -> None:
        self._read_fields = read_fields
        self.has_room = has_room
        self.in_exception = False
        self.need_ids: dict[_Place, object] = {}
        self._share_all = share_all
        self._tagged = tagged
        self._depth = 0
        self._open: dict[int, int] = {}
        # Holding each value keeps its id from being reused by a temporary.
        self._seen: dict[int, object] = {}
        self._targets: dict[_Place, Json] = {}
        self._links = 0
        self._ids = 0
        self._aside_ids = 0
        self._in_aside = False
        self._repeating = False
        self._budget = _REPEAT_BUDGET
        self._names: dict[int, ClassName] = {}

    def value(self, value: Any) -> Json:
        if is_plain_scalar(value):
            if self._repeating:
                self.charge(len(value) if type(value) is str else 0)
            return value
        if type(value) is Opaque:
            return copy_json(value._data)
        key = id(value)
        if key in self._open:
            self._links += 1
            return {TYPE: "cycle", "up": len(self._open) - self._open[key]}
        if self._targets and (reference := self._reference(value)) is not None:
            return reference

        depth, links, repeating = self._depth, self._links, self._repeating
        self._budget += -_CONTAINER_COST if repeating else _BUDGET_PER_VALUE
        if self._budget < 0:
            raise _TooRepetitiveError
        self._repeating = repeating or key in self._seen
        self._seen[key] = value
        self._open[key] = len(self._open)
        try:
            node = self._write(value)
        finally:
            del self._open[key]
            self._depth, self._repeating = depth, repeating
        is_opaque = type(node) is dict and node.get(TYPE) == "opaque"
        if (self._share_all or self._links != links) and not is_opaque:
            self._targets[key, self._in_aside] = node
        return node

    def items(self, values: Iterable[object]) -> list[Json]:
        return list(map(self.value, list(values)))

    def fields(self, values: Mapping[str, object]) -> Tagged:
        return dict(zip(map(form.escape, values), map(self.value, values.values()), strict=True))

    def aside(self, values: Mapping[str, object]) -> Tagged:
        """Encode named values for an "$aside", so that they cannot affect the compared data."""
        was_aside, links = self._in_aside, self._links
        self._in_aside = True
        try:
            return self.fields(values)
        finally:
            self._in_aside = was_aside
            if not was_aside:
                self._links = links

    def label(self, cls: Class) -> Tagged:
        """Return the JSON members that name a class for `Decoder.find_class`."""
        if id(cls) not in self._names:
            self._names[id(cls)] = remember(cls)
        return self._names[id(cls)].write()

    def charge(self, size: int) -> None:
        """Charge a scalar of this many characters or bytes to the budget for repeated values."""
        if self._repeating:
            self._budget -= 1 + size // 64

    def _write(self, value: Any) -> Json:
        cls = type(value)
        self._depth += 1
        if self._depth <= MAX_DEPTH and (id(value), self._in_aside) not in (self._tagged or ()):
            if cls is list:
                return list(map(self.value, value.copy()))
            if cls is dict:
                copy = value.copy()
                if all(map(form.is_plain_key, copy)) and TYPE not in copy and ASIDE not in copy:
                    return dict(zip(copy, map(self.value, copy.values()), strict=True))
        self._depth += 1
        kind = kind_of(cls)
        if kind is None:
            fields = self._read_fields(value) if self._read_fields else None
            return encode_opaque(cls) | ({} if fields is None else {"fields": fields})
        if self._depth > MAX_DEPTH:
            return encode_opaque(cls, "it is nested too deeply")
        try:
            return {TYPE: kind.tag, **kind.write(self, value)}
        except (_TooRepetitiveError, RecursionError):
            raise
        except Exception as error:
            reraise_if_from_a_handler(error)
            return encode_opaque(cls, f"encoding it raised {qualname(type(error))}")

    def _reference(self, value: object) -> Tagged | None:
        """Return a reference to where the value was written, or None to write it again."""
        place = id(value), False
        if place not in self._targets:
            place = id(value), self._in_aside
        if (node := self._targets.get(place)) is None:
            return None
        if type(node) is not dict or TYPE not in node:
            would_show = self._in_aside and not place[1] and not self._share_all
            if would_show or self._tagged is not None:
                return None
            self.need_ids[place] = value
            number = 0
        elif self._in_aside:
            if "id" not in node.get(ASIDE, ()):
                self._aside_ids -= 1
                set_aside(node, id=self._aside_ids)
            number = node[ASIDE]["id"]
        else:
            if "id" not in node:
                self._ids += 1
                node["id"] = self._ids
            number = node["id"]
        self._links += 1
        return {TYPE: "ref", "to": number}
