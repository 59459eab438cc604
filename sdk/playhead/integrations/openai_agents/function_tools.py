"""Hooks function tools, which include agents used as tools and the tools of MCP servers."""

from __future__ import annotations

import copy
import functools
import inspect
import json
import sys
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from types import ModuleType
from typing import Any

from playhead.boundary.scope import ProcessState
from playhead.boundary.seam import across, is_listening
from playhead.integrations import Call, Patches
from playhead.integrations.base.compatibility import require_parameters, require_use
from playhead.integrations.base.context_vars import set_within
from playhead.integrations.base.side_effects import Effects, ignore_effects, note_effect
from playhead.integrations.base.user_code import user_function

_INVOKE = "_invoke_function_tool_with_metadata"

# The context and name of the running hand-built tool, which may wrap a decorated one.
_wrapping: ContextVar[tuple[object, str] | None] = ContextVar("playhead.wrapping", default=None)


def install(patches: Patches, agents: ModuleType) -> None:
    tools, execution = agents.tool, agents.run_internal.tool_execution
    invoker, invoke = tools._FailureHandlingFunctionToolInvoker, getattr(tools, _INVOKE)
    result_type = tools._FunctionToolInvocationResult
    require_use(execution._FunctionToolBatchExecutor._invoke_tool_and_run_post_invoke, _INVOKE)
    require_use(tools.invoke_function_tool, _INVOKE)
    require_use(invoker.__call__, "_invoke_tool_impl", "_function_tool")
    require_parameters(invoke, "function_tool", "context", "arguments")
    call_invoker = invoker.__call__

    async def through(
        tool: Any, context: Any, arguments: str, perform: Callable[[], Awaitable[Any]]
    ) -> Any:
        try:
            call = _describe(tool, context, arguments)
            effects = effects_on(context)
        except Exception as error:
            patches.incompatible(error)
            call = None
        if call is None:
            return await perform()
        if call.kind == "step":
            return await across(call, perform)

        async def watched() -> Any:
            result = await perform()
            if custom_data := getattr(context, "_custom_data", None):
                effects.noted.append(["custom_data", custom_data])
            return result

        return await effects.across(call, watched)

    # The SDK turns a tool's exception into text for the model. The node sits inside that, so it
    # holds the exception, and the program's own error handlers run again in replay.
    @functools.wraps(call_invoker)
    async def decorated(self: Any, ctx: Any, input: str) -> Any:
        tool, body = self._function_tool, self._invoke_tool_impl
        if patches.active and is_listening() and tool and _wrapping.get() != (id(ctx), tool.name):
            self = copy.copy(self)
            self._invoke_tool_impl = lambda ctx, input: through(
                tool, ctx, input, lambda: body(ctx, input)
            )
        return await call_invoker(self, ctx, input)

    @functools.wraps(invoke)
    async def hand_built(*, function_tool: Any, context: Any, arguments: str, **more: Any) -> Any:
        given = {"function_tool": function_tool, "context": context, "arguments": arguments}
        is_decorated = type(function_tool.on_invoke_tool) is invoker
        if is_decorated or not (patches.active and is_listening()):
            return await invoke(**given, **more)

        async def perform() -> Any:
            with set_within(_wrapping, (id(context), function_tool.name)):
                result = await invoke(**given, **more)
            return result if result.is_sdk_generated_error else result.output

        result = await through(function_tool, context, arguments, perform)
        return result if type(result) is result_type else result_type(result)

    patches.on_undo(ignore_effects())
    patches.replace(invoker, "__call__", decorated)
    patches.replace(tools, _INVOKE, hand_built)
    patches.replace(execution, _INVOKE, hand_built)

    @patches.around(agents.Usage, "add")
    def add(original: Callable[..., None], self: Any, other: Any) -> None:
        original(self, other)
        note_effect(self, "usage", lambda: (copy.deepcopy(other),))


def _describe(tool: Any, context: Any, arguments: str) -> Call | None:
    if _goes_through_a_client_session(tool):
        return None
    # An inner agent that may pause must really run: it resumes from objects that no stub has.
    kind: Any = "step" if _may_pause(tool._agent_instance, set()) else "tool"
    body = user_function(getattr(tool, "__wrapped__", None), tool.on_invoke_tool)
    given = run_context(context) if kind == "tool" and _takes_context(tool) else None
    return Call(kind, tool.qualified_name, _by_name(arguments), body=body, context=given)


def run_context(wrapper: Any) -> dict[str, Any]:
    """Return the program's `context=` object from the SDK's wrapper, for `Call.context`."""
    return {"context": getattr(wrapper, "context", None)}


def _takes_context(tool: Any) -> bool:
    """Return whether a tool gets the run's context. Only a `@function_tool` can do without it."""
    invoke = getattr(tool.on_invoke_tool, "_invoke_tool_impl", None)
    if not inspect.isfunction(invoke) or "schema" not in (names := invoke.__code__.co_freevars):
        return True
    assert invoke.__closure__ is not None
    schema = invoke.__closure__[names.index("schema")].cell_contents
    return bool(getattr(schema, "takes_context", True))


def effects_on(context: Any) -> Effects:
    """Return the `Effects` for a call, which track the token usage that it adds to its run."""
    if (usage := getattr(context, "usage", None)) is None:
        return Effects((), {})  # A program that calls a tool itself may pass anything.
    keep = functools.partial(setattr, context, "_custom_data")
    return Effects((usage,), {"usage": usage.add, "custom_data": keep})


def _by_name(arguments: str) -> Any:
    try:
        parsed = json.loads(arguments or "{}")
    except (TypeError, ValueError, RecursionError):
        parsed = None
    return parsed if isinstance(parsed, dict) else {"input": arguments}


def _goes_through_a_client_session(tool: Any) -> bool:
    """Return whether the MCP hook records this tool. A custom server class may bypass that hook."""
    if tool._mcp_server_ref is None or "mcp" not in ProcessState.integrations:
        return False
    servers = sys.modules["agents.mcp.server"]
    return isinstance(tool._mcp_server_ref(), servers._MCPServerWithClientSession)


def _may_pause(agent: Any, seen: set[int]) -> bool:
    """Return whether this agent, or one that it can reach, may pause for a tool's approval."""
    if agent is None or id(agent) in seen:
        return False
    seen.add(id(agent))
    tools, servers = getattr(agent, "tools", ()), getattr(agent, "mcp_servers", ())
    if any(getattr(tool, "needs_approval", False) for tool in tools):
        return True
    if any(getattr(server, "_needs_approval_policy", False) for server in servers):
        return True
    reached = [getattr(tool, "_agent_instance", None) for tool in tools]
    for handoff in getattr(agent, "handoffs", ()):
        reference = getattr(handoff, "_agent_ref", None)
        reached.append(handoff if reference is None else reference())
    return any(_may_pause(each, seen) for each in reached)
