"""Checks whether a change is explained by the clock and random values that the two runs read."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from playhead.analysis.diff import changes, entropy_forms
from playhead.analysis.diff.calls import DiffCall
from playhead.analysis.diff.changes import WordEdit
from playhead.analysis.diff.events import DiffEvent
from playhead.envelope.values import Json

_TOKEN = re.compile(r"(?=[\w+/-]*\d)(?=[\w+/-]*[A-Za-z])[\w+/-]{8,}")
_LONG_FRACTION = re.compile(r"\d*\.\d{6,}")
_MAX_PICK_BITS = 9
_MAX_EDITS = 40
_MAX_SHOWN = 3


@dataclass(frozen=True)
class Series:
    """The values that one function read from one source, such as `time.time`, in A and in B."""

    source: str
    function: str
    old: Sequence[Json]
    new: Sequence[Json]

    def __str__(self) -> str:
        places = enumerate(zip(self.old, self.new, strict=False))
        start = next((index for index, (a, b) in places if a != b), 0)
        old, new = (self._listed(side[start:]) for side in (self.old, self.new))
        return f"{self.source}, read in {self.function}, gave {old} in A and {new} in B"

    def _listed(self, values: Sequence[Json]) -> str:
        shown = (entropy_forms.readable(self.source, value)[:80] for value in values[:_MAX_SHOWN])
        return ", ".join(shown) + (", …" if len(values) > _MAX_SHOWN else "")

    @property
    def is_small_pick(self) -> bool:
        """Whether the values could be different picks from a few options, as in `random.choice`.

        Any NumPy source counts, whatever its range.
        """
        if self.source != "random.getrandbits":
            return self.source.startswith("numpy")
        drawn = (*self.old, *self.new)
        if not all(type(each) is int and 1 < each < 2 << _MAX_PICK_BITS for each in drawn):
            return False
        # `random` repeats a draw that is out of range, so both runs may have picked the same.
        accepted = set(self.old) & set(self.new) & {self.old[-1], self.new[-1]}
        ceiling = {marked.bit_length(): marked for marked in accepted}
        kept = [
            [each for each in side if each <= ceiling.get(each.bit_length(), each)]
            for side in (self.old, self.new)
        ]
        return len(self.old) == len(self.new) == 1 or kept[0] != kept[1] or len(kept[0]) > 1


def differing_series(
    old: Sequence[DiffCall], new: Sequence[DiffCall], event: DiffEvent | None = None
) -> list[Series]:
    """Return the clock and random reads that differ between the runs, up to `event` if given."""
    in_a = _read(old, event.a if event else None, event)
    in_b = _read(new, event.b if event else None, event)
    return [
        Series(*key, read, in_b[key])
        for key, read in in_a.items()
        if read and in_b.get(key) and read != in_b[key]
    ]


def _read(
    calls: Sequence[DiffCall], own: DiffCall | None, event: DiffEvent | None
) -> dict[tuple[str, str], list[Json]]:
    read: defaultdict[tuple[str, str], list[Json]] = defaultdict(list)
    above = {call.identity for call in event.call.lineage()} if event else set()
    hidden: set[DiffCall] = set()
    for call in calls:
        if event:
            # What a tool reads can reach the program only through its result.
            inside = call.identity in above and call.identity != event.call.identity
            if call.parent in hidden or not (call.executes or inside):
                hidden.add(call)
                continue
            if own and call.started >= event.time_in(own):
                continue
        for draws in call.node.entropy:
            read[draws.source, draws.function] += draws.values
    return read


def visible_series(
    series: Sequence[Series], edits: Sequence[WordEdit]
) -> tuple[list[Series], bool]:
    """Return the series whose values appear in the edits, and whether they explain every edit."""
    found: dict[int, Series] = {}
    whole = True
    pooled = [*series, *_pooled_clocks(series)]
    for edit in edits[:_MAX_EDITS]:
        for index, each in enumerate(pooled):
            if entropy_forms.appears_in(each.source, each.old, each.new, edit):
                found[index] = each
                break
        else:
            whole = False
    return list(found.values()), whole


def _pooled_clocks(series: Sequence[Series]) -> Iterator[Series]:
    """Merge each clock's series, since an interval may start in one function and end in another."""
    for source in filter(entropy_forms.is_clock, dict.fromkeys(each.source for each in series)):
        if len(group := [each for each in series if each.source == source]) > 1:
            old = [value for each in group for value in each.old]
            new = [value for each in group for value in each.new]
            functions = " and ".join(each.function for each in group[:_MAX_SHOWN])
            yield Series(source, functions, old, new)


def plausible_series(
    series: Sequence[Series], edits: Sequence[WordEdit], shuffled_calls: bool
) -> Series | None:
    """Return random values that could explain the edits without appearing in them, or None."""
    reordered = changes.only_reordered(edits)
    for each in series:
        if each.is_small_pick and (reordered or not shuffled_calls) and _could_pick(each, edits):
            return each
    for edit in edits:
        if len(edit.old) == len(edit.new) == 1:
            fitting = (each for each in series if _could_make(each, edit.old[0], edit.new[0]))
            if found := next(fitting, None):
                return found
    return None


def _could_pick(series: Series, edits: Sequence[WordEdit]) -> bool:
    """Return whether the random draws in `series` could have chosen the words that changed.

    If one number changed, it must have moved by a round multiple of the draws' difference.
    """
    if len(edits) != 1 or not series.source.startswith("random."):
        return True
    old, new = (entropy_forms.numbers(" ".join(side)) for side in (edits[0].old, edits[0].new))
    if len(old) != 1 or len(new) != 1 or series.old[-1].bit_length() <= 4:
        return True  # So small a range may be indexes into a list of numbers.
    moved = new[0].value - old[0].value
    steps = {b - a for a in series.old[-20:] for b in series.new[-20:] if a != b}
    return any(moved / step in (1, 2, 5, 10, 100, 1000) for step in steps)


def _could_make(series: Series, old: str, new: str) -> bool:
    """Return whether two words look generated from random values, such as hashes or tokens."""
    if _LONG_FRACTION.fullmatch(old) and _LONG_FRACTION.fullmatch(new):
        return series.source.startswith("random.")
    if len(old) != len(new) or sum(a != b for a, b in zip(old, new, strict=True)) < 6:
        return False
    if series.source.startswith("random.") and len(series.old) == len(series.new) >= 6:
        return len(series.old) <= len(old)
    scrambled = all(len(re.findall(r"\d+|[a-z]+|[A-Z]+", word)) >= 4 for word in (old, new))
    dated = re.search(r"\d{4}-?\d\d-?\d\d", old) and re.search(r"\d{4}-?\d\d-?\d\d", new)
    return scrambled and not dated and bool(_TOKEN.fullmatch(old) and _TOKEN.fullmatch(new))
