"""Finds plain text that stands where the recording has a pseudonym.

A run learns a name from a field, and removes it from all text from then on. Replay is served that
field as a pseudonym, so it never learns the name, though the program still has it in its history.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from itertools import dropwhile
from typing import Any

from playhead.envelope.recording import Recording
from playhead.replay.aligning import pseudonyms_in, stem, stored_in, texts_in
from playhead_exporter.redact import PSEUDONYM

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
