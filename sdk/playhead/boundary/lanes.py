"""A lane is a task or a thread, named by how it was started.

Identical calls from different lanes must each get their own recorded answer. The lane is kept on
the task or thread rather than in the context, because frameworks copy contexts before they know
who will run in them.
"""

from __future__ import annotations

import asyncio
import threading
import weakref
from dataclasses import dataclass, field
from typing import Any


@dataclass(slots=True, eq=False)
class Lane:
    path: str = ""
    """How it was started, from the lane of the node that it was started in: `/fetch#2/retry#1`."""
    node_id: str = ""
    parent: Lane | None = None
    site: str = ""
    made_nodes: bool = False
    counts: dict[str, int] = field(default_factory=dict)
    backoff: str | None = None
    """In replay, after a stub failed: the site of the timer that follows, or "" before one has."""
    skew: float = 0.0
    """In replay: by how much its timeouts have fired early, in all."""

    def path_in(self, node_id: str) -> str:
        """The lane's name as a node sees it. The node's own lane has the empty name."""
        return self.path if self.node_id == node_id else ""


class _Thread(threading.local):
    lane: Lane | None = None
    starting: Lane | None = None
    """The lane of a task that is being created. An eager task runs before it can be registered."""


thread = _Thread()
tasks: weakref.WeakKeyDictionary[asyncio.Task[Any], Lane] = weakref.WeakKeyDictionary()


def running_loop() -> asyncio.AbstractEventLoop | None:
    loop: asyncio.AbstractEventLoop | None = asyncio._get_running_loop()
    return loop


def running_task() -> asyncio.Task[Any] | None:
    loop = running_loop()
    return None if loop is None else asyncio.current_task(loop)


def current_lane() -> Lane:
    task = running_task()
    if task is not None:
        lane = tasks.get(task)
        if lane is None:
            lane = tasks[task] = thread.starting or Lane()
        return lane
    if thread.lane is None:
        thread.lane = Lane()
    return thread.lane
