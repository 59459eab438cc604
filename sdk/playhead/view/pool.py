"""Packs JSON data so that what repeats is stored once. `scripts/pool.js` reads it back.

A chat history repeats on every turn, so equal values share an entry, and lists and long texts
share their beginnings. Text stays readable, so that a file can be searched before it is sent.

An entry is a JSON scalar, or a list of a tag and the indexes of earlier entries:

    ["list", before, item...]   the items of the list `before` (none if -1), and then these
    ["dict", keys, value...]    `keys` is a list
    ["text", pieces]            `pieces` is a list of texts to join
    ["number", spelling]        one that JavaScript would round, or spell in another way
"""

from collections.abc import Hashable, Iterator
from typing import Any

_BLOCK = 16
_PIECE = 512
_MAX_DEPTH = 120
_EXACT_BITS = 53


class Pool:
    """Collects JSON values into `entries`, storing each repeated part once."""

    def __init__(self) -> None:
        self.entries: list[Any] = []
        self._indexes: dict[Hashable, int] = {}

    def add(self, value: Any, depth: int = 0) -> int:
        """Add a value, and return the index of its entry."""
        if isinstance(value, str):
            return self._text(value)
        if depth > _MAX_DEPTH:
            return self._intern("<nested too deeply to show>")
        if isinstance(value, dict):
            keys = self._list([self._text(str(key)) for key in value])
            return self._intern(("dict", keys, *[self.add(x, depth + 1) for x in value.values()]))
        if isinstance(value, list | tuple):
            return self._list([self.add(item, depth + 1) for item in value])
        if value is None or isinstance(value, bool):
            return self._intern(value, key=(value,))  # True would be taken for 1.
        if isinstance(value, int) and value.bit_length() <= _EXACT_BITS:
            return self._intern(value)
        return self._intern(("number", _number_text(value)))

    def _text(self, text: str) -> int:
        if (known := self._indexes.get(text)) is not None:
            return known
        if len(text) <= _PIECE or len(pieces := list(_pieces(text))) == 1:
            return self._intern(text)
        return self._intern(("text", self._list([self._intern(x) for x in pieces])), key=text)

    def _list(self, indexes: list[int]) -> int:
        before = -1
        for start in range(0, len(indexes) or 1, _BLOCK):
            before = self._intern(("list", before, *indexes[start : start + _BLOCK]))
        return before

    def _intern(self, entry: Hashable, key: Hashable = None) -> int:
        index = self._indexes.setdefault(entry if key is None else key, len(self.entries))
        if index == len(self.entries):
            self.entries.append(entry)
        return index


def _pieces(text: str) -> Iterator[str]:
    """Split a long text at line ends, such that appending to it leaves earlier pieces unchanged."""
    start = 0
    while start < len(text):
        end = text.find("\n", start + _PIECE) + 1 or len(text)
        yield text[start:end]
        start = end


def _number_text(number: object) -> str:
    try:
        return repr(number)
    except ValueError:  # Python limits the decimal digits of an integer.
        return f"{number:#x}"
