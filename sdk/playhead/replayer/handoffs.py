"""Keeps work isolated when a replayed program passes it to a worker that predates the replay.

Such a thread or task is outside the replay's scope, and may take the work from a queue after the
replay has ended. So the work carries its own scope, which refuses calls and diverts writes.
"""

from __future__ import annotations

import sys
import threading
import weakref
from collections.abc import Iterator
from types import FrameType, ModuleType
from typing import TYPE_CHECKING, Any

from playhead.boundary import callers
from playhead.boundary.entropy import type_dict
from playhead.boundary.lanes import current_lane, running_task
from playhead.boundary.patches import Patches
from playhead.boundary.scope import (
    Call,
    CallScope,
    GuardedScope,
    ProcessState,
    current,
    local_scope,
)
from playhead.envelope.values.introspection import get_state
from playhead.recorder.capture.plain_data import has_fields

if TYPE_CHECKING:
    from playhead.replayer.replayer import Replayer

_queued: weakref.WeakKeyDictionary[Any, list[tuple[Any, HandoffScope]]] = (
    weakref.WeakKeyDictionary()
)


class HandoffScope(GuardedScope):
    """The scope of a worker given work by a replay. `channel` is the object that woke it."""

    listening = offline = True

    def __init__(self, replayer: Replayer, channel: object = None) -> None:
        super().__init__(replayer)
        self.channel, self.format = channel, replayer.format
        self._block_lane = replayer.state.block_lane
        self._stray_calls = replayer.stray_calls

    def is_for_a_worker(self) -> bool:
        """Whether the caller is a worker: not the replay's lane, nor plain main-thread code."""
        is_main = threading.current_thread() is threading.main_thread() and running_task() is None
        return not (is_main or current_lane() is self._block_lane)

    def enter(self, call: Call) -> CallScope | None:
        return self._stray_calls.on_call(call, is_handoff=True)


def install_for_queues(patches: Patches, module: ModuleType) -> None:
    """Patch the queues of `queue` or `asyncio`, so that each item carries its replay's scope.

    This patches `_get`, since a worker that is already waiting in `get` still goes through that.
    """

    def put(original: Any, queue: Any, item: Any) -> Any:
        if (scope := _current_replayer()) is not None:
            _queued.setdefault(queue, []).append((item, HandoffScope(scope)))
        return original(queue, item)

    def get(original: Any, queue: Any) -> Any:
        item, queued = original(queue), _queued.get(queue) if _queued else None
        found = next((place for place, each in enumerate(queued or ()) if each[0] is item), None)
        work = queued.pop(found)[1] if queued and found is not None else None
        scope = local_scope()
        if work is not None and not work.is_for_a_worker():
            work = None
        if isinstance(scope, HandoffScope) or (work and not (scope and scope.offline)):
            current.set(work)
        return item

    @patches.around(module.Queue, "task_done")
    def task_done(original: Any, queue: Any) -> Any:
        if isinstance(current.get(), HandoffScope):
            current.set(None)
        return original(queue)

    for kind in (module.Queue, module.LifoQueue, module.PriorityQueue):
        patches.around(kind, "_put")(put)
        patches.around(kind, "_get")(get)
    if hasattr(module, "SimpleQueue"):
        for name in ("put", "put_nowait"):
            original = vars(module.SimpleQueue)[name]
            type_dict.replace(patches, module.SimpleQueue, name, _wrap_notify(original))


def install_for_conditions(patches: Patches, module: ModuleType) -> None:
    """Patch the events and conditions of `threading`, to follow the workers that they wake."""
    event, condition = module.Event, module.Condition
    for owner, name in (event, "set"), (condition, "notify"), (condition, "notify_all"):
        patches.replace(owner, name, _wrap_notify(getattr(owner, name)))

    @patches.around(module.Thread, "_delete")
    def end(original: Any, thread: Any) -> Any:
        if isinstance(ProcessState.blocks.get(thread.ident), HandoffScope):
            del ProcessState.blocks[thread.ident]  # Another thread is about to get its id.
        return original(thread)


def _wrap_notify(original: Any) -> Any:
    """Wrap a method such as `Event.set`, so that the threads it may wake join the replay."""
    caller, origin_of = sys._getframe, callers.origin_of
    application = callers.CodeOrigin.APPLICATION

    def wake(channel: Any, /, *args: Any, **kwargs: Any) -> Any:
        if (frame := caller().f_back) is not None and origin_of(frame) is application:
            _capture_workers(channel)
        return original(channel, *args, **kwargs)

    return wake


def _capture_workers(channel: object) -> None:
    """Give a `HandoffScope` to each thread that predates the replay and refers to `channel`.

    If the caller is outside any replay, take those scopes away instead: the next work is real.
    """
    if (replayer := _current_replayer()) is None:
        for thread, scope in list(ProcessState.blocks.items()):
            is_captured = isinstance(scope, HandoffScope) and scope.channel is channel
            if is_captured and local_scope() is None:
                ProcessState.blocks.pop(thread, None)
        return
    older = replayer.stray_calls.older_threads - {threading.main_thread().ident}
    for thread, frame in sys._current_frames().items():
        is_outside = thread in older and thread not in ProcessState.blocks
        if is_outside and any(each is channel for each in _referenced_objects(frame)):
            ProcessState.blocks[thread] = HandoffScope(replayer, channel)


def _referenced_objects(frame: FrameType | None) -> Iterator[object]:
    """Yield the objects that the application's frames on a thread's stack refer to."""
    while frame is not None:
        if callers.origin_of(frame) is callers.CodeOrigin.APPLICATION:
            named = (frame.f_globals.get(name) for name in frame.f_code.co_names)
            for value in (*named, *list(frame.f_locals.values())):
                yield value
                yield from get_state(value).values() if has_fields(type(value)) else ()
        frame = frame.f_back


def _current_replayer() -> Any:
    """Return the replayer if the caller is the application's code in a replay, or else None."""
    scope = local_scope()
    if scope is None or not scope.offline or not callers.is_called_by_the_application():
        return None
    replayer = scope._outer if isinstance(scope, HandoffScope) else scope.owner
    return replayer if hasattr(replayer, "stray_calls") else None
