"""Where two values differ, and in which words."""

from __future__ import annotations

import difflib
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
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
"""The matcher is quadratic. Longer stretches are compared as bags of words."""


class Edit(NamedTuple):
    """Words that one run has where the other has others."""

    old: tuple[str, ...]
    new: tuple[str, ...]
    beside: tuple[str, ...] = ()
    """The unchanged word on either side, and the key that holds them."""


def differences(path: Path, old: Json, new: Json) -> list[Difference]:
    """Return the first places where two stored values differ. Their paths begin with `path`."""
    plain = values.plain(old), values.plain(new)
    walk = walk_differences(*plain, path, strict_types=False, align_lists=True)
    found = list(islice(walk, _MAX_DIFFERENCES))
    if not found and (typed := first_difference(old, new)):  # Only a type differs.
        return [Difference((*path, *typed.path), typed.recorded, typed.now)]
    return found


def words(value: Json) -> list[str]:
    """Those of plain data, or of text that may hold JSON with its escapes."""
    if value is ABSENT:
        return []
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return _WORD.findall(re.sub(r"\\+[nrt]", " ", text))


def edits(found: Iterable[Difference]) -> list[Edit]:
    return [
        edit._replace(beside=(*edit.beside, *map(str, each.path[-1:])))
        for each in found
        for edit in _edits(words(each.recorded), words(each.now))
    ]


def _edits(old: list[str], new: list[str]) -> Iterator[Edit]:
    start, stop = common_ends(old, new)
    start, stop = max(start - 1, 0), max(stop - 1, 0)
    old, new = old[start : len(old) - stop], new[start : len(new) - stop]
    if max(len(old), len(new)) > _MAX_MATCHED:
        gone, come = Counter(old) - Counter(new), Counter(new) - Counter(old)
        yield Edit(tuple(gone or old), tuple(come or new))
        return
    for tag, i, next_i, j, next_j in difflib.SequenceMatcher(None, old, new, False).get_opcodes():
        if tag != "equal":
            beside = (*old[max(i - 1, 0) : i], *old[next_i : next_i + 1])
            yield Edit(tuple(old[i:next_i]), tuple(new[j:next_j]), beside)


def sides(found: Iterable[Edit]) -> tuple[set[str], set[str]]:
    """The changed words of each run, in lower case."""
    old: set[str] = set()
    new: set[str] = set()
    for edit in found:
        old.update(map(str.lower, edit.old))
        new.update(map(str.lower, edit.new))
    return old, new


def only_reordered(found: list[Edit]) -> bool:
    old, new = (Counter(word for edit in found for word in edit[side]) for side in range(2))
    return bool(old) and old == new
