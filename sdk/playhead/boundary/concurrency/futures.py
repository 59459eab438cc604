"""Which futures a thread finds done, and in what order, depends on how soon it looks."""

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
        happen = node.sync_point(node.numbered(callers.timer_site()))
        with module._base._AcquireFutures(result.not_done):  # None may finish in between.
            since = {each for each in result.not_done if each.done() and not each.cancelled()}
            happen()
        return type(result)(result.done | since, result.not_done - since) if since else result

    @functools.wraps(real_as_completed)
    def as_completed(fs: Any, timeout: Any = None) -> Iterator[Any]:
        if not patches.active or (node := active_node()) is None:
            yield from real_as_completed(fs, timeout)
            return
        places = {future: place for place, future in enumerate(dict.fromkeys(fs))}
        yield from _as_recorded(node, places, real_as_completed(places, timeout))

    replacements = {id(real_wait): wait, id(real_as_completed): as_completed}
    patches.rebind(replacements, lambda name: True)


def _as_recorded(
    node: CallScope, places: dict[Any, int], completing: Iterator[Any]
) -> Iterator[Any]:
    """Futures that are already done come out of a set, so their order is a kind of entropy."""
    site, left = callers.timer_site(), set(places.values())
    done: dict[int, Any] = {}

    def take_one() -> None:
        future = next(completing)
        done[places.pop(future)] = future

    def next_place() -> Any:
        if not done:
            take_one()
        return next(iter(done))

    while left:
        place = node.read("as_completed", site, next_place, clock=False)
        place = place if place in left else next_place()
        while place not in done:
            take_one()
        left.remove(place)
        yield done.pop(place)
