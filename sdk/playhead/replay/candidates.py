"""Where the matcher keeps recorded nodes, so that a call's cost does not grow with its run."""

from __future__ import annotations

from bisect import bisect_left
from collections import UserDict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from operator import neg

from playhead.envelope.node import Node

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
