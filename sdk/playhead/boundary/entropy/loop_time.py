"""Hooks the event loop's clock, `loop.time()`.

A reading may be passed back to the loop as a deadline, and the loop runs on real time. So a replay
shifts the recorded readings forward to the real clock.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from types import ModuleType
from typing import Any

from playhead.boundary.entropy.readers import reader
from playhead.boundary.patches import Patches

_MAX_REPLAYS = 256


def _ordering(compare: Callable[[float, Any], bool]) -> Callable[[_Shifted, Any], bool]:
    def method(self: _Shifted, other: Any) -> bool:
        if isinstance(other, _Shifted):
            return compare(self.recorded, other.recorded)
        return compare(float(self), other)

    return method


class _Shifted(float):
    """A recorded `loop.time()` moved to the real clock. Two compare and subtract as recorded."""

    __slots__ = ("recorded",)
    recorded: float

    def __add__(self, other: Any) -> Any:
        if not isinstance(other, int | float):
            return NotImplemented
        return _shifted(float(self) + float(other), self.recorded + float(other))

    __radd__ = __add__

    def __sub__(self, other: Any) -> Any:
        if isinstance(other, _Shifted):
            return self.recorded - other.recorded
        return self + -other if isinstance(other, int | float) else NotImplemented

    __lt__, __le__ = _ordering(operator.lt), _ordering(operator.le)
    __gt__, __ge__ = _ordering(operator.gt), _ordering(operator.ge)

    def __reduce__(self) -> tuple[Any, ...]:
        return float, (float(self),)


def _shifted(value: float, recorded: float) -> _Shifted:
    shifted = _Shifted(value)
    shifted.recorded = recorded
    return shifted


@functools.lru_cache(maxsize=_MAX_REPLAYS)
def _shift_of(run_id: str) -> list[float]:
    return [float("-inf")]


def install_for_asyncio(patches: Patches, asyncio: ModuleType) -> None:
    _hook_time(patches, asyncio.BaseEventLoop)


def install_for_uvloop(patches: Patches, uvloop: ModuleType) -> None:
    _hook_time(patches, uvloop.Loop)

    # uvloop reads the clock from C here. Without this frame, it would count as the caller's read.
    @patches.around(uvloop.Loop, "call_at")
    def call_at(original: Any, /, *args: Any, **kwargs: Any) -> Any:
        return original(*args, **kwargs)


def _hook_time(patches: Patches, loop_type: Any) -> None:
    original = loop_type.time

    @functools.wraps(original)
    def time(self: Any) -> Any:
        now = original(self)
        if (found := reader("clock")) is None:
            return now
        node, function = found
        served: Any = node.read("loop.time", function, lambda: now, clock=True)
        if not node.offline:
            return now
        # Never lag the real clock, or a slow replay would find that its deadlines have passed.
        shift = _shift_of(node.run_id)
        shift[0] = max(shift[0], now - served)
        return _shifted(served + shift[0], served)

    patches.replace(loop_type, "time", time)
