"""Finds where two values first differ, and shows the changed words."""

from __future__ import annotations

import difflib
import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from playhead.envelope import values
from playhead.envelope.node import CONTEXT
from playhead.envelope.truncate import shortened
from playhead.envelope.values import Json

Path = tuple[str | int, ...]

_WORD = re.compile(r"\w+(?:[-.'@/]\w+)*|\s+|.", re.S)
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_CONTEXT = 36
_LONGEST_CHANGE = 160
_MAX_CHANGES = 4
_MAX_WORDS = 400
_WINDOW = 1_000
_LONGEST_REORDERED = 1_000_000


class _Absent:
    """The side of a difference that has no such key or item."""


ABSENT = _Absent()


@dataclass(frozen=True)
class Difference:
    path: Path
    recorded: Json
    now: Json
    lists: tuple[tuple[list[Json], list[Json]], ...] = field(default=(), compare=False, repr=False)
    """Both sides of each list that the path leads through."""

    @property
    def only_reordered(self) -> bool:
        """Whether both sides have the same words or items, as when a set is in another order."""
        for then, now in self.lists:
            if len(then) == len(now) and sorted(map(repr, then)) == sorted(map(repr, now)):
                return True
        old_text, new_text = _text(self.recorded), _text(self.now)
        if len(old_text) != len(new_text) or len(old_text) > _LONGEST_REORDERED:
            return False
        old, new = _WORD.findall(old_text), _WORD.findall(new_text)
        return old != new and sorted(old) == sorted(new)

    def lines(self) -> tuple[str, str]:
        """Both sides, with `[-removed-]` and `{+added+}` words in a little context."""
        quote = isinstance(self.recorded, str) != isinstance(self.now, str)
        old, new = _text(self.recorded, quote), _text(self.now, quote)
        if self.recorded is ABSENT:
            return "(nothing)", "{+" + printable(_clip(new)) + "+}"
        if self.now is ABSENT:
            return "[-" + printable(_clip(old)) + "-]", "(nothing)"
        # Only the surroundings of the first change are shown, so only they are split into words.
        start = max(_shared_length(old, new) - _WINDOW, 0)
        marked = _mark_changes(
            *(_WORD.findall(text[start : start + 8 * _WINDOW]) for text in (old, new))
        )
        return printable(marked[0]), printable(marked[1])


def first_difference(
    recorded: Json, now: Json, alike: Callable[[str, Json], bool] | None = None
) -> Difference | None:
    """Compare two stored values. `alike` may accept a value in place of a recorded string."""
    old, new = values.comparable(recorded), values.comparable(now)
    exact = _walk((), old, new, alike)
    if exact is None:
        return None
    # Paths read better without the codec's tags, but a change of type shows only with them.
    return _walk((), values.plain(old), values.plain(new), alike) or exact


def path_text(path: Path) -> str:
    """Spell a path as `messages[3].content`."""
    steps = (
        f"[{step}]" if isinstance(step, int) else f".{step}" for step in path if step != CONTEXT
    )
    return printable("".join(steps).removeprefix("."))


def printable(text: str) -> str:
    """Escape what a terminal would act on, so that recorded text stays text."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def _walk(
    path: Path, old: Json, new: Json, alike: Callable[[str, Json], bool] | None
) -> Difference | None:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in {**old, **new}:
            if found := _walk((*path, key), old.get(key, ABSENT), new.get(key, ABSENT), alike):
                return found
        return None
    if isinstance(old, list) and isinstance(new, list):
        for index in range(max(len(old), len(new))):
            pair = (side[index] if index < len(side) else ABSENT for side in (old, new))
            if found := _walk((*path, index), next(pair), next(pair), alike):
                return replace(found, lists=(*found.lists, (old, new)))
        return None
    if isinstance(old, str):
        same = old == new or (alike is not None and new is not ABSENT and alike(old, new))
    else:
        same = type(old) is type(new) and repr(old) == repr(new)
    return None if same else Difference(path, old, new)


def _text(value: Json, quote: bool = False) -> str:
    if value is ABSENT:
        return ""
    return value if isinstance(value, str) and not quote else json.dumps(value, ensure_ascii=False)


def _shared_length(old: str, new: str) -> int:
    """How much the two have in common from the start, to within a window."""
    length = 0
    while length < len(old) and old[length : length + _WINDOW] == new[length : length + _WINDOW]:
        length += _WINDOW
    return length


def _clip(text: str) -> str:
    return shortened(text, _LONGEST_CHANGE)


def _mark_changes(old: list[str], new: list[str]) -> tuple[str, str]:
    same = next((i for i, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), None)
    same = min(len(old), len(new)) if same is None else same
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
