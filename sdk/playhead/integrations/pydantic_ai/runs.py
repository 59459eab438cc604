"""A run is an `agent` node, and the graph's `model_request` and `call_tools` are its steps."""

from __future__ import annotations

import functools
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import replace
from types import ModuleType
from typing import Any

from playhead.integrations import Block, Call, Patches, intercept
from playhead.integrations.base.compatibility import if_wanted, require_use
from playhead.integrations.base.side_effects import uncompared


def install(patches: Patches, pydantic_ai: ModuleType) -> None:
    graph = pydantic_ai._agent_graph
    require_use(pydantic_ai.Agent.iter, "_prepare_run", "open")
    require_use(graph.CallToolsNode.run, "stream")

    # Not `Agent.iter` itself: that names the agent after a variable of the frame that calls it.
    _as_block(patches, pydantic_ai.agent._PreparedAgentRun, "open", _run)
    _as_block(patches, graph.ModelRequestNode, "stream", _streamed_request)
    _as_block(patches, graph.CallToolsNode, "stream", _tool_calls)

    @intercept(patches, graph.ModelRequestNode, "run")
    def request(self: Any) -> Call | None:
        return None if self._result is not None or self._did_stream else _request(self)


def _run(prepared: Any) -> Call:
    start = prepared.user_prompt_node
    given = {"user_prompt": start.user_prompt}
    if history := prepared.state.message_history:
        given["message_history"] = history
    given |= uncompared("deps", prepared.graph_deps.user_deps)
    if start.deferred_tool_results is not None:
        given["deferred_tool_results"] = start.deferred_tool_results
    return Call(
        "agent", prepared.agent_name, given, store=lambda run: run.result and run.result.output
    )


def _request(node: Any) -> Call:
    return Call("step", "model_request", {"parts": node.request.parts}, store=_handed_on)


def _streamed_request(node: Any) -> Call:
    return replace(_request(node), store=lambda _: _handed_on(node._result))


def _tool_calls(node: Any) -> Call | None:
    # A node that was streamed is then run as well, which only fetches its result.
    if node._wrapped_events_iterator is not None or node._next_node is not None:
        return None
    given = {"parts": node.model_response.parts}
    return Call("step", "call_tools", given, store=lambda _: _handed_on(node._next_node))


def _handed_on(following: Any) -> dict[str, Any] | None:
    """What a step leaves for the node that follows it."""
    for name in ("model_response", "request"):
        if (message := getattr(following, name, None)) is not None:
            # Part of a stream: how much of it was read is in the model call's own node.
            return {"parts": message.parts} if message.state == "complete" else None
    final = getattr(following, "data", None)
    return None if final is None else {"output": final.output}


def _as_block(
    patches: Patches, owner: Any, name: str, describe: Callable[[Any], Call | None]
) -> None:
    """Make a node of an async context manager. Its `store` is given what that yields."""
    original = getattr(owner, name)

    @functools.wraps(original)
    def wrapper(self: Any, *args: Any, **kwargs: Any) -> Any:
        opened = original(self, *args, **kwargs)
        call = if_wanted(patches, describe, self)
        return opened if call is None else _within(call, opened)

    patches.replace(owner, name, wrapper)


@asynccontextmanager
async def _within(call: Call, opened: AbstractAsyncContextManager[Any]) -> AsyncIterator[Any]:
    async with Block(call) as block, opened as block.result:
        yield block.result
