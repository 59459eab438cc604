"""Finds where two values differ, and which words changed there."""

import difflib
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from playhead.envelope import values
from playhead.envelope.difference import (
    ABSENT,
    Difference,
    Path,
    common_ends,
    first_difference,
    walk_differences,
)
from playhead.envelope.values import Json

_WORD = re.compile(r"\w+(?:[-.:/+]\w+)*")
_MAX_DIFFERENCES = 60
_MAX_MATCHED = 600
"""The most words given to difflib, which is quadratic. Longer texts are compared as multisets."""


class WordEdit(NamedTuple):
    """Consecutive words of A (`old`) and the words that replace them in B (`new`)."""

    old: tuple[str, ...]
    new: tuple[str, ...]
    context: tuple[str, ...] = ()
    """The unchanged word on either side, and the key of the field that holds the text."""


def differences(path: Path, old: Json, new: Json) -> list[Difference]:
    """Return the first places where two stored values differ. Their paths begin with `path`."""
    plain = values.plain(old), values.plain(new)
    walk = walk_differences(*plain, path, strict_types=False, align_lists=True)
    found = list(islice(walk, _MAX_DIFFERENCES))
    if not found and (typed := first_difference(old, new)):  # Only a type differs.
        return [Difference((*path, *typed.path), typed.recorded, typed.now)]
    return found


def words(value: Json) -> list[str]:
    """Return the words in a JSON value or a text. Escaped whitespace separates words too."""
    if value is ABSENT:
        return []
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return _WORD.findall(re.sub(r"\\+[nrt]", " ", text))


def edits(found: Iterable[Difference]) -> list[WordEdit]:
    return [
        edit._replace(context=(*edit.context, *map(str, each.path[-1:])))
        for each in found
        for edit in _edits(words(each.recorded), words(each.now))
    ]


def _edits(old: list[str], new: list[str]) -> Iterator[WordEdit]:
    start, stop = common_ends(old, new)
    start, stop = max(start - 1, 0), max(stop - 1, 0)
    old, new = old[start : len(old) - stop], new[start : len(new) - stop]
    if max(len(old), len(new)) > _MAX_MATCHED:
        removed, added = Counter(old) - Counter(new), Counter(new) - Counter(old)
        yield WordEdit(tuple(removed or old), tuple(added or new))
        return
    for tag, i, next_i, j, next_j in difflib.SequenceMatcher(None, old, new, False).get_opcodes():
        if tag != "equal":
            context = (*old[max(i - 1, 0) : i], *old[next_i : next_i + 1])
            yield WordEdit(tuple(old[i:next_i]), tuple(new[j:next_j]), context)


def changed_words(found: Iterable[WordEdit]) -> tuple[set[str], set[str]]:
    """Return the changed words of A and those of B, in lower case."""
    old: set[str] = set()
    new: set[str] = set()
    for edit in found:
        old.update(map(str.lower, edit.old))
        new.update(map(str.lower, edit.new))
    return old, new


def only_reordered(found: Sequence[WordEdit]) -> bool:
    """Return whether the edits only move words, without adding or removing any."""
    old, new = (Counter(word for edit in found for word in edit[side]) for side in range(2))
    return bool(old) and old == new
