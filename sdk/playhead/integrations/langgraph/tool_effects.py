"""What a tool does to its graph besides returning: it streams, and it uses up answers.

A stub would do neither. So where either is possible, a `state` node follows the tool and holds
what it did, and that is done again if the tool itself did not run.
"""

from __future__ import annotations

import dataclasses
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from types import ModuleType
from typing import Any

from playhead.boundary.patching import Patches
from playhead.boundary.scope import Call
from playhead.boundary.seam import across, cross
from playhead.integrations.langchain import methods, tools
from playhead.integrations.langchain.ids import Uncounted
from playhead.integrations.langchain.methods import Invocation, Plan

_RUNTIME, _STREAM, _SCRATCHPAD = "__pregel_runtime", "__pregel_stream", "__pregel_scratchpad"

_watching: ContextVar[tuple[_ToolPlan, ...]] = ContextVar("playhead.langgraph.tools", default=())


class _Tap:
    """Stands in front of a way into the graph, and tells the tools under way what goes through."""

    def __init__(self, kind: str, function: Callable[..., Any]) -> None:
        self.kind, self._function = kind, function

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        for plan in _watching.get():
            if plan.taps.get(self.kind) is self:
                plan.effects.append((self.kind, (*args, *kwargs.values())))
        return self._function(*args, **kwargs)


@dataclasses.dataclass
class _ToolPlan(Plan):
    taps: dict[str, _Tap] = dataclasses.field(default_factory=dict)
    effects: list[tuple[str, tuple[Any, ...]]] = dataclasses.field(default_factory=list)

    def cross(self, invocation: Invocation) -> Any:
        try:
            with self._watch():
                result = super().cross(invocation)
        except Exception:
            self._repeat(cross(self._effects_call(), self._seen))
            raise
        self._repeat(cross(self._effects_call(), self._seen))
        return result

    async def across(self, invocation: Invocation) -> Any:
        async def seen() -> Uncounted:
            return self._seen()

        try:
            with self._watch():
                result = await super().across(invocation)
        except Exception:
            self._repeat(await across(self._effects_call(), seen))
            raise
        self._repeat(await across(self._effects_call(), seen))
        return result

    @contextmanager
    def _watch(self) -> Iterator[None]:
        token = _watching.set((*_watching.get(), self))
        try:
            yield
        finally:
            with suppress(ValueError):  # An unfinished coroutine is closed in another context.
                _watching.reset(token)

    def _effects_call(self) -> Call:
        return Call("state", "tool_effects", {"tool": self.call.name, "input": self.call.input})

    def _seen(self) -> Uncounted:
        return Uncounted(list(self.effects))

    def _repeat(self, recorded: Uncounted) -> None:
        if self.performed:
            return
        for kind, args in recorded.value:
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

    def plan(call: Call) -> Plan:
        taps = _taps(enclosing_config.get() or {})
        return _ToolPlan(call, taps=taps) if taps else Plan(call)

    tools.planners.append(plan)
    patches.on_undo(lambda: tools.planners.remove(plan))
    _tap_handler(patches, module.StreamMessagesHandler, "messages")
    _tap_handler(patches, module.StreamToolCallHandler, "tools")
    loop = sys.modules["langgraph.pregel._loop"].PregelLoop
    methods.require(loop.__init__, "stream", "config")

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
    methods.require(handler.__init__, "stream")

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
