"""Hooks tools. A `FunctionTool` is hooked at its function, so its callbacks run in a replay too."""

from __future__ import annotations

import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

from playhead.boundary.signatures import signature_of
from playhead.integrations import Call, Patches
from playhead.integrations.base import subclasses
from playhead.integrations.base.compatibility import require_use
from playhead.integrations.base.subclasses import across_once, cross_once, describe_outermost
from playhead.integrations.base.user_code import user_function
from playhead.integrations.llama_index import context, values
from playhead.integrations.llama_index.values import class_names, comparable, full_name

TRACER = "llama_index_instrumentation"

_FORWARDING_CLASSES = {
    "llama_index.core.tools.types.AsyncBaseTool",
    "llama_index.core.tools.types.BaseToolAsyncAdapter",
    "llama_index.core.tools.function_tool.FunctionTool",
}
_HANDOFF = "llama_index.core.agent.workflow.multi_agent_workflow.handoff"


def install(patches: Patches, module: Any) -> None:
    if not {"call", "acall"} <= module.AsyncBaseTool.__abstractmethods__:
        raise TypeError("a tool no longer implements call and acall")

    def skip(owner: type, name: str) -> bool:
        return full_name(owner) in _FORWARDING_CLASSES

    names = ("__call__", "call", "acall")
    subclasses.Family(patches, module.BaseTool, names, _describe, skip=skip, tracer=TRACER)


def install_for_functions(patches: Patches, module: Any) -> None:
    cls = module.FunctionTool
    require_use(cls.call, "_fn")
    require_use(cls.acall, "_async_fn")

    def call(tool: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        perform = partial(function, *args, **kwargs)
        node = describe_outermost(patches, tool, _describe, tool, args, kwargs, function)
        return perform() if node is None else cross_once(tool, node, perform)

    async def acall(tool: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        perform = partial(function, *args, **kwargs)
        node = describe_outermost(patches, tool, _describe, tool, args, kwargs, function)
        if node is None:
            return await perform()
        ctx = kwargs.get(tool.ctx_param_name)
        if node.kind == "tool" and context.belongs_to_step(ctx):
            node = replace(node, context={"state": await context.settings(patches, ctx)})
            cross = partial(across_once, tool, node)
            return await context.with_effects(patches, ctx, node, perform, cross)
        return await across_once(tool, node, perform)

    for name, hook in (("_fn", call), ("_async_fn", acall)):
        patches.replace(cls, name, _Hooked(name, hook))
        # The public property still returns the program's own function.
        patches.replace(cls, name[1:], property(partial(_unhooked, name)))


class _Hooked:
    """A descriptor that wraps a tool's function on each read, so existing tools are hooked too."""

    def __init__(self, name: str, hook: Callable[..., Any]) -> None:
        self._name, self._hook = name, hook

    def __get__(self, tool: Any, owner: type | None = None) -> Any:
        return self if tool is None else partial(self._hook, tool, _unhooked(self._name, tool))

    def __set__(self, tool: Any, function: Any) -> None:
        vars(tool)[self._name] = function


def _unhooked(name: str, tool: Any) -> Any:
    try:
        return vars(tool)[name]
    except KeyError:
        raise AttributeError(name) from None


def _describe(tool: Any, args: tuple[Any, ...], kwargs: dict[str, Any], called: Any = None) -> Call:
    function = vars(tool).get("_real_fn")
    given = {**_named(function, args), **kwargs}
    return Call(
        # A handoff does nothing but steer the workflow, so it runs in a replay.
        "step" if full_name(function) == _HANDOFF else "tool",
        tool.metadata.name or type(tool).__name__,
        {k: comparable(v) for k, v in given.items() if "Context" not in class_names(v)},
        store=values.to_stored,
        rebuild=values.from_stored,
        control_flow=context.control_flow(),
        from_plain=None if function else partial(_output, tool, given),
        body=user_function(called, function),
    )


def _output(tool: Any, given: dict[str, Any], value: Any) -> Any:
    return sys.modules["llama_index.core.tools.types"].ToolOutput(
        content=str(value), tool_name=tool.metadata.name or "", raw_input=given, raw_output=value
    )


def _named(function: Any, args: tuple[Any, ...]) -> dict[str, Any]:
    if not args:
        return {}
    if function is None:
        return {"input": args[0]} if len(args) == 1 else {"args": list(args)}
    try:
        return signature_of(function).bind_partial(*args).arguments
    except (TypeError, ValueError):
        return {"args": list(args)}
