"""Records which finished task a workflow's control loop takes next, as if it were a random value.

The loop chooses among finished tasks by memory address. Its choice decides the order of tool
results in the next prompt, and how often a step that collects events runs.
"""

from __future__ import annotations

import asyncio
import dataclasses
from contextvars import ContextVar
from typing import Any

from playhead.boundary.scope import active_node
from playhead.integrations import Patches

# Seconds to wait for the recorded task. Steps normally finish, but an event may never be sent.
_STEP_TIMEOUT = 30.0
_EVENT_TIMEOUT = 2.0

_off_recording: ContextVar[bool] = ContextVar("playhead.llama_index.astray", default=False)


def install(patches: Patches, module: Any) -> None:
    fields = [each.name for each in dataclasses.fields(module.WaitForNextTaskResult)]
    if not {"completed", "started"} <= {*fields}:
        raise TypeError(f"the control loop's wait now gives {', '.join(fields)}")

    @patches.around(module.InternalRunAdapter, "wait_for_next_task")
    async def wait(original: Any, adapter: Any, running: Any, *args: Any, **kwargs: Any) -> Any:
        result = await original(adapter, running, *args, **kwargs)
        if (node := active_node()) is None or result.completed is None or _off_recording.get():
            return result
        try:
            tasks = {each.key: each for each in (*running, *result.started)}
            taken = next(key for key, each in tasks.items() if each.task is result.completed)
        except Exception as error:
            patches.incompatible(error)
            return result
        key = node.read("workflow.next_task", module.__name__, lambda: taken, clock=False)
        # A failed step returns normally. If the task raised, as on a divergence, report it now.
        if key == taken or (not result.completed.cancelled() and result.completed.exception()):
            return result
        if type(key) is str and key in tasks and await _ends(tasks[key]):
            return dataclasses.replace(result, completed=tasks[key].task)
        _off_recording.set(True)  # The remaining recorded choices no longer apply.
        return result


async def _ends(named: Any) -> bool:
    if not named.task.done():
        timeout = _EVENT_TIMEOUT if type(named).__name__ == "PullTask" else _STEP_TIMEOUT
        await asyncio.wait([named.task], timeout=timeout)
    return bool(named.task.done())
