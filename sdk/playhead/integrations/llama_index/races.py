"""Which task a workflow's control loop takes next is kept, as a random value is.

Among tasks that have all ended it goes by memory address. Its choice decides the order of tool
results in the next prompt, and how often a step that collects events is run again.
"""

from __future__ import annotations

import asyncio
import dataclasses
from contextvars import ContextVar
from typing import Any

from playhead.boundary.patches import Patches
from playhead.boundary.scope import active_node

# Seconds. A step ends unless the code has changed; an event may simply not be sent this time.
_STEP_PATIENCE = 30.0
_EVENT_PATIENCE = 2.0

_astray: ContextVar[bool] = ContextVar("playhead.llama_index.astray", default=False)


def install(patches: Patches, module: Any) -> None:
    fields = [each.name for each in dataclasses.fields(module.WaitForNextTaskResult)]
    if not {"completed", "started"} <= {*fields}:
        raise TypeError(f"the control loop's wait now gives {', '.join(fields)}")

    @patches.around(module.InternalRunAdapter, "wait_for_next_task")
    async def wait(original: Any, adapter: Any, running: Any, *args: Any, **kwargs: Any) -> Any:
        result = await original(adapter, running, *args, **kwargs)
        if (node := active_node()) is None or result.completed is None or _astray.get():
            return result
        try:
            tasks = {each.key: each for each in (*running, *result.started)}
            taken = next(key for key, each in tasks.items() if each.task is result.completed)
        except Exception as error:
            patches.incompatible(error)
            return result
        key = node.read("workflow.next_task", module.__name__, lambda: taken, clock=False)
        # A step's own failure is a result. What a task raises, such as a divergence, cannot wait.
        if key == taken or (not result.completed.cancelled() and result.completed.exception()):
            return result
        if type(key) is str and key in tasks and await _ends(tasks[key]):
            return dataclasses.replace(result, completed=tasks[key].task)
        _astray.set(True)  # The rest of the recorded choices are for another course of events.
        return result


async def _ends(named: Any) -> bool:
    if not named.task.done():
        patience = _EVENT_PATIENCE if type(named).__name__ == "PullTask" else _STEP_PATIENCE
        await asyncio.wait([named.task], timeout=patience)
    return bool(named.task.done())
