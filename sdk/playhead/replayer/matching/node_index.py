"""Looks up recorded nodes by their input, and tracks which of them have been used."""

from __future__ import annotations

from bisect import bisect_left
from collections import UserDict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from operator import neg

from playhead.envelope.difference import Difference, first_difference
from playhead.envelope.digest import Fingerprint, fingerprint
from playhead.envelope.node import Node
from playhead.envelope.recording import Recording
from playhead.envelope.values import Json
from playhead.recorder.capture.input import CapturedCall
from playhead.replayer.matching import generated_ids, queries, uncompared_fields
from playhead.replayer.matching.ignore import IgnoreRules
from playhead.replayer.matching.masks import fits_mask
from playhead.replayer.matching.pseudonym_alignment import without_pseudonyms
from playhead_semconv import RUN_CHANGED_FIELDS

_MAX_COMPARED = 50

_Key = tuple[str, str, bytes | None, str | None]
"""A lookup key: a node's kind, name, input hash and lane. None matches any hash or lane."""


@dataclass(frozen=True, slots=True)
class Match:
    """A recorded node whose input counts as equal to a call's."""

    node: Node
    masked: bool = False
    """Whether the inputs are equal only if a redacted or unrecorded part matches anything."""
    uncompared: bool = False
    """Whether the inputs have fields that are not compared, and so may differ in those."""


class NodeIndex:
    """Finds the recorded nodes that could answer a call, among the children of one node.

    In each method, `parent` is that recorded node, or None if the call should be the root.
    """

    def __init__(self, recording: Recording, ignore: IgnoreRules) -> None:
        self.used: set[str] = set()
        self.used_earlier: set[str] = set()
        """Ids of the nodes used by a step that a fault then failed. A retry may skip them."""
        self.reusable = _KeyedNodes(self._reuse_key)
        """Used nodes that may still answer a call with exactly the same input."""
        self.generated_ids: dict[str, str] = {}
        """For each recorded id, the one that a library has generated in its place."""
        self.changed_fields = frozenset(recording.root.attributes.get(RUN_CHANGED_FIELDS, ()))
        self._recording, self._ignore = recording, ignore
        self._tables: dict[str | None, _Siblings] = {}
        self._masked: set[str] = set()

    def children(self, parent: Node | None) -> list[Node]:
        return [self._recording.root] if parent is None else self._recording.children(parent)

    def find_equal(self, parent: Node | None, call: CapturedCall, lane: str) -> Match | None:
        """Return the unused node with the call's input: this lane's, or else the earliest."""
        data = self._ignore.input(call.data, call.kind, call.name, None)
        given = call.fingerprint if data is call.data else fingerprint(data)
        if node := next(self._unused(parent, call, lane, given.hash), None):
            return Match(node)
        per_node = self._ignore.has_numbered_rules
        for node in islice(self._unused(parent, call, lane), _MAX_COMPARED):
            has_context = node.arguments_data is not node.input_data
            has_fields = has_context or bool(call.captured_objects) or call.kind == "process"
            if (per_node or has_fields) and self.difference(node, call) is None:
                return Match(node, uncompared=has_fields)
            if (given.masked or node.id in self._masked) and not self.difference(node, call, True):
                return Match(node, masked=True)
        key = parent.id if parent else None, call.kind, call.name, None if per_node else given.hash
        for node in self.reusable.with_key(key):
            if not self.difference(node, call):
                return Match(node)
        return None

    def find_next(self, parent: Node | None, call: CapturedCall, lane: str) -> Node | None:
        """Return the next unused node of the call's kind and name, whatever its input."""
        if call.kind == "db":  # Queries of one name may have quite different columns.
            near = islice(self._unused(parent, call, lane), _MAX_COMPARED)
            if (node := queries.same_statement(near, call)) is not None:
                return node
        return next(self._unused(parent, call, lane), None)

    def find_similar(self, parent: Node | None, call: CapturedCall, lane: str) -> Iterator[Node]:
        """Yield unused nodes with the call's kind and name, ignoring pseudonyms, `lane` first."""
        if (name := without_pseudonyms(call.name)) == call.name:
            return self._unused(parent, call, lane)
        unused = (node for node in self.children(parent) if node.id not in self.used)
        found = [n for n in unused if n.kind == call.kind and without_pseudonyms(n.name) == name]
        return iter(sorted(found, key=lambda node: node.lane != lane))

    def is_next(self, parent: Node, call: CapturedCall, lane: str, *, failed: bool) -> bool:
        """Whether the call is this lane's next exchange or query and, with `failed`, raised."""
        match = self.find_equal(parent, call, lane)
        if match is None or (failed and match.node.state != "raised"):
            return False
        own = (n for n in self.children(parent) if n.lane == lane and n.id not in self.used)
        alike = (n for n in own if (n.kind == "db" if call.kind == "db" else n.shape == "exchange"))
        return next(alike, None) is match.node

    def mark_unused(self, node: Node) -> None:
        self.used.discard(node.id)
        self.reusable.pop(node.id, None)
        if (siblings := self._tables.get(node.parent_id)) is not None:
            siblings.put_back(node)

    def difference(self, node: Node, call: CapturedCall, masks: bool = False) -> Difference | None:
        """Return where the inputs first differ. With `masks`, a marker matches any credential."""
        recorded, now = (
            self._ignore.input(data, call.kind, call.name, node)
            for data in (node.input_data, self.comparable_input(node, call))
        )
        return first_difference(recorded, now, fits_mask if masks else None)

    def comparable_input(
        self, node: Node, call: CapturedCall, ids: dict[str, str] | None = None
    ) -> Json:
        """Return the call's input, with the node's values for whatever is not compared.

        Newly generated ids that it finds are added to `ids`.
        """
        data = uncompared_fields.as_recorded(node.input_data, call.data, self.changed_fields)
        if call.kind != "process":
            return data
        known = dict(self.generated_ids) if ids is None else ids
        return generated_ids.as_recorded(node.input_data, data, known)

    def _unused(
        self, parent: Node | None, call: CapturedCall, lane: str, hash: bytes | None = None
    ) -> Iterator[Node]:
        siblings = self._siblings(parent)
        for wanted in (lane, None):
            yield from siblings.unused((call.kind, call.name, hash, wanted), self.used)

    def _fingerprint(self, node: Node) -> Fingerprint:
        return fingerprint(self._ignore.input(node.input_data, node.kind, node.name, None))

    def _reuse_key(self, node: Node) -> tuple[str | None, str, str, bytes | None]:
        hash = None if self._ignore.has_numbered_rules else self._fingerprint(node).hash
        return node.parent_id, node.kind, node.name, hash

    def _siblings(self, parent: Node | None) -> _Siblings:
        key = parent.id if parent else None
        if key not in self._tables:
            hashes = []
            for node in (nodes := self.children(parent)):
                hashes.append((given := self._fingerprint(node)).hash)
                if given.masked:
                    self._masked.add(node.id)
            self._tables[key] = _Siblings(nodes, hashes)
        return self._tables[key]


class _Siblings:
    """Lookup tables over one node's children, in start order. Lookups remove used nodes.

    There is a table for keys with and without a hash or a lane. Each is built on first use: most
    replays need only one, and the others would slow every garbage collection.
    """

    def __init__(self, nodes: Sequence[Node], hashes: Sequence[bytes]) -> None:
        self._nodes, self._hashes = nodes, hashes
        self._positions = {node.id: position for position, node in enumerate(nodes)}
        # The earliest position comes last, where a list is cheap to shorten.
        self._tables: dict[tuple[bool, bool], dict[_Key, list[int]]] = {}

    def unused(self, key: _Key, used: set[str]) -> Iterator[Node]:
        positions = self._table(key[2] is not None, key[3] is not None).get(key, [])
        seen = 0
        while seen < len(positions):
            if (node := self._nodes[positions[-1 - seen]]).id in used:
                del positions[-1 - seen]
            else:
                yield node
                seen += 1

    def put_back(self, node: Node) -> None:
        if (position := self._positions.get(node.id)) is None:
            return
        for form, table in self._tables.items():
            positions = table[self._key(position, *form)]
            at = bisect_left(positions, -position, key=neg)
            if at == len(positions) or positions[at] != position:
                positions.insert(at, position)

    def _table(self, by_hash: bool, by_lane: bool) -> dict[_Key, list[int]]:
        if (table := self._tables.get((by_hash, by_lane))) is None:
            table = {}
            for position in reversed(range(len(self._nodes))):
                table.setdefault(self._key(position, by_hash, by_lane), []).append(position)
            self._tables[by_hash, by_lane] = table
        return table

    def _key(self, position: int, by_hash: bool, by_lane: bool) -> _Key:
        node, hash = self._nodes[position], self._hashes[position]
        return node.kind, node.name, hash if by_hash else None, node.lane if by_lane else None


class _KeyedNodes(UserDict[str, Node]):
    """A dict of nodes by id, in which they can also be looked up by `key(node)`."""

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
