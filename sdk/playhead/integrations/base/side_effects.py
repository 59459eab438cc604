"""Records a tool's effects on its framework, such as token usage, so that a stub repeats them.

The effects are stored with the tool's result or error. A result with none is stored unchanged.
"""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

from playhead.boundary.scope import NULL_SCOPE, Call, active_scope
from playhead.boundary.seam import across
from playhead.envelope.values.incidental import Undo, incidental_member
from playhead.integrations.base.context_vars import set_within

_KEY = "playhead.effects"

_open: ContextVar[tuple[Effects, ...]] = ContextVar("playhead.effects", default=())


class Effects:
    """Collects the effects of one call, or reapplies the recorded ones if the call is stubbed."""

    def __init__(
        self, targets: tuple[object, ...], handlers: Mapping[str, Callable[..., Any]]
    ) -> None:
        """Watch the objects in `targets`. `handlers` maps each effect's name to its function."""
        # A recording can cause nothing to be called but these handlers.
        self.targets, self._handlers = targets, handlers
        self.noted: list[list[Any]] = []

    async def across(self, call: Call, perform: Callable[[], Awaitable[Any]]) -> Any:
        performed = False
        to_reapply: list[list[Any]] = []

        async def watched() -> Any:
            nonlocal performed
            performed = True
            try:
                with set_within(_open, (*_open.get(), self)):
                    return await perform()
            except Exception as error:
                if self.noted:
                    vars(error)[_KEY] = self.noted
                raise

        def store(result: Any) -> Any:
            kept = call.store(result) if call.store else result
            return {"result": kept, _KEY: self.noted} if self.noted or _is_wrapped(kept) else kept

        def rebuild(kept: Any) -> Any:
            if _is_wrapped(kept):
                to_reapply.extend(kept[_KEY])
                kept = kept["result"]
            return call.rebuild(kept) if call.rebuild else kept

        try:
            result = await across(replace(call, store=store, rebuild=rebuild), watched)
        except Exception as error:
            carried = vars(error).pop(_KEY, ())
            if not performed:
                await self._reapply(carried)
            raise
        await self._reapply(to_reapply)
        return result

    async def _reapply(self, effects: list[list[Any]]) -> None:
        for name, *arguments in effects:
            if inspect.isawaitable(outcome := self._handlers[name](*arguments)):
                await outcome


def note_effect(target: object, name: str, arguments: Callable[[], Sequence[Any]] = tuple) -> None:
    """Add the effect `name` to each running call that watches the object `target`."""
    for effects in _open.get():
        if any(target is each for each in effects.targets):
            effects.noted.append([name, *arguments()])


def ignore_effects() -> Undo:
    """Exclude effects from comparisons, as their order depends on the timing of inner calls."""
    return incidental_member(_KEY)


def _is_wrapped(value: object) -> bool:
    return type(value) is dict and _KEY in value


class Dependencies:
    """Placeholder for an agent's context object in format 1, which stores this class's name."""


def legacy_input(name: str, value: Any) -> dict[str, Dependencies]:
    """Return an input field that a replay lists as unchecked, if the recording is in format 1."""
    # Later formats compare the real object, in the input of each tool that receives it.
    is_format_1 = (active_scope() or NULL_SCOPE).format == 1
    return {name: Dependencies()} if is_format_1 and value is not None else {}
