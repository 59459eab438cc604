"""Hooks CrewAI tools. A tool's entry points call each other, and only the outermost is a node."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Callable
from contextvars import ContextVar
from types import FunctionType, ModuleType
from typing import Any

from playhead.boundary.scope import Scope, Unwind, active_scope
from playhead.boundary.seam import across, cross
from playhead.envelope.node import Kind
from playhead.integrations import Call, Patches
from playhead.integrations.base.compatibility import try_describe
from playhead.integrations.base.context_vars import set_within
from playhead.integrations.base.subclasses import for_each_subclass
from playhead.integrations.base.user_code import user_function

_ENTRY_POINTS = ("run", "arun", "invoke", "ainvoke", "_run", "_arun")

# The MCP hook records these, under the name that their server gives them.
_BACKED_BY_MCP = ("crewai.tools.mcp_native_tool", "crewai.tools.mcp_tool_wrapper")
# Delegation is a `step`, not a tool: the coworker runs in a replay, with its own calls stubbed.
_DELEGATION = "crewai.tools.agent_tools.base_agent_tools"

_running: ContextVar[tuple[int, Scope | None] | None] = ContextVar("playhead.crewai", default=None)


def install(patches: Patches, module: ModuleType) -> None:
    base, structured = module.BaseTool, module.CrewStructuredTool
    for owner, names in (
        (base, ("run", "arun", "_run", "_validate_kwargs", "_claim_usage")),
        (structured, ("invoke", "ainvoke", "_parse_args", "_increment_usage_count")),
    ):
        if missing := [name for name in names if not hasattr(owner, name)]:
            raise AttributeError(f"{owner.__name__} no longer has {', '.join(missing)}")
        _hook_class(patches, owner)
        for_each_subclass(patches, owner, functools.partial(_hook_class, patches))


def _hook_class(patches: Patches, owner: type) -> None:
    for entry in _ENTRY_POINTS:
        method = inspect.getattr_static(owner, entry, None)
        if type(method) is FunctionType and vars(method).get("_playhead") != (patches, method):
            # Not `patches.replace`, which would keep alive every class that a program makes.
            setattr(owner, entry, _wrap(patches, entry, method))


def _wrap(patches: Patches, entry: str, method: Callable[..., Any]) -> Callable[..., Any]:
    def describe(tool: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call | None:
        return None if _running.get() == _call_key(tool) else _describe(tool, entry, args, kwargs)

    def wrapper(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        if (call := try_describe(patches, describe, self, args, kwargs)) is None:
            return method(self, *args, **kwargs)
        with _UsageCounter(self, entry, args, kwargs) as use:

            def perform() -> Any:
                with use.performing():
                    return method(self, *args, **kwargs)

            return cross(call, perform)

    async def async_wrapper(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        if (call := try_describe(patches, describe, self, args, kwargs)) is None:
            return await method(self, *args, **kwargs)
        with _UsageCounter(self, entry, args, kwargs) as use:

            async def perform() -> Any:
                with use.performing():
                    return await method(self, *args, **kwargs)

            return await across(call, perform)

    chosen: Any = async_wrapper if inspect.iscoroutinefunction(method) else wrapper
    # The mark includes the wrapper itself, because another `functools.wraps` would copy it.
    functools.update_wrapper(chosen, method)
    chosen._playhead = patches, chosen
    return chosen  # type: ignore[no-any-return]


def _underlying(tool: Any) -> Any:
    return getattr(tool, "_original_tool", None) or tool


def _call_key(tool: Any) -> tuple[int, Scope | None]:
    return id(_underlying(tool)), active_scope()


def _describe(tool: Any, entry: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call | None:
    modules = {each.__module__ for each in type(_underlying(tool)).__mro__}
    if modules.intersection(_BACKED_BY_MCP):
        return None
    if _is_invoked(tool, entry):
        given = _input_of(args, kwargs)
        # The config holds the fingerprints of the agent and the task.
        rest = {name: value for name, value in kwargs.items() if name not in ("input", "config")}
        arguments = (given if isinstance(given, dict) else {"input": given}) | rest
    else:
        names = list(getattr(tool.args_schema, "model_fields", ()))
        arguments = dict(zip(names, args, strict=False)) | kwargs
        if args[len(names) :]:
            arguments["*"] = args[len(names) :]
    kind: Kind = "step" if _DELEGATION in modules else "tool"
    return Call(kind, tool.name, arguments, body=_body(_underlying(tool), entry))


def _body(tool: Any, entry: str) -> Any:
    """Return the user's function or method that implements the tool, or None if there is none."""
    awaited = ("_arun",) if entry in ("arun", "_arun") else ()
    return user_function(*(getattr(tool, name, None) for name in ("func", *awaited, "_run", entry)))


def _is_invoked(tool: Any, entry: str) -> bool:
    return entry.endswith("invoke") and hasattr(tool, "_parse_args")


def _input_of(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return args[0] if args else kwargs.get("input")


class _UsageCounter:
    """A context around a tool call. If it is stubbed, adds it to CrewAI's usage count."""

    def __init__(self, tool: Any, entry: str, args: Any, kwargs: Any) -> None:
        self._tool, self._entry, self._args, self._kwargs = tool, entry, args, kwargs
        self._performed = False

    def performing(self) -> set_within:
        self._performed = True
        return set_within(_running, _call_key(self._tool))

    def __enter__(self) -> _UsageCounter:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if not self._performed and not isinstance(error, Unwind):
            # A call whose arguments CrewAI rejects does not count.
            with contextlib.suppress(ValueError):
                self._count()

    def _count(self) -> None:
        tool = self._tool
        if _is_invoked(tool, self._entry):
            tool._parse_args(_input_of(self._args, self._kwargs))
            if not tool.has_reached_max_usage_count():
                tool._increment_usage_count()
        elif self._entry in ("run", "arun") and hasattr(tool, "_claim_usage"):
            if not self._args:
                tool._validate_kwargs(self._kwargs)
            tool._claim_usage()
