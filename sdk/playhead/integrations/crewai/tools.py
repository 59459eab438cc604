"""A tool has several ways in, and a subclass may override any. The outermost one is the node."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from types import FunctionType, ModuleType
from typing import Any

from playhead.boundary.patches import Patches
from playhead.boundary.scope import Call, Scope, Unwind, active
from playhead.boundary.seam import across, cross
from playhead.envelope.node import Kind
from playhead.integrations.base.compatibility import if_wanted
from playhead.integrations.base.subclasses import for_each_subclass
from playhead.integrations.base.user_code import own_function

_WAYS_IN = ("run", "arun", "invoke", "ainvoke", "_run", "_arun")

# The mcp hook takes these, under the name that their server gives them.
_BACKED_BY_MCP = ("crewai.tools.mcp_native_tool", "crewai.tools.mcp_tool_wrapper")
# Delegation is a handoff. The coworker runs, so its tools and its token usage replay as any do.
_DELEGATION = "crewai.tools.agent_tools.base_agent_tools"

_running: ContextVar[tuple[int, Scope | None] | None] = ContextVar("playhead.crewai", default=None)


def hook(patches: Patches, module: ModuleType) -> None:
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
    for way in _WAYS_IN:
        method = inspect.getattr_static(owner, way, None)
        if type(method) is FunctionType and vars(method).get("_playhead") != (patches, method):
            # Not `patches.replace`, which would keep alive every class that a program makes.
            setattr(owner, way, _wrap(patches, way, method))


def _wrap(patches: Patches, way: str, method: Callable[..., Any]) -> Callable[..., Any]:
    def described(tool: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call | None:
        def describe() -> Call | None:
            return None if _running.get() == _place(tool) else _describe(tool, way, args, kwargs)

        return if_wanted(patches, describe)

    def wrapper(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        if (call := described(self, args, kwargs)) is None:
            return method(self, *args, **kwargs)
        with _Use(self, way, args, kwargs) as use:

            def perform() -> Any:
                with use.performing():
                    return method(self, *args, **kwargs)

            return cross(call, perform)

    async def async_wrapper(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        if (call := described(self, args, kwargs)) is None:
            return await method(self, *args, **kwargs)
        with _Use(self, way, args, kwargs) as use:

            async def perform() -> Any:
                with use.performing():
                    return await method(self, *args, **kwargs)

            return await across(call, perform)

    chosen: Any = async_wrapper if inspect.iscoroutinefunction(method) else wrapper
    # It names itself, since someone else's `functools.wraps` would copy a plain mark.
    functools.update_wrapper(chosen, method)
    chosen._playhead = patches, chosen
    return chosen  # type: ignore[no-any-return]


def _underlying(tool: Any) -> Any:
    return getattr(tool, "_original_tool", None) or tool


def _place(tool: Any) -> tuple[int, Scope | None]:
    return id(_underlying(tool)), active()


def _describe(tool: Any, way: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call | None:
    modules = {each.__module__ for each in type(_underlying(tool)).__mro__}
    if modules.intersection(_BACKED_BY_MCP):
        return None
    if _is_invoked(tool, way):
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
    return Call(kind, tool.name, arguments, body=_body(_underlying(tool), way))


def _body(tool: Any, way: str) -> Any:
    """The function that a tool was made from, or else the method of the program's own class."""
    awaited = ("_arun",) if way in ("arun", "_arun") else ()
    return own_function(*(getattr(tool, name, None) for name in ("func", *awaited, "_run", way)))


def _is_invoked(tool: Any, way: str) -> bool:
    return way.endswith("invoke") and hasattr(tool, "_parse_args")


def _input_of(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return args[0] if args else kwargs.get("input")


class _Use:
    """One use of a tool. It counts towards the tool's limit even if it was not performed."""

    def __init__(self, tool: Any, way: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._tool, self._way, self._args, self._kwargs = tool, way, args, kwargs
        self._performed = False

    @contextlib.contextmanager
    def performing(self) -> Iterator[None]:
        self._performed = True
        token = _running.set(_place(self._tool))
        try:
            yield
        finally:
            _running.reset(token)

    def __enter__(self) -> _Use:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if not self._performed and not isinstance(error, Unwind):
            # Arguments that CrewAI refuses are no use of the tool.
            with contextlib.suppress(ValueError):
                self._count()

    def _count(self) -> None:
        tool = self._tool
        if _is_invoked(tool, self._way):
            tool._parse_args(_input_of(self._args, self._kwargs))
            if not tool.has_reached_max_usage_count():
                tool._increment_usage_count()
        elif self._way in ("run", "arun") and hasattr(tool, "_claim_usage"):
            if not self._args:
                tool._validate_kwargs(self._kwargs)
            tool._claim_usage()
