"""Records workflows, including agents, as `agent` nodes, and their steps as `step` nodes.

The hook is on the workflow's control loop, so the handler that `run()` returns needs no wrapper.
"""

from __future__ import annotations

import sys
from functools import partial
from typing import Any

from playhead.boundary.propagation import identity_in
from playhead.boundary.scope import Unwind
from playhead.boundary.seam import across
from playhead.integrations import Call, Patches
from playhead.integrations.base.compatibility import require_parameters, try_describe
from playhead.integrations.llama_index.context import settings_of_run
from playhead.integrations.llama_index.values import class_names, comparable


def install(patches: Patches, module: Any) -> None:
    cls = module._ControlLoopRunner
    require_parameters(cls.run, "start_event")

    @patches.around(cls, "run")
    async def run(original: Any, runner: Any, start_event: Any = None, **kwargs: Any) -> Any:
        def describe() -> Call:
            workflow, workers = runner.workflow, runner.step_workers.items()
            runner.step_workers = {name: partial(_step, patches, each) for name, each in workers}
            is_agent = "BaseWorkflowAgent" in class_names(workflow)
            fields = getattr(start_event, "_data", None) or {}
            return Call(
                "agent",
                workflow.name if is_agent else type(workflow).__name__,
                comparable(start_event) or {},
                store=comparable,
                automatic_tags=identity_in(start_event, fields, fields.get("memory")),
                control_flow=(sys.modules["workflows.errors"].WorkflowCancelledByUser,),
            )

        perform = partial(original, runner, start_event, **kwargs)
        if (call := try_describe(patches, describe)) is None:
            return await perform()
        settings_of_run.set([])  # The loop has a task of its own, whose steps inherit this.
        try:
            return await across(call, perform)
        except Unwind:
            # End the event stream, or its reader would wait for ever.
            last = sys.modules["workflows.events"].WorkflowCancelledEvent()
            await runner.adapter.write_to_event_stream(last)
            raise


async def _step(patches: Patches, worker: Any, /, **given: Any) -> Any:
    """Run a step as a node and return its outcomes. A failed outcome becomes the node's error."""
    outcomes: list[Any] = []

    def describe() -> Call:
        released = getattr(given["state"], "collection_release_payload", None)
        events = list(released.events) if released else given.get("bound_events")
        taken = {"events": comparable(events)} if events else comparable(given["event"])
        return Call("step", given["step_name"], taken, store=_events_out)

    async def perform() -> Any:
        outcomes.extend(await worker(**given))
        for outcome in outcomes:
            if "StepWorkerFailed" in class_names(outcome):
                raise outcome.exception
        return outcomes

    if (call := try_describe(patches, describe)) is None:
        return await worker(**given)
    try:
        await across(call, perform)
    except Exception:
        if not outcomes:
            raise
    return outcomes


def _events_out(outcomes: list[Any]) -> Any:
    returned = [each.result for each in outcomes if "StepWorkerResult" in class_names(each)]
    sent = [each.event for each in outcomes if "SentEvent" in class_names(each)]
    events = [comparable(event) for event in (*sent, *returned) if event is not None]
    return events[0] if len(events) == 1 else events or None
