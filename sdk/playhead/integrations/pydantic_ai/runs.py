"""Records a run as an `agent` node, with `model_request` and `call_tools` as its steps."""

from __future__ import annotations

import re
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from dataclasses import replace
from types import ModuleType
from typing import Any

from playhead.boundary.propagation import identity_in
from playhead.boundary.scope import TagSource, active_node
from playhead.integrations import Block, Call, Patches, intercept
from playhead.integrations.base.compatibility import require_use, try_describe
from playhead.integrations.base.side_effects import legacy_input

# Pydantic AI makes up such an id for a conversation that was given none.
_UUID7 = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-7[0-9a-f-]{21}")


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
    given |= legacy_input("deps", prepared.graph_deps.user_deps)
    if start.deferred_tool_results is not None:
        given["deferred_tool_results"] = start.deferred_tool_results
    name = prepared.agent_name
    conversation = getattr(prepared.state, "conversation_id", None)
    chosen = {} if _UUID7.fullmatch(str(conversation)) else {"conversation_id": conversation}
    tags = identity_in(chosen, prepared.graph_deps.user_deps)
    return Call(
        "agent",
        name,
        given,
        store=lambda run: run.result and run.result.output,
        automatic_tags=tags,
    )


def _request(node: Any) -> Call:
    return Call("step", "model_request", {"parts": node.request.parts}, store=_step_output)


def _streamed_request(node: Any) -> Call:
    return replace(_request(node), store=lambda _: _step_output(node._result))


def _tool_calls(node: Any) -> Call | None:
    # A node that was streamed is then run as well, which only fetches its result.
    if node._wrapped_events_iterator is not None or node._next_node is not None:
        return None
    given = {"parts": node.model_response.parts}
    return Call("step", "call_tools", given, store=lambda _: _step_output(node._next_node))


def _step_output(following: Any) -> dict[str, Any] | None:
    """Return a step's output, which Pydantic AI keeps in the next step's object, `following`."""
    for name in ("model_response", "request"):
        if (message := getattr(following, name, None)) is not None:
            # An incomplete message is from a stream. The model call's node has how much was read.
            return {"parts": message.parts} if message.state == "complete" else None
    final = getattr(following, "data", None)
    return None if final is None else {"output": final.output}


def _as_block(
    patches: Patches, owner: Any, name: str, describe: Callable[[Any], Call | None]
) -> None:
    """Record each use of an async context manager as a node whose result is the yielded value."""

    @patches.around(owner, name)
    def wrapper(original: Any, self: Any, *args: Any, **kwargs: Any) -> Any:
        opened = original(self, *args, **kwargs)
        call = try_describe(patches, describe, self)
        return opened if call is None else _within(call, opened)


@asynccontextmanager
async def _within(call: Call, opened: AbstractAsyncContextManager[Any]) -> AsyncIterator[Any]:
    async with Block(call) as block, opened as block.result:
        if call.kind == "agent" and (node := active_node()) is not None:
            conversation = getattr(block.result, "conversation_id", None)
            node.tag({"session": conversation}, TagSource.GENERATED)
        yield block.result
