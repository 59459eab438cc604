"""Packs random bytes for storage, and limits how many of them one node may store."""

from __future__ import annotations

import weakref
from collections.abc import Sequence

from playhead.boundary.scope import CallScope
from playhead.boundary.warning_log import warn_once

MAX_BYTES = 4_000_000

# Bytes are stored as integers, which the redactor leaves alone. One of 256 bytes has 617 digits,
# and Python can be set to refuse more than 640.
_WORD = 256

_spent: weakref.WeakKeyDictionary[CallScope, int] = weakref.WeakKeyDictionary()


def pack(data: bytes) -> list[int]:
    return [int.from_bytes(data[at : at + _WORD], "little") for at in range(0, len(data), _WORD)]


def unpack(words: Sequence[int], size: int) -> bytes:
    return b"".join(word.to_bytes(_WORD, "little") for word in words)[:size]


def charge(node: CallScope, function: str, size: int) -> bool:
    """Add `size` to the node's count of random bytes, and return whether it is within `MAX_BYTES`.

    Once False, it stays False: a value missing from the middle would shift all later ones.
    """
    spent = _spent[node] = _spent.get(node, 0) + size
    if spent > MAX_BYTES:
        warn_once(f"{function} draws so much random data that its later draws are not recorded")
    return spent <= MAX_BYTES
