"""Hooks `concurrent.futures.wait` and `as_completed`, so that a replay sees the same order."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from playhead.boundary import callers
from playhead.boundary.patches import Patches
from playhead.boundary.scope import CallScope, active_node


def install(patches: Patches, module: ModuleType) -> None:
    real_wait, real_as_completed = module.wait, module.as_completed

    @functools.wraps(real_wait)
    def wait(fs: Any, *args: Any, **kwargs: Any) -> Any:
        result = real_wait(fs, *args, **kwargs)
        if not patches.active or (node := active_node()) is None:
            return result
        record_order = node.sync_point(node.numbered(callers.timer_site()))
        with module._base._AcquireFutures(result.not_done):  # None may finish in between.
            late = {each for each in result.not_done if each.done() and not each.cancelled()}
            record_order()
        return type(result)(result.done | late, result.not_done - late) if late else result

    @functools.wraps(real_as_completed)
    def as_completed(fs: Any, timeout: Any = None) -> Iterator[Any]:
        if not patches.active or (node := active_node()) is None:
            yield from real_as_completed(fs, timeout)
            return
        indexes = {future: index for index, future in enumerate(dict.fromkeys(fs))}
        yield from _in_recorded_order(node, indexes, real_as_completed(indexes, timeout))

    replacements = {id(real_wait): wait, id(real_as_completed): as_completed}
    patches.rebind(replacements, lambda name: True)


def _in_recorded_order(
    node: CallScope, indexes: dict[Any, int], completing: Iterator[Any]
) -> Iterator[Any]:
    """Yield futures as they complete, and record that order, or in a replay repeat it."""
    site, left = callers.timer_site(), set(indexes.values())
    done: dict[int, Any] = {}

    def take_one() -> None:
        future = next(completing)
        done[indexes.pop(future)] = future

    def next_index() -> Any:
        if not done:
            take_one()
        return next(iter(done))

    while left:
        index = node.read("as_completed", site, next_index, clock=False)
        index = index if index in left else next_index()
        while index not in done:
            take_one()
        left.remove(index)
        yield done.pop(index)
