"""Finds where two stored values differ, and formats a difference for a terminal."""

from __future__ import annotations

import difflib
import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import zip_longest

from playhead.envelope import values
from playhead.envelope.node import CONTEXT
from playhead.envelope.truncate import shortened
from playhead.envelope.values import Json

Path = tuple[str | int, ...]
_ListPairs = tuple[tuple[list[Json], list[Json]], ...]
_Alike = Callable[[str, Json], bool]

_WORD = re.compile(r"\w+(?:[-.'@/]\w+)*|\s+|.", re.S)
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
# Each process gives a secret another tag.
_TAGGED, _UNTAGGED = re.compile(r"\[REDACTED:\w+-[0-9a-f]{8}-[\w-]+\]"), "[REDACTED:credentials]"
_CONTEXT = 36
_MAX_CHANGE_LENGTH = 160
_MAX_CHANGES = 4
_MAX_WORDS = 400
_WINDOW = 1_000
_MAX_REORDERED_LENGTH = 1_000_000


class _Absent:
    """The type of `ABSENT`, the value on the side of a difference that lacks the key or item."""


ABSENT = _Absent()


@dataclass(frozen=True)
class Difference:
    """One place where two values differ: its path, the recorded value and the new value."""

    path: Path
    recorded: Json
    now: Json
    lists: _ListPairs = field(default=(), compare=False, repr=False)
    """The recorded and the new version of each list that the path leads through."""

    @property
    def only_reordered(self) -> bool:
        """Whether the sides differ only in the order of words or items, as two printed sets may."""
        for then, now in self.lists:
            if len(then) == len(now) and sorted(map(repr, then)) == sorted(map(repr, now)):
                return True
        old_text, new_text = _text(self.recorded), _text(self.now)
        if len(old_text) != len(new_text) or len(old_text) > _MAX_REORDERED_LENGTH:
            return False
        old, new = _WORD.findall(old_text), _WORD.findall(new_text)
        return old != new and sorted(old) == sorted(new)

    def lines(self) -> tuple[str, str]:
        """Return a line for each side, marking `[-removed-]` and `{+added+}` words in context."""
        quote = isinstance(self.recorded, str) != isinstance(self.now, str)
        old, new = _text(self.recorded, quote), _text(self.now, quote)
        if self.recorded is ABSENT:
            return "(nothing)", "{+" + printable(_clip(new)) + "+}"
        if self.now is ABSENT:
            return "[-" + printable(_clip(old)) + "-]", "(nothing)"
        # Only the surroundings of the first change are shown, so only they are split into words.
        start = max(_common_prefix_length(old, new) - _WINDOW, 0)
        words = (_WORD.findall(text[start : start + 8 * _WINDOW]) for text in (old, new))
        old, new = _mark_changes(*words)
        return printable(old), printable(new)


def first_difference(recorded: Json, now: Json, alike: _Alike | None = None) -> Difference | None:
    """Return the first place where two stored values differ, or None if they are the same.

    `alike(recorded_string, value)` may return True to accept a value in place of that string.
    """
    old, new = values.comparable(recorded), values.comparable(now)
    if (exact := next(walk_differences(old, new, alike=alike), None)) is None:
        return None
    # Paths read better without the codec's tags, but a change of type shows only with them.
    return next(walk_differences(values.plain(old), values.plain(new), alike=alike), exact)


def walk_differences(
    old: Json,
    new: Json,
    path: Path = (),
    *,
    strict_types: bool = True,
    align_lists: bool = False,
    alike: _Alike | None = None,
) -> Iterator[Difference]:
    """Yield each place where two JSON values differ, depth first. Paths begin with `path`.

    With `strict_types`, 1, 1.0 and True all differ, and `alike` applies; without it, `==` decides.
    With `align_lists`, the items after an insertion or a removal do not count as changed.
    """
    pending: list[tuple[Path, Json, Json, _ListPairs]] = [(path, old, new, ())]
    while pending:
        path, old, new, lists = pending.pop()
        if not strict_types and old == new:
            continue
        if isinstance(old, dict) and isinstance(new, dict):
            for key in reversed({**old, **new}):
                pending.append(((*path, key), old.get(key, ABSENT), new.get(key, ABSENT), lists))
        elif isinstance(old, list) and isinstance(new, list):
            start, stop = common_ends(old, new) if align_lists else (0, 0)
            middles = old[start : len(old) - stop], new[start : len(new) - stop]
            items = list(enumerate(zip_longest(*middles, fillvalue=ABSENT), start))
            lists = ((old, new), *lists)
            pending += [((*path, index), a, b, lists) for index, (a, b) in reversed(items)]
        elif not (strict_types and _is_same(old, new, alike)):
            yield Difference(path, old, new, lists)


def common_ends(old: list[Json], new: list[Json]) -> tuple[int, int]:
    """Return how many items two lists share at their start, and how many more at their end."""
    shorter = min(len(old), len(new))
    start = next((i for i in range(shorter) if old[i] != new[i]), shorter)
    stop = next((i for i in range(shorter - start) if old[~i] != new[~i]), shorter - start)
    return start, stop


def path_text(path: Path) -> str:
    """Format a path as `messages[3].content`."""
    steps = (f"[{key}]" if isinstance(key, int) else f".{key}" for key in path if key != CONTEXT)
    return printable("".join(steps).removeprefix("."))


def printable(text: str) -> str:
    """Escape control characters, so that printing recorded text cannot affect a terminal."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def _is_same(old: Json, new: Json, alike: _Alike | None) -> bool:
    if isinstance(old, str):
        if isinstance(new, str) and old != new and "[REDACTED:" in old:
            old, new = _TAGGED.sub(_UNTAGGED, old), _TAGGED.sub(_UNTAGGED, new)
        return old == new or (alike is not None and new is not ABSENT and alike(old, new))
    return type(old) is type(new) and repr(old) == repr(new)


def _text(value: Json, quote: bool = False) -> str:
    if value is ABSENT:
        return ""
    return value if isinstance(value, str) and not quote else json.dumps(value, ensure_ascii=False)


def _common_prefix_length(old: str, new: str) -> int:
    """Return the length of the common prefix, rounded to a multiple of `_WINDOW`."""
    length = 0
    while length < len(old) and old[length : length + _WINDOW] == new[length : length + _WINDOW]:
        length += _WINDOW
    return length


def _clip(text: str) -> str:
    return shortened(text, _MAX_CHANGE_LENGTH)


def _mark_changes(old: list[str], new: list[str]) -> tuple[str, str]:
    same, _ = common_ends(old, new)
    lead = "".join(old[:same])
    lead = "… " + lead[-_CONTEXT:].lstrip() if len(lead) > _CONTEXT else lead
    # The matcher is quadratic, and only the first few changes are shown.
    cut = max(len(old), len(new)) > same + _MAX_WORDS
    old, new = old[same : same + _MAX_WORDS], new[same : same + _MAX_WORDS]
    steps = difflib.SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
    if cut and len(steps) > 2 and steps[-1][0] != "equal":
        steps.pop()  # An artefact of the cut.
    left, right = [lead], [lead]
    shown = steps[: 2 * _MAX_CHANGES]
    for index, (tag, old_from, old_to, new_from, new_to) in enumerate(shown, 1):
        removed, added = "".join(old[old_from:old_to]), "".join(new[new_from:new_to])
        if tag != "equal":
            left.append(f"[-{_clip(removed)}-]" if removed else "")
            right.append(f"{{+{_clip(added)}+}}" if added else "")
            continue
        if index == len(shown) and (len(removed) > _CONTEXT or len(steps) > index):
            removed = removed[:_CONTEXT].rstrip() + " …"
        elif len(removed) > 2 * _CONTEXT:
            removed = f"{removed[:_CONTEXT]} … {removed[-_CONTEXT:]}"
        left.append(removed)
        right.append(removed)
    return "".join(left), "".join(right)
