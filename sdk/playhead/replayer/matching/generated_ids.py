"""Recognises the random ids that libraries generate, so that a new id is not a divergence.

A library's random bytes are not replayed, and it may put them into a child program's arguments or
input, such as a request id. An id counts as generated only if its bytes came from `os.urandom`, so
that a customer's id is never mistaken for one.
"""

from __future__ import annotations

import base64
import os
import re
from collections import deque
from types import ModuleType

from playhead.boundary.entropy.builtin_hooks import StandIn
from playhead.boundary.patches import Patches
from playhead.envelope.values import Json
from playhead.envelope.values.incidental import UUID

_CANDIDATES = re.compile(rf"{UUID}|[0-9a-f]{{6,}}"), re.compile(r"[\w-]{11,}", re.ASCII)
_recent_bytes: deque[bytes] = deque(maxlen=4096)


def install(patches: Patches, _: ModuleType) -> None:
    """Patch `os.urandom` to remember the latest bytes that it returned."""
    real, drawn = os.urandom, _recent_bytes

    def urandom(size: int, /) -> bytes:
        made = real(size)
        if 3 <= size <= 64:
            drawn.append(made)
        return made

    patches.rebind({id(real): StandIn(real, urandom)}, lambda module: module != "posix")


def as_recorded(recorded: Json, now: Json, ids: dict[str, str]) -> Json:
    """Return `now` with recorded ids in place of generated ones, and add each pair to `ids`."""
    if type(recorded) is type(now) is list and len(recorded) == len(now):
        return [as_recorded(old, new, ids) for old, new in zip(recorded, now, strict=True)]
    if type(recorded) is type(now) is dict:
        return {key: as_recorded(recorded.get(key), new, ids) for key, new in now.items()}
    if not (type(recorded) is type(now) is str) or recorded == now or len(recorded) != len(now):
        return now
    for pattern in _CANDIDATES:
        for found in list(pattern.finditer(now)):
            old, new = recorded[found.start() : found.end()], found[0]
            if old != new and (ids.get(old) == new or _is_generated(new)):
                ids[old] = new
                now = now[: found.start()] + old + now[found.end() :]
    return now


def _is_generated(text: str) -> bool:
    digits = text.replace("-", "")
    # Later in a UUID, its version replaces some of the bits.
    part = digits[:12] if len(digits) > 12 else digits[-6:]
    return any(
        part in each.hex() or (len(each) >= 8 and _url_safe(each) in text)
        for each in list(_recent_bytes)
    )


def _url_safe(drawn: bytes) -> str:
    return base64.urlsafe_b64encode(drawn).decode().rstrip("=")
