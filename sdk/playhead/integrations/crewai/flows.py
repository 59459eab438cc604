"""Records a flow as an `agent` node, and each method as a `step` with its old and new state."""

from __future__ import annotations

import sys
from types import ModuleType
from typing import Any

from playhead.boundary.propagation import identity_in
from playhead.integrations import UUID, Call, Patches, incidental_member, incidental_text, intercept
from playhead.integrations.crewai.crews import answer_of

# CrewAI runs agents and memory as flows of its own, which are not recorded.
_INTERNAL_FLOWS = ("crewai.agents.", "crewai.memory.")
# Generated fields of a request for human feedback, and of its answer.
_GENERATED = ("flow_id", "execution_uuid", "trace_context", "requested_at", "timestamp")


def install(patches: Patches, module: ModuleType) -> None:
    for name in _GENERATED:
        patches.on_undo(incidental_member(name, module="crewai.flow"))
    patches.on_undo(incidental_text("Human feedback pending for flow '", UUID))

    @intercept(patches, module.Flow, "kickoff_async")
    def kickoff(self: Any, inputs: Any) -> Call | None:
        if _is_internal(self) or self.stream:
            return None
        given = {"inputs": inputs or {}}
        # A persisted flow is continued by passing its `id`.
        tags = identity_in(inputs, isinstance(inputs, dict) and {"session_id": inputs.get("id")})
        return Call("agent", _name(self), given, store=_outcome, automatic_tags=tags)

    @intercept(patches, module.Flow, "resume_async")
    def resume(self: Any, feedback: Any) -> Call:
        return Call("agent", _name(self), {"feedback": feedback}, store=_outcome)

    @intercept(patches, module.Flow, "_execute_method")
    def step(self: Any, method_name: Any, args: Any) -> Call | None:
        if _is_internal(self):
            return None
        return Call(
            "step",
            str(method_name),
            {"state": _state(self), "arguments": [answer_of(each) for each in args]},
            # The second of the pair is the id of an event.
            store=lambda pair: {"result": answer_of(pair[0]), "state": _state(self)},
            control_flow=_pauses(),
        )


def _is_internal(flow: Any) -> bool:
    return any(each.__module__.startswith(_INTERNAL_FLOWS) for each in type(flow).__mro__)


def _name(flow: Any) -> str:
    return str(flow.name or type(flow).__name__)


def _state(flow: Any) -> dict[str, Any]:
    """Return the flow's state without its id, which CrewAI generates."""
    return {name: answer_of(value) for name, value in dict(flow.state).items() if name != "id"}


def _pauses() -> tuple[type[BaseException], ...]:
    module = sys.modules.get("crewai.flow.async_feedback.types")
    return () if module is None else (module.HumanFeedbackPending,)


def _outcome(result: Any) -> Any:
    if isinstance(result, _pauses()):
        return {"paused_at": vars(result)["context"].method_name}
    return answer_of(result)
