"""Records a run as an `agent` node, and each turn as a `step` named after the current agent."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from playhead.boundary.propagation import identity_in
from playhead.boundary.seam import across
from playhead.integrations import Call, Patches, intercept
from playhead.integrations.base import compatibility
from playhead.integrations.base.compatibility import require_parameters, require_use, try_describe
from playhead.integrations.base.side_effects import legacy_input


def install(patches: Patches, agents: ModuleType) -> None:
    run, loop = agents.run, agents.run_internal.run_loop
    require_use(run.AgentRunner._run_sync_impl, "run")
    require_use(run.AgentRunner._run_impl, "run_single_turn")
    compatibility.require_indirect_use(run.AgentRunner, "run_streamed", "start_streaming")
    require_use(loop.start_streaming, "run_single_turn_streamed")

    @intercept(patches, run.AgentRunner, "run")
    def whole(starting_agent: Any, input: Any, kwargs: Any) -> Call:
        resumed = isinstance(input, agents.RunState)
        given = _resumed(input) if resumed else {"input": input}
        given |= legacy_input("context", kwargs.get("context"))
        tags = _identity(agents, kwargs, kwargs.get("context"))
        return Call("agent", starting_agent.name, given, store=_outcome, automatic_tags=tags)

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
    """Hook `start_streaming`, the background task that does the work of `run_streamed`."""
    original = agents.run.start_streaming
    needed = "starting_agent", "starting_input", "streamed_result", "run_state", "is_resumed_state"
    require_parameters(original, *needed)
    require_use(agents.RunResultStreaming._check_errors, "_max_turns_handled", "current_turn")

    def describe(given: dict[str, Any]) -> Call:
        agent, text, result, state, resumed = (given[name] for name in needed)
        inputs = _resumed(state) if resumed else {"input": text}
        inputs |= legacy_input("context", result.context_wrapper.context)
        tags = _identity(agents, given, result.context_wrapper.context)
        return Call(
            "agent", agent.name, inputs, store=lambda _: _outcome(result), automatic_tags=tags
        )

    @functools.wraps(original)
    async def start_streaming(*args: Any, **given: Any) -> Any:
        if (call := try_describe(patches, describe, given)) is None:
            return await original(*args, **given)
        deferred: list[Exception] = []

        async def perform() -> Any:
            outcome = await original(*args, **given)
            deferred.extend(_deferred_errors(agents, given["streamed_result"]))
            if deferred:
                raise deferred[0]  # Only so that the node records it. It is caught below.
            return outcome

        try:
            return await across(call, perform)
        except Exception as error:
            if not deferred or error is not deferred[0]:
                raise
            return None

    patches.replace(agents.run, "start_streaming", start_streaming)


def _identity(agents: ModuleType, given: dict[str, Any], context: object) -> dict[str, Any]:
    """Return the user and session of a run, from its arguments or the trace around it."""
    config, trace = given.get("run_config"), agents.get_current_trace()
    settings = config if isinstance(config, dict) else getattr(config, "__dict__", {})
    return identity_in(
        given.get("session"),
        settings,
        trace,
        {"conversation_id": given.get("conversation_id")},
        settings.get("trace_metadata"),
        getattr(trace, "metadata", None),
        context,
    )


def _deferred_errors(agents: ModuleType, result: Any) -> Iterator[Exception]:
    """Yield the errors that `stream_events` will raise although the task ended normally."""
    for checked in result.input_guardrail_results:
        if checked.output.tripwire_triggered:
            yield agents.InputGuardrailTripwireTriggered(checked)
    limit = result.max_turns
    if limit is not None and result.current_turn > limit and not result._max_turns_handled:
        yield agents.MaxTurnsExceeded(f"Max turns ({limit}) exceeded")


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
