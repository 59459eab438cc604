"""Finds the recorded node that a call stands for."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections import UserDict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from operator import neg

from playhead.envelope.difference import Difference, first_difference
from playhead.envelope.digest import Fingerprint, fingerprint
from playhead.envelope.node import UNFINISHED_UPLOAD, Node
from playhead.envelope.recording import Recording
from playhead.envelope.values import Json
from playhead.recorder.capture.input import CapturedCall
from playhead.replayer.matching import generated_ids, ignored_fields
from playhead.replayer.matching.ignore import Ignoring
from playhead.replayer.matching.pseudonym_alignment import outline
from playhead_exporter.redact import MARKER
from playhead_semconv import RUN_CHANGED_FIELDS

_MAX_COMPARED = 50
_MAX_MARKERS = 6
# What a marker may stand for. A card's code has three digits; `None` is a credential gone missing.
_HIDDEN = r"""(?!(?:None|null|[Tt]rue|[Ff]alse)\b)[^\s"']{3,512}"""


@dataclass(frozen=True, slots=True)
class Match:
    node: Node
    masked: bool = False
    """It differs only where one side is unknown, as a credential is."""
    uncompared: bool = False
    """It differs only in fields that are not compared."""


class Matcher:
    """`parent` is a recorded node, or None where the root itself is to be called."""

    def __init__(self, recording: Recording, ignoring: Ignoring) -> None:
        self.used: set[str] = set()
        self.spare = Spare(self._spare_key)
        """Used nodes whose answers are still good for a call with the very same input."""
        self._recording, self._ignoring = recording, ignoring
        self._indexes: dict[str | None, Siblings] = {}
        self._masked: set[str] = set()
        self.renamed: dict[str, str] = {}
        """By recorded id, the one that a library has made up in its place."""
        self.changed_fields = frozenset(recording.root.attributes.get(RUN_CHANGED_FIELDS, ()))

    def siblings(self, parent: Node | None) -> list[Node]:
        return [self._recording.root] if parent is None else self._recording.children(parent)

    def equal(self, parent: Node | None, call: CapturedCall, lane: str) -> Match | None:
        """The unused node with the same input: this lane's, or else the earliest."""
        data = self._ignoring.input(call.data, call.kind, call.name, None)
        given = call.fingerprint if data is call.data else fingerprint(data)
        if node := self._first(parent, call, given.hash, lane):
            return Match(node)
        loose = self._ignoring.counts_places
        for node in islice(self._in_order(parent, call, lane), _MAX_COMPARED):
            has_context = node.arguments_data is not node.input_data
            has_fields = has_context or bool(call.subjects) or call.kind == "process"
            if (loose or has_fields) and self.difference(node, call) is None:
                return Match(node, uncompared=has_fields)
            if (given.masked or node.id in self._masked) and not self.difference(node, call, True):
                return Match(node, masked=True)
        key = parent.id if parent else None, call.kind, call.name, None if loose else given.hash
        for node in self.spare.with_key(key):
            if not self.difference(node, call):
                return Match(node)
        return None

    def next(self, parent: Node | None, call: CapturedCall, lane: str) -> Node | None:
        """The next unused node of the same kind and name, whatever its input."""
        return self._first(parent, call, None, lane)

    def alike(self, parent: Node | None, call: CapturedCall, lane: str) -> Iterator[Node]:
        """The unused nodes of this kind and name, pseudonyms apart. This lane's come first."""
        if (name := outline(call.name)) == call.name:
            return self._in_order(parent, call, lane)
        unused = (node for node in self.siblings(parent) if node.id not in self.used)
        found = [node for node in unused if node.kind == call.kind and outline(node.name) == name]
        return iter(sorted(found, key=lambda node: node.lane != lane))

    def take_back(self, node: Node) -> None:
        self.used.discard(node.id)
        self.spare.pop(node.id, None)
        if (index := self._indexes.get(node.parent_id)) is not None:
            index.put_back(node)

    def difference(self, node: Node, call: CapturedCall, masks: bool = False) -> Difference | None:
        recorded, now = (
            self._ignoring.input(data, call.kind, call.name, node)
            for data in (node.input_data, self.as_compared(node, call))
        )
        return first_difference(recorded, now, fits_mask if masks else None)

    def as_compared(
        self, node: Node, call: CapturedCall, renamed: dict[str, str] | None = None
    ) -> Json:
        """The call's input, with the recorded values of whatever is not compared."""
        data = ignored_fields.as_recorded(node.input_data, call.data, self.changed_fields)
        if call.kind != "process":
            return data
        known = dict(self.renamed) if renamed is None else renamed
        return generated_ids.as_recorded(node.input_data, data, known)

    def _first(
        self, parent: Node | None, call: CapturedCall, hash: bytes | None, lane: str
    ) -> Node | None:
        return next(self._in_order(parent, call, lane, hash), None)

    def _in_order(
        self, parent: Node | None, call: CapturedCall, lane: str, hash: bytes | None = None
    ) -> Iterator[Node]:
        index = self._index(parent)
        for wanted in (lane, None):
            yield from index.unused((call.kind, call.name, hash, wanted), self.used)

    def _fingerprint(self, node: Node) -> Fingerprint:
        return fingerprint(self._ignoring.input(node.input_data, node.kind, node.name, None))

    def _spare_key(self, node: Node) -> tuple[str | None, str, str, bytes | None]:
        hash = None if self._ignoring.counts_places else self._fingerprint(node).hash
        return node.parent_id, node.kind, node.name, hash

    def _index(self, parent: Node | None) -> Siblings:
        key = parent.id if parent else None
        if key not in self._indexes:
            hashes = []
            for node in (siblings := self.siblings(parent)):
                hashes.append((given := self._fingerprint(node)).hash)
                if given.masked:
                    self._masked.add(node.id)
            self._indexes[key] = Siblings(siblings, hashes)
        return self._indexes[key]


def fits_mask(recorded: str, now: Json) -> bool:
    """Whether two values agree but for a credential that only one side knew to be one.

    A run learns secrets from its environment and from calls that replay does not make.
    """
    if recorded == UNFINISHED_UPLOAD:
        return True
    if not isinstance(now, str):
        return False
    level = "[REDACTED:x]"
    recorded, now = MARKER.sub(level, recorded), MARKER.sub(level, now)
    # `shlex.quote` puts a marker in quotes, but a password only if that has special characters.
    if recorded.replace(f"'{level}'", level) == now.replace(f"'{level}'", level):
        return True
    for masked, other in ((recorded, now), (now, recorded)):
        parts = masked.split(level)
        if 1 < len(parts) <= _MAX_MARKERS + 1:
            pattern = _HIDDEN.join(map(re.escape, parts))
            if re.fullmatch(pattern, other):
                return True
    return False


_Key = tuple[str, str, bytes | None, str | None]
"""Kind, name, hash of the input and lane. None stands for any."""


class Siblings:
    """A node's children, in order of starting. Used ones drop out as they are met.

    Each way of asking has its table built when it is first used. Most replays need only one, and
    the garbage collector would go through the others again and again.
    """

    def __init__(self, nodes: Sequence[Node], hashes: Sequence[bytes]) -> None:
        self._nodes, self._hashes = nodes, hashes
        self._places = {node.id: place for place, node in enumerate(nodes)}
        # The earliest place comes last, where a list is cheap to shorten.
        self._tables: dict[tuple[bool, bool], dict[_Key, list[int]]] = {}

    def unused(self, key: _Key, used: set[str]) -> Iterator[Node]:
        places = self._table(key[2] is not None, key[3] is not None).get(key, [])
        passed = 0
        while passed < len(places):
            if (node := self._nodes[places[-1 - passed]]).id in used:
                del places[-1 - passed]
            else:
                yield node
                passed += 1

    def put_back(self, node: Node) -> None:
        if (place := self._places.get(node.id)) is None:
            return
        for way, table in self._tables.items():
            places = table[self._key(place, *way)]
            at = bisect_left(places, -place, key=neg)
            if at == len(places) or places[at] != place:
                places.insert(at, place)

    def _table(self, by_hash: bool, by_lane: bool) -> dict[_Key, list[int]]:
        if (table := self._tables.get((by_hash, by_lane))) is None:
            table = {}
            for place in reversed(range(len(self._nodes))):
                table.setdefault(self._key(place, by_hash, by_lane), []).append(place)
            self._tables[by_hash, by_lane] = table
        return table

    def _key(self, place: int, by_hash: bool, by_lane: bool) -> _Key:
        node, hash = self._nodes[place], self._hashes[place]
        return node.kind, node.name, hash if by_hash else None, node.lane if by_lane else None


class Spare(UserDict[str, Node]):
    """Nodes by their ids, which can also be found by a key."""

    def __init__(self, key: Callable[[Node], Hashable]) -> None:
        super().__init__()
        self._key = key
        self._by_key: dict[Hashable, dict[str, Node]] = {}

    def __setitem__(self, id: str, node: Node) -> None:
        self.pop(id, None)
        self.data[id] = self._by_key.setdefault(self._key(node), {})[id] = node

    def __delitem__(self, id: str) -> None:
        del self._by_key[self._key(self.data.pop(id))][id]

    def with_key(self, key: Hashable) -> Iterable[Node]:
        return self._by_key.get(key, {}).values()
