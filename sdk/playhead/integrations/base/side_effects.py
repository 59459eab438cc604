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
    """Records one tool call's changes to its framework, or repeats them if it is stubbed."""

    def __init__(
        self, targets: tuple[object, ...], handlers: Mapping[str, Callable[..., Any]]
    ) -> None:
        """Watch the objects in `targets`. `handlers[name]` repeats the effect `name`."""
        # Only these handlers are ever called, so a recording cannot name arbitrary code.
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
    """Record the effect `name` on `target` in each running `Effects` that watches `target`."""
    for effects in _open.get():
        if any(target is each for each in effects.targets):
            effects.noted.append([name, *arguments()])


def ignore_effects() -> Undo:
    """Stop replays comparing tools' stored effects, whose order depends on timing."""
    return incidental_member(_KEY)


def _is_wrapped(value: object) -> bool:
    return type(value) is dict and _KEY in value


class Dependencies:
    """Replaces an agent's context object in format 1 recordings, which store this class name."""


def legacy_input(name: str, value: Any) -> dict[str, Dependencies]:
    """Return `{name: placeholder}` if `value` is set and the recording has format 1, else `{}`.

    Format 1 had the placeholder in an agent's input, in place of the context object `value`, so a
    replay reports it as not compared. Later formats compare the real object in each tool's input.
    """
    is_format_1 = (active_scope() or NULL_SCOPE).format == 1
    return {name: Dependencies()} if is_format_1 and value is not None else {}
