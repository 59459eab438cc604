"""Stores random bytes, and limits how many of them one node may keep."""

from __future__ import annotations

import weakref
from collections.abc import Sequence

from playhead.boundary.scope import CallScope
from playhead.boundary.warnings import warn_once

MAX_BYTES = 4_000_000

# As numbers, which the redactor leaves alone. These have 617 digits, and Python can be set to
# refuse more than 640.
_WORD = 256

_spent: weakref.WeakKeyDictionary[CallScope, int] = weakref.WeakKeyDictionary()


def pack(data: bytes) -> list[int]:
    return [int.from_bytes(data[at : at + _WORD], "little") for at in range(0, len(data), _WORD)]


def unpack(words: Sequence[int], size: int) -> bytes:
    return b"".join(word.to_bytes(_WORD, "little") for word in words)[:size]


def affords(node: CallScope, function: str, size: int) -> bool:
    """Once it says no, it always does: a value left out in the middle would shift the rest."""
    spent = _spent[node] = _spent.get(node, 0) + size
    if spent > MAX_BYTES:
        warn_once(f"{function} draws so much random data that its later draws are not recorded")
    return spent <= MAX_BYTES
