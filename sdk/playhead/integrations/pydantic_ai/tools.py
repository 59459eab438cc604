"""Records the calls of a toolset's tools, and of output functions, as `tool` nodes."""

from __future__ import annotations

import copy
import functools
import inspect
import sys
from contextvars import ContextVar
from dataclasses import replace
from types import ModuleType
from typing import Any, NamedTuple

from playhead.boundary.scope import ProcessState
from playhead.boundary.seam import is_listening
from playhead.integrations import Call, Patches
from playhead.integrations.base.compatibility import require_parameters, require_use
from playhead.integrations.base.context_vars import set_within
from playhead.integrations.base.subclasses import for_each_subclass
from playhead.integrations.base.user_code import user_function
from playhead.integrations.pydantic_ai.tool_effects import effects_on

_MARK = "_playhead_patches"
_CONTROL_FLOW = ("ModelRetry", "CallDeferred", "ApprovalRequired", "SkipToolExecution")
# The library's other toolsets only forward a call, or do the run's own bookkeeping.
_WORKING_TOOLSETS = ("pydantic_ai.toolsets.function", "pydantic_ai.mcp")


class _Invocation(NamedTuple):
    ids: tuple[object, object]
    name: str
    arguments: object

    def continues(self, outer: _Invocation | None) -> bool:
        """Return whether this is the call `outer`, forwarded to `super()` or a wrapped toolset."""
        if outer is None or self.ids != outer.ids:
            return False
        return self.name == outer.name or self.arguments is outer.arguments


_running: ContextVar[_Invocation | None] = ContextVar("playhead.invocation", default=None)


def install(patches: Patches, pydantic_ai: ModuleType) -> None:
    base, output = pydantic_ai.toolsets.AbstractToolset, pydantic_ai._output
    control_flow = tuple(getattr(pydantic_ai.exceptions, name) for name in _CONTROL_FLOW)
    require_parameters(base.call_tool, "name", "tool_args", "ctx", "tool")
    require_use(pydantic_ai.tool_manager.ToolManager._raw_execute, "call_tool")
    if pydantic_ai.FunctionToolset.call_tool.__module__ not in _WORKING_TOOLSETS:
        raise TypeError("FunctionToolset no longer calls its own tools")

    for_each_subclass(patches, base, lambda cls: _hook_toolset(patches, cls, control_flow))

    require_parameters(output.execute_output_function, "function_schema")
    require_use(output.execute_output_function, "call")
    require_use(output.ObjectOutputProcessor.call, "execute_output_function")

    @patches.around(output, "execute_output_function")
    def output_function(original: Any, function_schema: Any, **given: Any) -> Any:
        if not is_listening():
            return original(function_schema, **given)

        async def call(arguments: dict[str, Any], ctx: Any) -> Any:
            stated = {**arguments, "partial_output": True} if ctx.partial_output else arguments
            described = Call(
                "tool",
                function_schema.name,
                stated,
                control_flow=control_flow,
                body=user_function(function_schema.function),
                context={"deps": ctx.deps} if function_schema.takes_ctx else None,
            )
            perform = functools.partial(function_schema.call, arguments, ctx)
            return await effects_on(ctx).across(described, perform)

        # The node goes inside the library's own handling of `ModelRetry`.
        hooked_schema = copy.copy(function_schema)
        hooked_schema.call = call
        return original(hooked_schema, **given)


def _hook_toolset(
    patches: Patches, cls: type[Any], control_flow: tuple[type[BaseException], ...]
) -> None:
    """Hook a toolset's `call_tool`. If overrides call each other, the outermost makes the node."""
    original = inspect.getattr_static(cls, "call_tool")
    if getattr(original, _MARK, None) is patches or not hasattr(original, "__get__"):
        return
    module = getattr(original, "__module__", None) or ""
    if module.startswith("pydantic_ai.") and module not in _WORKING_TOOLSETS:
        return

    async def call_tool(self: Any, *args: Any, **kwargs: Any) -> Any:
        perform = functools.partial(original.__get__(self, type(self)), *args, **kwargs)
        if not (patches.active and is_listening()):
            return await perform()
        try:
            name, arguments, ctx, tool = _parameters(*args, **kwargs)
            this = _Invocation((ctx.run_id, ctx.tool_call_id), name, arguments)
            passes = this.continues(_running.get()) or _goes_through_a_client_session(self, tool)
            effects = effects_on(ctx)
            call = _toolset_call(original.__get__(self, type(self)), name, arguments, ctx, tool)
        except Exception as error:
            patches.incompatible(error)
            passes = True
        if passes:
            return await perform()
        try:
            with set_within(_running, this):
                return await effects.across(replace(call, control_flow=control_flow), perform)
        except TimeoutError:
            # The library handles real timeouts inside the node, so this one is an injected fault.
            if module != _WORKING_TOOLSETS[0] or (seconds := _time_limit(self, tool)) is None:
                raise
            retry = sys.modules["pydantic_ai.exceptions"].ModelRetry
            raise retry(f"Timed out after {seconds} seconds.") from None

    functools.update_wrapper(call_tool, original)
    setattr(call_tool, _MARK, patches)
    patches.replace(cls, "call_tool", call_tool)


def _toolset_call(method: Any, name: str, arguments: Any, ctx: Any, tool: Any) -> Call:
    """Build a tool's `Call`, whose `body` is the user's function or else their `call_tool`."""
    schema = getattr(getattr(tool, "call_func", None), "__self__", None)
    own_method = user_function(method)
    takes_deps = own_method is not None or getattr(schema, "takes_ctx", True)
    body = user_function(getattr(schema, "function", None), own_method)
    context = {"deps": ctx.deps} if takes_deps else None
    return Call("tool", name, arguments, body=body, context=context)


def _time_limit(toolset: Any, tool: Any) -> float | None:
    own: float | None = getattr(tool.tool_def, "timeout", None)
    return getattr(toolset, "timeout", None) if own is None else own


def _parameters(name: str, tool_args: Any, ctx: Any, tool: Any) -> tuple[str, Any, Any, Any]:
    return name, tool_args, ctx, tool


def _goes_through_a_client_session(toolset: Any, tool: Any) -> bool:
    """Return whether the MCP hook records this tool."""
    mcp = sys.modules.get("pydantic_ai.mcp")
    if mcp is None or "mcp" not in ProcessState.integrations:
        return False
    while isinstance(toolset, sys.modules["pydantic_ai"].WrapperToolset):
        toolset = toolset.wrapped
    return any(isinstance(each, mcp.MCPToolset) for each in (toolset, tool.toolset))
