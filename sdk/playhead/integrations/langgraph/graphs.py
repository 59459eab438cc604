"""Records a graph as an `agent` node, and each of its tasks as a `step`."""

from __future__ import annotations

import dataclasses
import re
import sys
from types import ModuleType
from typing import Any

import playhead_semconv as semconv
from playhead.boundary.scope import NULL_SCOPE, active_node, active_scope
from playhead.integrations import Call, Patches, intercept
from playhead.integrations.base.compatibility import require_parameters, require_use
from playhead.integrations.langchain import methods
from playhead.integrations.langchain.chains import identity_of
from playhead.integrations.langchain.ids import Uncounted
from playhead.integrations.langchain.methods import CallPlan, Invocation
from playhead.integrations.langchain.tools import control_flow

_INTERRUPT_ID = re.compile("[0-9a-f]{32}")
_RESULTS = ("__root__", "__end__", "__return__", "__previous__")


def install(patches: Patches, module: ModuleType) -> None:
    for invoke, stream in ((module.Pregel.invoke, "stream"), (module.Pregel.ainvoke, "astream")):
        require_parameters(invoke, "input", "config")
        require_use(invoke, stream)

    def describe(invocation: Invocation) -> CallPlan:
        graph, given = invocation.owner, invocation.arguments()
        config = module.ensure_config(graph.config, given.get("config"))
        thread = config.get("configurable", {}).get("thread_id")
        attributes = {} if thread is None else {semconv.GEN_AI_CONVERSATION_ID: str(thread)}
        if (node := active_node()) is not None:
            node.set_run_attributes(attributes)
        streams, mode = invocation.method.endswith("stream"), given.get("stream_mode")
        mode = mode or (graph.stream_mode if streams else "values")
        # Only whole states are streamed in a fixed order. Other output comes from racing steps and
        # is full of ids and times, so it is not compared. Each step's own node is.
        is_ordered = mode == "values" and not given.get("subgraphs")
        context = {} if given.get("context") is None else {"context": given["context"]}
        is_format_1 = (active_scope() or NULL_SCOPE).format == 1
        inputs = {"input": _without_interrupt_ids(given.get("input"), module.Command)}
        call = Call(
            "agent",
            graph.get_name(),
            inputs | (context if is_format_1 else {}),
            context=context,
            attributes=attributes,
            automatic_tags=identity_of(config, given.get("context")),
            store=None if is_ordered else Uncounted,
            control_flow=control_flow(),
        )
        return CallPlan(call)

    methods.hook(patches, module.Pregel, methods.with_async("invoke", "stream"), describe)


def _without_interrupt_ids(given: Any, command: type[Any]) -> Any:
    answers = given.resume if isinstance(given, command) else None
    if not isinstance(answers, dict) or not answers:
        return given
    if not all(isinstance(key, str) and _INTERRUPT_ID.fullmatch(key) for key in answers):
        return given
    return dataclasses.replace(given, resume=[(Uncounted(key), answers[key]) for key in answers])


def install_for_steps(patches: Patches, module: ModuleType) -> None:
    require_use(module.PregelRunner.tick, "run_with_retry")
    require_use(module.PregelRunner.atick, "arun_with_retry")
    start = sys.modules["langgraph.constants"].START

    def describe(task: Any) -> Call | None:
        if task.name == start:
            return None
        return Call(
            "step",
            task.name,
            {"state": task.input},
            store=lambda _: _written(task.writes),
            control_flow=control_flow(),
        )

    intercept(patches, module, "run_with_retry")(describe)
    intercept(patches, module, "arun_with_retry")(describe)


def _written(writes: Any) -> dict[str, Any]:
    """Summarize a task's channel writes as the state update and the steps that come next."""
    by_channel: dict[str, list[Any]] = {}
    goto = []
    for channel, value in list(writes):
        if channel.startswith("branch:to:"):
            goto.append(channel.removeprefix("branch:to:"))
        elif channel == "__pregel_tasks":
            goto.append(value)
        elif channel in _RESULTS or not channel.startswith(("__", "join:")):
            by_channel.setdefault(channel, []).append(value)
    update = {name: each[0] if len(each) == 1 else each for name, each in by_channel.items()}
    return {"update": update, "goto": goto}
