"""Binds the personal data that a program supplies in replay to the recorded pseudonyms.

Replay has no key, so each value first gets a *provisional* pseudonym. Where that stands in the
place of a recorded one, the two are bound for the rest of the replay, one to one.
"""

from __future__ import annotations

import contextlib
import json
import os
import re
from collections.abc import Callable, Iterable, Mapping
from itertools import dropwhile
from typing import Any, NamedTuple

from playhead.envelope.node import Node
from playhead.envelope.recording import Recording
from playhead.envelope.values import Json
from playhead.recorder.lock import process_lock
from playhead.recorder.redaction import Pseudonym
from playhead.replayer.matching.pseudonym_alignment import (
    aligned,
    pseudonyms_in,
    pseudonyms_of,
    rule_of,
    stem,
    stored_in,
    swapped,
    texts_in,
)
from playhead_exporter.redact import PSEUDONYM, Pseudonyms

Table = Mapping[str, str]
"""Recorded pseudonyms by the provisional ones that they are to replace."""

# A pseudonym may be inside any number of layers of JSON, so a value that needs escaping stays one.
_ESCAPED = re.compile(r'["\\\x00-\x1f\ud800-\udfff]')
_KNOWN_BY_LOOK = ("email", "iban")


class _Supplied(NamedTuple):
    rule: str
    value: str


class Bindings:
    def __init__(self, recording: Recording) -> None:
        self.recorded = frozenset(each for node in recording.nodes for each in pseudonyms_of(node))
        self.may_be_plain = any(rule_of(each) not in _KNOWN_BY_LOOK for each in self.recorded)
        """Whether the recording hides a value that replay's own rules may not find."""
        self._recording = recording
        self.unchecked: list[str] = []
        self.changed: list[str] = []
        """The values that the key shows to be other than the recorded ones."""
        self.keyed: Pseudonym | None = None
        """Gives pseudonyms under the recording's own key, if that is at hand."""
        self._provisional = Pseudonyms(os.urandom(32))
        self._lock = process_lock()
        self._supplied: dict[str, _Supplied] = {}
        self._bound: dict[str, str] = {}
        self._taken: set[str] = set()
        self._held: set[str] = set()
        """The pseudonyms that the program has been given as they are."""
        self._given_back: dict[str, str] = {}

    def pseudonym(self, rule: str, value: str) -> str:
        """For the replay's redactor."""
        provisional = self._provisional(rule, value)
        self._supplied.setdefault(stem(provisional), _Supplied(rule, value))
        return provisional

    def apply(self, data: Any, proposal: Table | None = None) -> Any:
        """The data with what is bound, and what is proposed, under its recorded pseudonyms."""
        return swapped(swapped(data, self._bound), proposal or {})

    def align(self, recorded: Json, now: Json) -> Any:
        """Return `now` with the recorded pseudonyms in the same positions. Binds nothing."""
        now = self.apply(now)
        return self.apply(now, self.by_position(recorded, now))

    def hide_plain_values(self, recorded: Any, now: Any) -> Any:
        """`now` with a pseudonym for each plain text that may be what `recorded` hides there."""
        if not self.may_be_plain:
            return now
        return self.apply(covered(recorded, now, self._cover))

    def _cover(self, old: str, text: str) -> str | None:
        """Any change of the code could put text in a pseudonym's place, so this wants evidence.

        The key gives it. So does a text that the run stored before it learnt to hide it.
        """
        rule, value = rule_of(old), text
        if rule in _KNOWN_BY_LOOK or PSEUDONYM.search(text):
            return None
        with contextlib.suppress(ValueError):
            value = json.loads(f'"{text}"')
        if (bound := self._bound.get(stem(self._provisional(rule, value)))) is not None:
            fits = bound == old
        elif self.keyed is not None:
            fits = stem(self.keyed(rule, value)) == old
        else:
            fits = was_learnt_late(self._recording, old, value)
        return self.pseudonym(rule, value) if fits else None

    def unbound_in(self, data: Any) -> set[str]:
        if len(self._supplied) == len(self._bound):
            return set()
        return {p for p in pseudonyms_in(data) if p in self._supplied and p not in self._bound}

    def by_key(self, unbound: Iterable[str]) -> Table:
        return self._one_to_one((self._under_key(each) or "", each) for each in unbound)

    def _under_key(self, provisional: str) -> str | None:
        return stem(self.keyed(*self._supplied[provisional])) if self.keyed else None

    def by_position(self, recorded: Json, now: Json) -> Table:
        return self._one_to_one(aligned(recorded, now))

    def _one_to_one(self, pairs: Iterable[tuple[str, str]]) -> Table:
        table: dict[str, str] = {}
        claimed = set()
        for old, new in pairs:
            is_free = old in self.recorded and old not in self._taken and old not in claimed
            is_open = new in self._supplied and new not in self._bound and new not in table
            if is_free and is_open and rule_of(old) == rule_of(new) and self._may_be(old, new):
                table[new] = old
                claimed.add(old)
        return table

    def _may_be(self, old: str, new: str) -> bool:
        """A made-up value may stand in for a real one. The key tells that from a mix-up: the
        value has another place in the recording, or the program holds the right one as well.
        """
        keyed = self._under_key(new)
        return keyed in (None, old) or not (keyed in self.recorded or old in self._held)

    def bind(self, proposal: Table, node: Node, side: str) -> None:
        with self._lock:
            for new, old in self._one_to_one((old, new) for new, old in proposal.items()).items():
                self._bound[new] = old
                self._taken.add(old)
                (rule, value), keyed = self._supplied[new], self._under_key(new)
                if old not in self._held and not _ESCAPED.search(value):
                    self._given_back[old] = value
                what = f"{node.selector}: a value in its {side} ({rule})"
                if keyed is None:
                    self.unchecked.append(f"{what} was bound to {old}, the pseudonym in its place")
                elif keyed != old:
                    self.changed.append(f"{what} is not the recorded one, and was bound to {old}.")

    def note_held(self, data: Any) -> None:
        if self.recorded:
            self._held.update(pseudonyms_in(data))

    def restore(self, data: Any) -> Any:
        """Recorded data as a stub hands it over: with the program's own values back in it.

        A program that has had a value as its pseudonym keeps getting that, so that what it is
        given always compares equal to what it was given before.
        """
        if not self.recorded:
            return data
        with self._lock:
            self.note_held(data)
            return swapped(data, self._given_back)


Cover = Callable[[str, str], str | None]
"""Given a recorded pseudonym and a text, what replaces the text if it can be the hidden value."""

_SHORTEST, _LONGEST = 5, 500


def was_learnt_late(recording: Recording, pseudonym: str, value: str) -> bool:
    """Whether the run stored this text at first, and passed it to no call once it hid that."""
    whole = re.compile(rf"(?<![A-Za-z0-9]){re.escape(value)}(?![A-Za-z0-9])")

    def is_in(data: Any) -> bool:
        return any(value in text and whole.search(text) for text in texts_in(data))

    inputs = (node.input_data for node in recording.nodes)
    return (
        len(value) >= _SHORTEST
        and any(is_in(stored_in(node)) for node in recording.nodes)
        and not any(
            map(is_in, dropwhile(lambda data: pseudonym not in pseudonyms_in(data), inputs))
        )
    )


def covered(recorded: Any, now: Any, cover: Cover) -> Any:
    """`now` with such texts replaced. What has none is the same object."""
    if isinstance(recorded, str) and isinstance(now, str):
        text = now if recorded == now else _covered_text(recorded, now, cover)
        return now if text in (None, now) else text
    if isinstance(recorded, dict) and isinstance(now, dict):
        members = {key: covered(recorded.get(key), now[key], cover) for key in now}
        return now if all(members[key] is now[key] for key in now) else members
    if isinstance(recorded, list | tuple) and isinstance(now, list | tuple):
        items = [covered(old, new, cover) for old, new in zip(recorded, now, strict=False)]
        if all(item is new for item, new in zip(items, now, strict=False)):
            return now
        return getattr(type(now), "_make", type(now))([*items, *now[len(items) :]])
    return now


def _covered_text(recorded: str, now: str, cover: Cover) -> str | None:
    """None unless the text around the pseudonyms agrees. It never goes back, so it is linear."""
    slots = list(PSEUDONYM.finditer(recorded))
    if not slots or not now.startswith(head := recorded[: slots[0].start()]):
        return None
    pieces, at = [head], len(head)
    for slot, following in zip(slots, [*slots[1:], None], strict=True):
        tail = recorded[slot.end() : following.start() if following else None]
        if found := PSEUDONYM.match(now, at):
            ends = [found.end()]
        elif following is None:
            ends = [len(now) - len(tail)]
        else:
            ends = list(range(at + 1, min(at + _LONGEST, len(now)) + 1))
        for end in ends:
            fits = at < end <= at + _LONGEST and now.startswith(tail, end)
            if fits and (piece := found[0] if found else cover(stem(slot[0]), now[at:end])):
                break
        else:
            return None
        pieces += piece, tail
        at = end + len(tail)
    return "".join(pieces) if at == len(now) else None
