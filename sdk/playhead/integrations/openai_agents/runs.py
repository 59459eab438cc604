"""A run is an `agent` node. Each turn is a `step`, named after the agent whose turn it is."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from playhead.boundary.seam import across, is_wanted
from playhead.integrations import Call, Patches, intercept
from playhead.integrations.base.compatibility import require_parameters, require_reach, require_use
from playhead.integrations.base.side_effects import uncompared

_STREAMING_PARAMETERS = (
    "starting_agent",
    "starting_input",
    "streamed_result",
    "run_state",
    "is_resumed_state",
)


def install(patches: Patches, agents: ModuleType) -> None:
    run, loop = agents.run, agents.run_internal.run_loop
    require_use(run.AgentRunner._run_sync_impl, "run")
    require_use(run.AgentRunner._run_impl, "run_single_turn")
    require_reach(run.AgentRunner, "run_streamed", "start_streaming")
    require_use(loop.start_streaming, "run_single_turn_streamed")

    @intercept(patches, run.AgentRunner, "run")
    def whole(starting_agent: Any, input: Any, kwargs: Any) -> Call:
        resumed = isinstance(input, agents.RunState)
        given = _resumed(input) if resumed else {"input": input}
        given |= uncompared("context", kwargs.get("context"))
        return Call("agent", starting_agent.name, given, store=_outcome)

    _hook_streaming(patches, agents)

    def turn(bindings: Any, original_input: Any, generated_items: Any) -> Call:
        # The items themselves are the outputs of the steps before.
        given = {"input": original_input, "items_so_far": len(generated_items)}
        return Call("step", bindings.public_agent.name, given, store=_turn_outcome)

    intercept(patches, run, "run_single_turn")(turn)

    @intercept(patches, loop, "run_single_turn_streamed")
    def streamed_turn(bindings: Any, streamed_result: Any) -> Call:
        return turn(bindings, streamed_result.input, streamed_result._model_input_items)


def _hook_streaming(patches: Patches, agents: ModuleType) -> None:
    """`run_streamed` returns at once. `start_streaming` is the task that it leaves at work."""
    original = agents.run.start_streaming
    require_parameters(original, *_STREAMING_PARAMETERS)
    require_use(agents.RunResultStreaming._check_errors, "_max_turns_handled", "current_turn")

    @functools.wraps(original)
    async def start_streaming(*args: Any, **given: Any) -> Any:
        if not (patches.active and is_wanted()):
            return await original(*args, **given)
        try:
            agent, text, result, state, resumed = (given[name] for name in _STREAMING_PARAMETERS)
            call = Call(
                "agent",
                agent.name,
                (_resumed(state) if resumed else {"input": text})
                | uncompared("context", result.context_wrapper.context),
                store=lambda _: _outcome(result),
            )
        except Exception as error:
            patches.incompatible(error)
            return await original(*args, **given)

        left: list[Exception] = []

        async def perform() -> Any:
            outcome = await original(*args, **given)
            left.extend(_left_to_the_reader(agents, result))
            if left:
                raise left[0]  # For the node alone.
            return outcome

        try:
            return await across(call, perform)
        except Exception as error:
            if not left or error is not left[0]:
                raise
            return None

    patches.replace(agents.run, "start_streaming", start_streaming)


def _left_to_the_reader(agents: ModuleType, result: Any) -> Iterator[Exception]:
    """The task ends quietly on these failures, and `stream_events` raises them."""
    for checked in result.input_guardrail_results:
        if checked.output.tripwire_triggered:
            yield agents.InputGuardrailTripwireTriggered(checked)
    most = result.max_turns
    if most is not None and result.current_turn > most and not result._max_turns_handled:
        yield agents.MaxTurnsExceeded(f"Max turns ({most}) exceeded")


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
