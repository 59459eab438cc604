"""Hooks a tool's `_run`, so that LangChain's validation and callbacks still run in a replay."""

from __future__ import annotations

import datetime
import decimal
import enum
import sys
import uuid
from collections.abc import Callable
from types import ModuleType
from typing import Any

from playhead.integrations import Call, Patches
from playhead.integrations.base.compatibility import require_use
from playhead.integrations.base.subclasses import for_each_subclass
from playhead.integrations.base.user_code import user_function
from playhead.integrations.langchain import methods
from playhead.integrations.langchain.methods import CallPlan, Invocation

_IMPLEMENTATIONS = methods.with_async("_run")
_ENTRY_POINTS = methods.with_async("run", "invoke")
_PLAIN = (str, int, float, bytes, uuid.UUID, decimal.Decimal, datetime.date, enum.Enum)
# The keys of `configurable` that belong to the framework.
_OWN_PREFIXES = ("__", "checkpoint_")
_OWN_KEYS = frozenset({"message_history", "run_id"})

planners: list[Callable[[Call], CallPlan]] = [CallPlan]
"""Factories of a tool's `CallPlan`. The last is used. LangGraph adds one to record tool effects."""


def install(patches: Patches, module: ModuleType) -> None:
    base = module.BaseTool
    require_use(base.run, "_run", "_filter_injected_args")
    require_use(base.arun, "_arun")
    config_parameter = module._get_runnable_config_param

    def describe(invocation: Invocation) -> CallPlan:
        tool, given = invocation.owner, invocation.arguments()
        if invocation.method in _IMPLEMENTATIONS:
            config = given.pop(config_parameter(invocation.function), None)
            unnamed = given.pop("args") if "args" in given.keys() - invocation.kwargs else []
            given |= _named(tool, unnamed)
        else:
            config = given.get("config")
            given = _from_entrance(tool, next(iter(given.values()), {}))
        call = Call(
            "tool",
            tool.name,
            _own_arguments(tool, given),
            control_flow=control_flow(),
            body=_body(invocation),
            context=run_settings(config),
        )
        return planners[-1](call)

    def visit(cls: type) -> None:
        names = methods.overridden(cls, base, _IMPLEMENTATIONS)
        # A subclass may do its work in `run` or `invoke`. LangChain's own only pass the call on.
        for name in methods.overridden(cls, base, _ENTRY_POINTS):
            if not str(getattr(getattr(cls, name), "__module__", "")).startswith("langchain_core."):
                names.append(name)
        methods.hook(patches, cls, names, describe)

    for_each_subclass(patches, base, visit)


def control_flow() -> tuple[type[BaseException], ...]:
    """Return the exceptions that steer LangGraph: interrupts, and commands to a parent graph."""
    bubble = getattr(sys.modules.get("langgraph.errors"), "GraphBubbleUp", None)
    return () if bubble is None else (bubble,)


def _body(invocation: Invocation) -> Any:
    """Return the user's function or method that implements the tool, or None if there is none."""
    fields = vars(invocation.owner)
    coroutine = fields.get("coroutine") if invocation.method.lstrip("_")[0] == "a" else None
    return user_function(coroutine, fields.get("func")) or invocation.user_method()


def _from_entrance(tool: Any, given: Any) -> dict[str, Any]:
    if isinstance(given, dict) and given.get("type") == "tool_call":
        # The result will be a message that answers this id.
        return {**given["args"], "tool_call_id": given.get("id")}
    return dict(given) if isinstance(given, dict) else _named(tool, [given])


def _named(tool: Any, values: list[Any]) -> dict[str, Any]:
    """Name a tool's positional arguments. A single one is named after the schema's first field."""
    if len(values) != 1:
        return {"args": values} if values else {}
    return {next(iter(getattr(tool.args_schema, "model_fields", ())), "input"): values[0]}


def _own_arguments(tool: Any, given: dict[str, Any]) -> dict[str, Any]:
    """Return a tool's arguments without the state, store and runtime that LangChain injects.

    Injected plain values, such as a user id, are kept.
    """
    own = tool._filter_injected_args(given)
    return {name: value for name, value in given.items() if name in own or _is_plain(value)}


def _is_plain(value: Any, depth: int = 4) -> bool:
    if type(value) in (dict, list, tuple) and value and depth:
        items = value.values() if type(value) is dict else value
        return all(item is None or _is_plain(item, depth - 1) for item in items)
    return isinstance(value, _PLAIN)


def run_settings(config: Any = None) -> dict[str, Any]:
    """Return what a tool can read from its config: the user's `configurable` keys and context."""
    # Any code can look up the enclosing config, so it is included even if it is not passed in.
    enclosing = sys.modules["langchain_core.runnables.config"].var_child_runnable_config.get()
    given = (each.get("configurable") for each in (config, enclosing) if isinstance(each, dict))
    configurable: dict[Any, Any] = next(filter(None, given), {})
    return {
        "configurable": {
            key: value
            for key, value in configurable.items()
            if key not in _OWN_KEYS and not str(key).startswith(_OWN_PREFIXES)
        },
        "context": getattr(configurable.get("__pregel_runtime"), "context", None),
    }
