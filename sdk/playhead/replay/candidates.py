"""Where the matcher keeps recorded nodes, so that a call's cost does not grow with its run."""

from __future__ import annotations

from bisect import bisect_left
from collections import UserDict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence

from playhead.envelope.node import Node


class Queue:
    """Some of a node's children, in order of starting. Used ones drop out as they are met."""

    __slots__ = ("_places", "_siblings")

    def __init__(self, siblings: Sequence[Node]) -> None:
        self._siblings = siblings
        self._places: list[int] = []

    def append(self, place: int) -> None:
        self._places.append(place)

    def put_back(self, place: int) -> None:
        at = bisect_left(self._places, place)
        if at == len(self._places) or self._places[at] != place:
            self._places.insert(at, place)

    def unused(self, used: set[str]) -> Iterator[Node]:
        at = 0
        while at < len(self._places):
            if (node := self._siblings[self._places[at]]).id in used:
                del self._places[at]
            else:
                yield node
                at += 1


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
