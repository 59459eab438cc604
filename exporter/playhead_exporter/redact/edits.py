"""Replacements in a text, held by position so that they can be split over a stream's chunks."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, Protocol

from playhead_exporter.redact.pseudonyms import PSEUDONYM


class Edit(NamedTuple):
    start: int
    end: int
    replacement: str


class Detector(Protocol):
    """Finds one class of sensitive data in plain text. `Scanner` handles formats and streams."""

    def find(self, text: str) -> Iterable[Edit]:
        """Return edits that redact `text`, in any order. None may need escaping in JSON."""


def merge_edits(edits: Iterable[Edit]) -> list[Edit]:
    """Sort the edits, and combine those that overlap."""
    result: list[Edit] = []
    for edit in sorted(edits, key=lambda edit: (edit.start, -edit.end)):
        if not result or edit.start >= result[-1].end:
            result.append(edit)
        elif edit.end > result[-1].end:
            result[-1] = result[-1]._replace(end=edit.end)
    return result


def apply_edits(text: str, edits: Sequence[Edit]) -> str:
    """Apply sorted, disjoint edits. Return `text` itself if they change nothing."""
    if not edits:
        return text
    parts: list[str] = []
    position = 0
    for start, end, replacement in edits:
        parts += text[position:start], replacement
        position = end
    result = "".join(parts) + text[position:]
    return text if result == text else result


def shift_edits(edits: Iterable[Edit], offset: int) -> list[Edit]:
    return [Edit(start + offset, end + offset, replacement) for start, end, replacement in edits]


def position_map(cuts: Sequence[int], removed: Sequence[int]) -> Callable[[int], int]:
    """Return a function that maps a position in a shortened text to its position in the original.

    `removed[i]` is the total of characters cut before position `cuts[i]` of the shortened text.
    """
    return lambda index: index + removed[bisect_right(cuts, index) - 1]


def edit_between(old: str, new: str, offset: int) -> Edit:
    """Return the smallest single edit that turns `old`, which is at `offset`, into `new`."""
    head = _shared_length(old, new)
    tail = _shared_length(old[head:][::-1], new[head:][::-1])
    # A pseudonym may share letters with its value, and must not be split between two pieces.
    for found in PSEUDONYM.finditer(new):
        if found.start() < head < found.end():
            head = found.start()
        if found.start() < len(new) - tail < found.end():
            tail = len(new) - found.end()
    return Edit(offset + head, offset + len(old) - tail, new[head : len(new) - tail])


def _shared_length(one: str, other: str) -> int:
    """Return the length of the common prefix, by bisection so that the comparing is done in C."""
    low, high = 0, min(len(one), len(other))
    while low < high:
        middle = (low + high + 1) // 2
        if one[low:middle] == other[low:middle]:
            low = middle
        else:
            high = middle - 1
    return low
