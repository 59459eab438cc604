"""A run is an `agent` node. Each turn is a `step`, named after the agent whose turn it is."""

from __future__ import annotations

from types import ModuleType
from typing import Any

from playhead.integrations import Call, Patches, intercept
from playhead.integrations.openai_agents.fitting import require_use


def install(patches: Patches, agents: ModuleType) -> None:
    run, loop = agents.run, agents.run_internal.run_loop
    require_use(run.AgentRunner._run_sync_impl, "run")
    require_use(run.AgentRunner._run_impl, "run_single_turn")
    require_use(run.AgentRunner.run_streamed, "start_streaming")
    require_use(loop.start_streaming, "run_single_turn_streamed")

    @intercept(patches, run.AgentRunner, "run")
    def whole(starting_agent: Any, input: Any) -> Call:
        resumed = isinstance(input, agents.RunState)
        given = _resumed(input) if resumed else {"input": input}
        return Call("agent", starting_agent.name, given, store=_outcome)

    # `run_streamed` returns at once. This is the task that it leaves to do the work.
    @intercept(patches, run, "start_streaming")
    def streamed(
        starting_agent: Any,
        starting_input: Any,
        streamed_result: Any,
        run_state: Any,
        is_resumed_state: bool,
    ) -> Call:
        given = _resumed(run_state) if is_resumed_state else {"input": starting_input}
        return Call("agent", starting_agent.name, given, store=lambda _: _outcome(streamed_result))

    def turn(bindings: Any, original_input: Any, generated_items: Any) -> Call:
        # The items themselves are the outputs of the steps before.
        given = {"input": original_input, "items_so_far": len(generated_items)}
        return Call("step", bindings.public_agent.name, given, store=_turn_outcome)

    intercept(patches, run, "run_single_turn")(turn)

    @intercept(patches, loop, "run_single_turn_streamed")
    def streamed_turn(bindings: Any, streamed_result: Any) -> Call:
        return turn(bindings, streamed_result.input, streamed_result._model_input_items)


def _resumed(state: Any) -> dict[str, Any]:
    return {"input": state._original_input, "resumed_after_turn": state._current_turn}


def _outcome(result: Any) -> Any:
    return _awaiting(result.interruptions) if result.interruptions else result.final_output


def _awaiting(interruptions: list[Any]) -> dict[str, Any]:
    calls = [{"tool": each.name, "arguments": each.arguments} for each in interruptions]
    return {"awaiting_approval": calls}


def _turn_outcome(step: Any) -> dict[str, Any]:
    items = [each.raw_item for each in step.new_step_items if each.type != "tool_approval_item"]
    outcome: dict[str, Any] = {"items": items}
    following = step.next_step
    if hasattr(following, "new_agent"):
        outcome["handoff"] = following.new_agent.name
    elif hasattr(following, "interruptions"):
        outcome |= _awaiting(following.interruptions)
    elif hasattr(following, "output"):
        outcome["final_output"] = following.output
    return outcome
