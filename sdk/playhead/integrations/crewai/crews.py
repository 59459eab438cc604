"""Records a crew and each of its agents as an `agent` node, and each task as a `step`."""

from __future__ import annotations

from types import ModuleType
from typing import Any

from playhead.boundary.propagation import identity_in
from playhead.integrations import Call, Patches, intercept

_OUTPUTS = ("CrewOutput", "TaskOutput", "LiteAgentOutput")


def answer_of(result: Any) -> Any:
    """Reduce a CrewAI output to its answer. The `llm` nodes already record its messages."""
    if type(result).__name__ not in _OUTPUTS:
        return result
    parts = {name: getattr(result, name, None) for name in ("raw", "pydantic", "json_dict")}
    return {name: part for name, part in parts.items() if part is not None}


def install_for_crews(patches: Patches, module: ModuleType) -> None:
    # `kickoff_async` and the `for_each` variants all call one of these two.
    @intercept(patches, module.Crew, "kickoff")
    @intercept(patches, module.Crew, "akickoff")
    def kickoff(self: Any, inputs: Any) -> Call | None:
        if self.stream:
            return None  # It calls itself again, with streaming off, once the stream is read.
        given, tags = {"inputs": inputs or {}}, identity_in(inputs)
        return Call("agent", self.name or "crew", given, store=answer_of, automatic_tags=tags)


def install_for_tasks(patches: Patches, module: ModuleType) -> None:
    @intercept(patches, module.Task, "_execute_core")
    @intercept(patches, module.Task, "_aexecute_core")
    def execute(self: Any, context: Any) -> Call:
        inputs = {"description": self.description, "context": context}
        return Call("step", self.name or "task", inputs, store=answer_of)


def install_for_agents(patches: Patches, module: ModuleType) -> None:
    is_inside_event_loop = module.is_inside_event_loop

    @intercept(patches, module.Agent, "execute_task")
    @intercept(patches, module.Agent, "aexecute_task")
    def execute(self: Any, task: Any, context: Any) -> Call:
        inputs = {"task": task.description, "context": context}
        return Call("agent", _role(self), inputs, store=answer_of)

    intercept(patches, module.Agent, "kickoff_async")(_kickoff)

    @intercept(patches, module.Agent, "kickoff")
    def kickoff(self: Any, messages: Any) -> Call | None:
        # In an event loop it only delegates to `kickoff_async`.
        return None if is_inside_event_loop() else _kickoff(self, messages)


def install_for_lite_agents(patches: Patches, module: ModuleType) -> None:
    intercept(patches, module.LiteAgent, "kickoff")(_kickoff)


def _kickoff(self: Any, messages: Any) -> Call:
    return Call("agent", _role(self), {"messages": messages}, store=answer_of)


def _role(agent: Any) -> str:
    # A role that was read from YAML ends in a newline.
    return " ".join(agent.role.split()) or "agent"
