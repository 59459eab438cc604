"""Binds the personal data that a program supplies in replay to the recorded pseudonyms.

A replay may lack the recording's key, so each value first gets a *provisional* pseudonym. Where
that is in the position of a recorded one, the two are bound one to one for the rest of the replay.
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
    paired_pseudonyms,
    pseudonyms_in,
    pseudonyms_of,
    rule_of,
    stem,
    stored_in,
    swap,
    texts_in,
)
from playhead_exporter.redact import PSEUDONYM, Pseudonyms

Proposal = Mapping[str, str]
"""Bindings that are not yet final: the recorded pseudonym for each provisional one."""
_Hide = Callable[[str, str], str | None]
"""Given a recorded pseudonym and a text, returns a pseudonym if the text is the hidden value."""

# A value that needs escaping is never restored: its pseudonym may be in any depth of nested JSON.
_ESCAPED = re.compile(r'["\\\x00-\x1f\ud800-\udfff]')
_RECOGNISABLE_RULES = ("email", "iban")
_MIN_LENGTH, _MAX_LENGTH = 5, 500


class _Supplied(NamedTuple):
    rule: str
    value: str


class PseudonymBindings:
    """Maps provisional pseudonyms to recorded ones. `by_*` propose pairs; `bind` commits them."""

    def __init__(self, recording: Recording) -> None:
        # Search the nodes, since the root's list of pseudonyms is incomplete in a killed run.
        self.recorded = frozenset(each for node in recording.nodes for each in pseudonyms_of(node))
        self.may_be_plain = any(rule_of(each) not in _RECOGNISABLE_RULES for each in self.recorded)
        """Whether the replay's redactor may miss a value that has a recorded pseudonym."""
        self._recording = recording
        self.unchecked: list[str] = []
        self.changed: list[str] = []
        """Reports of bound values that, by the pseudonym key, differ from the recorded ones."""
        self.keyed: Pseudonym | None = None
        """Makes pseudonyms with the recording's own key, if that is available."""
        self._provisional = Pseudonyms(os.urandom(32))
        self._lock = process_lock()
        self._supplied: dict[str, _Supplied] = {}
        self._bound: dict[str, str] = {}
        self._taken: set[str] = set()
        self._exposed: set[str] = set()
        """The pseudonyms that the program has seen as pseudonyms, and not as their values."""
        self._originals: dict[str, str] = {}

    def pseudonym(self, rule: str, value: str) -> str:
        """Return the provisional pseudonym of a value. The replay's redactor calls this."""
        provisional = self._provisional(rule, value)
        self._supplied.setdefault(stem(provisional), _Supplied(rule, value))
        return provisional

    def apply(self, data: Any, proposal: Proposal | None = None) -> Any:
        """Return `data` with recorded pseudonyms in place of those that are bound or proposed."""
        return swap(swap(data, self._bound), proposal or {})

    def align(self, recorded: Json, now: Json) -> Any:
        """Return `now` with its pseudonyms replaced by `recorded`'s, by position. Binds none."""
        now = self.apply(now)
        return self.apply(now, self.by_position(recorded, now))

    def hide_plain_values(self, recorded: Any, now: Any) -> Any:
        """Return `now` with its plain values pseudonymised where `recorded` has pseudonyms."""
        if not self.may_be_plain:
            return now
        return self.apply(_hide_in(recorded, now, self._pseudonym_for))

    def _pseudonym_for(self, old: str, text: str) -> str | None:
        """Return a pseudonym for `text`, if there is evidence that it is the value behind `old`.

        Position alone is not enough, since changed code could put any text there. The evidence is
        an earlier binding, the pseudonym key, or `_was_learnt_late`.
        """
        rule, value = rule_of(old), text
        if rule in _RECOGNISABLE_RULES or PSEUDONYM.search(text):
            return None
        with contextlib.suppress(ValueError):
            value = json.loads(f'"{text}"')
        if (bound := self._bound.get(stem(self._provisional(rule, value)))) is not None:
            fits = bound == old
        elif self.keyed is not None:
            fits = stem(self.keyed(rule, value)) == old
        else:
            fits = _was_learnt_late(self._recording, old, value)
        return self.pseudonym(rule, value) if fits else None

    def unbound_in(self, data: Any) -> set[str]:
        if len(self._supplied) == len(self._bound):
            return set()
        return {p for p in pseudonyms_in(data) if p in self._supplied and p not in self._bound}

    def by_key(self, unbound: Iterable[str]) -> Proposal:
        return self._one_to_one((self._under_key(each) or "", each) for each in unbound)

    def _under_key(self, provisional: str) -> str | None:
        return stem(self.keyed(*self._supplied[provisional])) if self.keyed else None

    def by_position(self, recorded: Json, now: Json) -> Proposal:
        return self._one_to_one(paired_pseudonyms(recorded, now))

    def _one_to_one(self, pairs: Iterable[tuple[str, str]]) -> Proposal:
        table: dict[str, str] = {}
        claimed = set()
        for old, new in pairs:
            is_free = old in self.recorded and old not in self._taken and old not in claimed
            is_open = new in self._supplied and new not in self._bound and new not in table
            if is_free and is_open and rule_of(old) == rule_of(new) and self._may_bind(old, new):
                table[new] = old
                claimed.add(old)
        return table

    def _may_bind(self, old: str, new: str) -> bool:
        """Whether the provisional pseudonym `new` may be bound to the recorded one, `old`.

        A different value, such as test data, may be. It may not if the key shows a mix-up: the
        value has another recorded pseudonym, or the program already has `old` itself.
        """
        keyed = self._under_key(new)
        return keyed in (None, old) or not (keyed in self.recorded or old in self._exposed)

    def bind(self, proposal: Proposal, node: Node, side: str) -> None:
        """Commit and report a proposal. `side` says where in `node` it is from, as "input"."""
        with self._lock:
            for new, old in self._one_to_one((old, new) for new, old in proposal.items()).items():
                self._bound[new] = old
                self._taken.add(old)
                (rule, value), keyed = self._supplied[new], self._under_key(new)
                if old not in self._exposed and not _ESCAPED.search(value):
                    self._originals[old] = value
                what = f"{node.selector}: a value in its {side} ({rule})"
                if keyed is None:
                    self.unchecked.append(f"{what} was bound to {old}, the pseudonym in its place")
                elif keyed != old:
                    self.changed.append(f"{what} is not the recorded one, and was bound to {old}.")

    def note_exposed(self, data: Any) -> None:
        if self.recorded:
            self._exposed.update(pseudonyms_in(data))

    def restore(self, data: Any) -> Any:
        """Return recorded data for a stub to serve, with the program's own values back in it.

        A program that has once seen a value as its pseudonym keeps getting the pseudonym, so that
        what it gets always equals what it got before.
        """
        if not self.recorded:
            return data
        with self._lock:
            self.note_exposed(data)
            return swap(data, self._originals)


def _was_learnt_late(recording: Recording, pseudonym: str, value: str) -> bool:
    """Whether `value` is recorded as plain text, but in no input since `pseudonym` appeared."""
    whole = re.compile(rf"(?<![A-Za-z0-9]){re.escape(value)}(?![A-Za-z0-9])")

    def is_in(data: Any) -> bool:
        return any(value in text and whole.search(text) for text in texts_in(data))

    if len(value) < _MIN_LENGTH or not any(is_in(stored_in(node)) for node in recording.nodes):
        return False
    inputs = (node.input_data for node in recording.nodes)
    later = dropwhile(lambda data: pseudonym not in pseudonyms_in(data), inputs)
    return not any(map(is_in, later))


def _hide_in(recorded: Any, now: Any, hide: _Hide) -> Any:
    """Return `now` with `hide` applied to the texts at which `recorded` has a pseudonym.

    Unchanged parts are not copied, so a caller can detect a change with `is`.
    """
    if isinstance(recorded, str) and isinstance(now, str):
        text = now if recorded == now else _hide_in_text(recorded, now, hide)
        return now if text in (None, now) else text
    if isinstance(recorded, dict) and isinstance(now, dict):
        members = {key: _hide_in(recorded.get(key), now[key], hide) for key in now}
        return now if all(members[key] is now[key] for key in now) else members
    if isinstance(recorded, list | tuple) and isinstance(now, list | tuple):
        items = [_hide_in(old, new, hide) for old, new in zip(recorded, now, strict=False)]
        if all(item is new for item, new in zip(items, now, strict=False)):
            return now
        return getattr(type(now), "_make", type(now))([*items, *now[len(items) :]])
    return now


def _hide_in_text(recorded: str, now: str, hide: _Hide) -> str | None:
    """Apply `hide` where `recorded` has pseudonyms, without backtracking. None on a mismatch."""
    hidden = list(PSEUDONYM.finditer(recorded))
    if not hidden or not now.startswith(head := recorded[: hidden[0].start()]):
        return None
    pieces, at = [head], len(head)
    for current, following in zip(hidden, [*hidden[1:], None], strict=True):
        tail = recorded[current.end() : following.start() if following else None]
        if found := PSEUDONYM.match(now, at):
            ends = [found.end()]
        elif following is None:
            ends = [len(now) - len(tail)]
        else:
            ends = list(range(at + 1, min(at + _MAX_LENGTH, len(now)) + 1))
        for end in ends:
            fits = at < end <= at + _MAX_LENGTH and now.startswith(tail, end)
            if fits and (piece := found[0] if found else hide(stem(current[0]), now[at:end])):
                break
        else:
            return None
        pieces += piece, tail
        at = end + len(tail)
    return "".join(pieces) if at == len(now) else None
