"""Remarks: the `playhead.note` and `playhead.check` calls that a node stores."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from typing import Literal, NamedTuple

from playhead.envelope import values
from playhead.envelope.values import Json

RemarkKind = Literal["note", "check"]


class Remark(NamedTuple):
    kind: RemarkKind
    name: str
    data: Json
    """A note's value, or whether a check passed."""
    lane: str = ""
    site: str = ""
    time_ns: int = 0


def by_name(remarks: Iterable[Remark], kind: RemarkKind) -> dict[str, list[Json]]:
    """Group the values of one kind of remark by name, in the form that the digest hashes.

    Each group is sorted, since the digest ignores the order of events. The exception is a check
    repeated within one lane: only the order shows which repetition failed.
    """
    grouped: defaultdict[str, list[Remark]] = defaultdict(list)
    for remark in remarks:
        if remark.kind == kind:
            grouped[remark.name].append(remark)
    named = {}
    for name, group in grouped.items():
        named[name] = [remark.data for remark in group]
        if len(group) > 1 and (kind == "note" or len({remark.lane for remark in group}) > 1):
            named[name].sort(key=values.canonical)
    return named
