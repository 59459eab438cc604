"""What a tool can do to its run through `RunContext`: spend its usage, add messages, emit."""

from __future__ import annotations

import copy
import functools
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from playhead.integrations import Patches
from playhead.integrations.base.side_effects import Effects, note, set_effects_aside

_METHODS = ("enqueue", "emit", "load_capability", "request_compaction", "cancel")
_AWAITED = ("emit",)
_COUNTERS = ("record_request", "record_tool_call")


def install(patches: Patches, pydantic_ai: ModuleType) -> None:
    patches.on_undo(set_effects_aside())
    for name in _METHODS:
        _watch_method(patches, pydantic_ai.RunContext, name)

    def count(name: str, original: Callable[[Any], None], usage: Any) -> None:
        original(usage)
        note(usage, name)

    for name in _COUNTERS:
        patches.around(pydantic_ai._usage_attribution, name)(functools.partial(count, name))

    @patches.around(pydantic_ai.RunUsage, "incr")
    def incr(original: Callable[..., None], self: Any, incr_usage: Any) -> None:
        original(self, incr_usage)
        note(self, "usage", lambda: (copy.copy(incr_usage),))


def effects_on(ctx: Any) -> Effects:
    """A run has many contexts, so it is known by its queue. Inner runs may share its usage."""
    attribution = sys.modules["pydantic_ai._usage_attribution"]

    def count(name: str) -> None:
        # It was an inner run's, so this run's own span must not claim it.
        with attribution.accumulate(None):
            getattr(attribution, name)(ctx.usage)

    def call(name: str, args: list[Any], kwargs: dict[str, Any]) -> Any:
        return getattr(ctx, name)(*args, **kwargs)

    redo: dict[str, Callable[..., Any]] = {"usage": ctx.usage.incr}
    redo |= {name: functools.partial(count, name) for name in _COUNTERS}
    redo |= {name: functools.partial(call, name) for name in _METHODS}
    return Effects((ctx.usage, ctx.pending_messages), redo)


def _watch_method(patches: Patches, owner: Any, name: str) -> None:
    original = getattr(owner, name)

    @functools.wraps(original)
    def plain(self: Any, *args: Any, **kwargs: Any) -> Any:
        result = original(self, *args, **kwargs)
        note(self.pending_messages, name, lambda: (list(args), kwargs))
        return result

    @functools.wraps(original)
    async def awaited(self: Any, *args: Any, **kwargs: Any) -> Any:
        # An event is stamped with its call's id on the way, and replay may invent another.
        before = [copy.copy(each) for each in args]
        result = await original(self, *args, **kwargs)
        note(self.pending_messages, name, lambda: (before, kwargs))
        return result

    patches.replace(owner, name, awaited if name in _AWAITED else plain)
