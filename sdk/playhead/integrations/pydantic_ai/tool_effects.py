"""Records what a tool does through `RunContext`: adding usage or messages, and emitting events."""

from __future__ import annotations

import copy
import functools
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from playhead.integrations import Patches
from playhead.integrations.base.side_effects import Effects, ignore_effects, note_effect

_METHODS = ("enqueue", "emit", "load_capability", "request_compaction", "cancel")
_AWAITED = ("emit",)
_COUNTERS = ("record_request", "record_tool_call")


def install(patches: Patches, pydantic_ai: ModuleType) -> None:
    patches.on_undo(ignore_effects())
    for name in _METHODS:
        _watch_method(patches, pydantic_ai.RunContext, name)

    def count(name: str, original: Callable[[Any], None], usage: Any) -> None:
        original(usage)
        note_effect(usage, name)

    for name in _COUNTERS:
        patches.around(pydantic_ai._usage_attribution, name)(functools.partial(count, name))

    @patches.around(pydantic_ai.RunUsage, "incr")
    def incr(original: Callable[..., None], self: Any, incr_usage: Any) -> None:
        original(self, incr_usage)
        note_effect(self, "usage", lambda: (copy.copy(incr_usage),))


def effects_on(ctx: Any) -> Effects:
    """Return the `Effects` that record and repeat a tool's changes to the run of `ctx`."""
    # A run has many contexts, so its message queue identifies it. Inner runs may share its usage.
    attribution = sys.modules["pydantic_ai._usage_attribution"]

    def count(name: str) -> None:
        # The usage came from an inner run, so this run's own span must not count it.
        with attribution.accumulate(None):
            getattr(attribution, name)(ctx.usage)

    def call(name: str, args: list[Any], kwargs: dict[str, Any]) -> Any:
        return getattr(ctx, name)(*args, **kwargs)

    handlers: dict[str, Callable[..., Any]] = {"usage": ctx.usage.incr}
    handlers |= {name: functools.partial(count, name) for name in _COUNTERS}
    handlers |= {name: functools.partial(call, name) for name in _METHODS}
    return Effects((ctx.usage, ctx.pending_messages), handlers)


def _watch_method(patches: Patches, owner: Any, name: str) -> None:
    original = getattr(owner, name)

    @functools.wraps(original)
    def plain(self: Any, *args: Any, **kwargs: Any) -> Any:
        result = original(self, *args, **kwargs)
        note_effect(self.pending_messages, name, lambda: (list(args), kwargs))
        return result

    @functools.wraps(original)
    async def awaited(self: Any, *args: Any, **kwargs: Any) -> Any:
        # Copy first: the library adds the call's id to an event, and a replay's id may differ.
        before = [copy.copy(each) for each in args]
        result = await original(self, *args, **kwargs)
        note_effect(self.pending_messages, name, lambda: (before, kwargs))
        return result

    patches.replace(owner, name, awaited if name in _AWAITED else plain)
