"""Lanes: names for tasks and threads that are the same in a recording and in its replay.

They let identical calls from different tasks each get their own recorded answer. A lane is stored
on its task or thread, not in a context variable, because frameworks copy contexts before they know
which task will run in them.
"""

from __future__ import annotations

import asyncio
import threading
import weakref
from dataclasses import dataclass, field
from typing import Any


@dataclass(slots=True, eq=False)
class Lane:
    """A task or thread, named by the chain of task and thread functions that led to it."""

    path: str = ""
    """The lane's name, such as `/fetch#2/retry#1`, relative to `node_id`, which started it."""
    node_id: str = ""
    parent: Lane | None = None
    site: str = ""
    made_nodes: bool = False
    counts: dict[str, int] = field(default_factory=dict)
    backoff: str | None = None
    """In a replay, the site of the retry sleep after a stubbed call fails; "" until it sleeps."""
    skew: float = 0.0
    """Replay only. The total seconds by which this lane's timeouts have fired early."""

    def path_in(self, node_id: str) -> str:
        """Return the lane's path relative to a node, or "" if that node did not start it."""
        return self.path if self.node_id == node_id else ""


class _Thread(threading.local):
    lane: Lane | None = None
    starting: Lane | None = None
    """The lane of the task being created, for an eager task that runs before it is registered."""


thread = _Thread()
tasks: weakref.WeakKeyDictionary[asyncio.Task[Any], Lane] = weakref.WeakKeyDictionary()
"""The tasks that a replay may have to cancel, with their lanes."""


def assign(task: Any, lane: Lane) -> None:
    tasks[task] = task._playhead_lane = lane


def running_loop() -> asyncio.AbstractEventLoop | None:
    return asyncio._get_running_loop()


def running_task() -> asyncio.Task[Any] | None:
    loop = asyncio._get_running_loop()
    return None if loop is None else asyncio.current_task(loop)


def current_lane(*, is_listed: bool = True) -> Lane:
    """Return this task's or thread's lane. A new task goes into `tasks`, if `is_listed`."""
    loop = asyncio._get_running_loop()
    task: Any = loop and asyncio.current_task(loop)
    if task is None:
        if (lane := thread.lane) is None:
            lane = thread.lane = Lane()
    elif (lane := getattr(task, "_playhead_lane", None)) is None:
        lane = task._playhead_lane = thread.starting or Lane()
        if is_listed:
            tasks[task] = lane
    return lane
