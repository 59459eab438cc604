"""Records what a tool does to its graph: streaming output, and consuming answers to interrupts.

A stubbed tool would do neither. So if the graph is streaming or resuming from an interrupt, a
`state` node next to the tool records these effects, and a replay repeats them for the stub.
"""

from __future__ import annotations

import dataclasses
import sys
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from types import ModuleType
from typing import Any

from playhead.boundary.scope import CallScope, Unwind, active_scope, inside
from playhead.boundary.seam import enter, start, start_async
from playhead.boundary.waits import advance, advance_async, end, end_async
from playhead.integrations import Call, Patches
from playhead.integrations.base.compatibility import require_parameters
from playhead.integrations.base.context_vars import set_within
from playhead.integrations.langchain import tools
from playhead.integrations.langchain.ids import Uncounted
from playhead.integrations.langchain.methods import CallPlan, Invocation

_RUNTIME, _STREAM, _SCRATCHPAD = "__pregel_runtime", "__pregel_stream", "__pregel_scratchpad"

_running: ContextVar[tuple[_ToolPlan, ...]] = ContextVar("playhead.langgraph.tools", default=())


class _Tap:
    """Wraps a graph's callback, such as its stream writer, to record each tool's calls to it."""

    def __init__(self, kind: str, function: Callable[..., Any]) -> None:
        self.kind, self._function = kind, function

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        for plan in _running.get():
            if plan.taps.get(self.kind) is self:
                plan.note(self.kind, (*args, *kwargs.values()))
        return self._function(*args, **kwargs)


@dataclasses.dataclass
class _ToolPlan(CallPlan):
    """Runs a tool together with a `state` node that records its effects on the graph."""

    # That node starts before the tool and ends before it, so each effect keeps its place in time.

    taps: dict[str, _Tap] = dataclasses.field(default_factory=dict)
    _effects: CallScope | None = None

    def cross(self, invocation: Invocation) -> Any:
        outer = active_scope()
        if (effects := self._enter_effects()) is None:
            return super().cross(invocation)
        start(effects)
        if (tool := enter(self.call)) is None:
            effects.closed()
            return invocation.perform()
        start(tool)
        try:
            with set_within(_running, (*_running.get(), self)), inside(tool):
                result = None if tool.stub else self.run(invocation, outer)
            while effects.stub and (step := advance(effects, effects.stub))[0]:
                self._repeat(step[1])
        except BaseException as error:
            self._abandon(effects)
            end(tool, error=error)
            raise
        if effects.stub is None:
            end(effects)
        if tool.stub is not None:
            return advance(tool, tool.stub)[1]
        end(tool, result)
        return result

    async def across(self, invocation: Invocation) -> Any:
        outer = active_scope()
        if (effects := self._enter_effects()) is None:
            return await super().across(invocation)
        await start_async(effects)
        if (tool := enter(self.call)) is None:
            effects.closed()
            return await invocation.perform()
        try:
            await start_async(tool)
            with set_within(_running, (*_running.get(), self)), inside(tool):
                result = None if tool.stub else await self.run(invocation, outer)
            while effects.stub and (step := await advance_async(effects, effects.stub))[0]:
                self._repeat(step[1])
            if effects.stub is None:
                await end_async(effects)
        except BaseException as error:
            self._abandon(effects)
            await end_async(tool, error=error)
            raise
        if tool.stub is not None:
            return (await advance_async(tool, tool.stub))[1]
        await end_async(tool, result)
        return result

    def note(self, kind: str, args: tuple[Any, ...]) -> None:
        if self._effects is not None and self._effects.stub is None:
            self._effects.chunk(Uncounted((kind, args)))

    def _enter_effects(self) -> CallScope | None:
        self._effects = effects = enter(Call("state", "tool_effects", {"tool": self.call.name}))
        if effects is not None and effects.stub is None:
            effects.reshape("generator")
        return effects

    @staticmethod
    def _abandon(effects: CallScope) -> None:
        """End the `tool_effects` node after an error. If it is stubbed, skip its other effects."""
        if effects.stub is None:
            effects.returned(None)
            return
        with suppress(Unwind):  # The failure is already reported, and the tool must still end.
            while effects.stub.advance()[0]:
                pass

    def _repeat(self, effect: Uncounted) -> None:
        kind, args = effect.value
        if self.performed:
            return
        if kind == "interrupt":
            with suppress(*tools.control_flow()):
                sys.modules["langgraph.types"].interrupt(None)
        elif kind in self.taps:
            self.taps[kind](*args)


def install(patches: Patches, module: ModuleType) -> None:
    enclosing_config = sys.modules["langchain_core.runnables.config"].var_child_runnable_config
    constants = vars(sys.modules["langgraph._internal._constants"])
    for name, key in (("RUNTIME", _RUNTIME), ("STREAM", _STREAM), ("SCRATCHPAD", _SCRATCHPAD)):
        if constants[f"CONFIG_KEY_{name}"] != key:
            raise TypeError(f"CONFIG_KEY_{name} has changed")

    def plan(call: Call) -> CallPlan:
        taps = _taps(enclosing_config.get() or {})
        return _ToolPlan(call, taps=taps) if taps else CallPlan(call)

    tools.planners.append(plan)
    patches.on_undo(lambda: tools.planners.remove(plan))
    _tap_handler(patches, module.StreamMessagesHandler, "messages")
    _tap_handler(patches, module.StreamToolCallHandler, "tools")
    loop = sys.modules["langgraph.pregel._loop"].PregelLoop
    require_parameters(loop.__init__, "stream", "config")

    @patches.around(loop, "__init__")
    def __init__(original: Any, self: Any, *args: Any, **kwargs: Any) -> None:
        stream = kwargs.get("stream")
        configurable = kwargs.get("config", {}).get("configurable", {})
        if stream is not None and "custom" in stream.modes and _RUNTIME in configurable:
            runtime = configurable[_RUNTIME]
            tap = _Tap("custom", runtime.stream_writer)
            configurable[_RUNTIME] = runtime.override(stream_writer=tap)
        original(self, *args, **kwargs)
        if self.stream is not None:
            self.stream.__call__ = _Tap("subgraph", self.stream.__call__)

    @patches.around(sys.modules["langgraph.pregel._algo"], "_scratchpad")
    def _scratchpad(original: Any, *args: Any, **kwargs: Any) -> Any:
        pad = original(*args, **kwargs)
        if not pad.resume and pad.get_null_resume(False) is None:
            return pad
        return dataclasses.replace(pad, interrupt_counter=_Tap("interrupt", pad.interrupt_counter))


def _tap_handler(patches: Patches, handler: Any, kind: str) -> None:
    require_parameters(handler.__init__, "stream")

    @patches.around(handler, "__init__")
    def __init__(original: Any, self: Any, *args: Any, **kwargs: Any) -> None:
        original(self, *args, **kwargs)
        self.stream = _Tap(kind, self.stream)


def _taps(config: dict[str, Any]) -> dict[str, _Tap]:
    configurable = config.get("configurable") or {}
    handlers = getattr(config.get("callbacks"), "handlers", ())
    found = (
        getattr(configurable.get(_RUNTIME), "stream_writer", None),
        getattr(configurable.get(_STREAM), "__call__", None),  # noqa: B004
        getattr(configurable.get(_SCRATCHPAD), "interrupt_counter", None),
        *(getattr(handler, "__dict__", {}).get("stream") for handler in handlers),
    )
    return {each.kind: each for each in found if isinstance(each, _Tap)}
