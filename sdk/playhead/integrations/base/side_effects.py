"""What a tool does to its framework's run, such as spending tokens, which its stub must do too.

Effects travel with the tool's result or error. One that has none is stored as it is.
"""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable, Mapping
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

from playhead.boundary.scope import NOTHING, Call, active
from playhead.boundary.seam import across
from playhead.envelope.values.incidental import Undo, incidental_member

_KEY = "playhead.effects"

_open: ContextVar[tuple[Effects, ...]] = ContextVar("playhead.effects", default=())


class Effects:
    """Those of one call."""

    def __init__(self, targets: tuple[object, ...], redo: Mapping[str, Callable[..., Any]]) -> None:
        """Only what is done to `targets` counts. A recording can ask for nothing but `redo`."""
        self.targets, self._redo = targets, redo
        self.noted: list[list[Any]] = []

    async def across(self, call: Call, perform: Callable[[], Awaitable[Any]]) -> Any:
        performed = False
        owed: list[list[Any]] = []

        async def watched() -> Any:
            nonlocal performed
            performed = True
            outer = _open.get()
            _open.set((*outer, self))
            try:
                return await perform()
            except Exception as error:
                if self.noted:
                    vars(error)[_KEY] = self.noted
                raise
            finally:
                _open.set(outer)

        def store(result: Any) -> Any:
            kept = call.store(result) if call.store else result
            return {"result": kept, _KEY: self.noted} if self.noted or _is_wrapped(kept) else kept

        def rebuild(kept: Any) -> Any:
            if _is_wrapped(kept):
                owed.extend(kept[_KEY])
                kept = kept["result"]
            return call.rebuild(kept) if call.rebuild else kept

        try:
            result = await across(replace(call, store=store, rebuild=rebuild), watched)
        except Exception as error:
            carried = vars(error).pop(_KEY, ())
            if not performed:
                await self._do_again(carried)
            raise
        await self._do_again(owed)
        return result

    async def _do_again(self, effects: list[list[Any]]) -> None:
        for name, *arguments in effects:
            if inspect.isawaitable(outcome := self._redo[name](*arguments)):
                await outcome


def note(target: object, name: str, arguments: Callable[[], tuple[Any, ...]] = tuple) -> None:
    """Something is being done to `target`. Each open call that watches it takes note."""
    for effects in _open.get():
        if any(target is each for each in effects.targets):
            effects.noted.append([name, *arguments()])


def set_effects_aside() -> Undo:
    """They do not count, since their order depends on which inner call was the quicker."""
    return incidental_member(_KEY)


def _is_wrapped(value: object) -> bool:
    return type(value) is dict and _KEY in value


class Dependencies:
    """A replay lists it as unchecked. Those recordings store this class's module and name."""


def uncompared(name: str, value: Any) -> dict[str, Dependencies]:
    """Later formats compare the real object, in the input of each tool that is given it."""
    is_format_1 = (active() or NOTHING).format == 1
    return {name: Dependencies()} if is_format_1 and value is not None else {}
