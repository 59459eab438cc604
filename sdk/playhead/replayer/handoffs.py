"""Work that a replay hands to a thread or task older than itself, as through a queue.

Such a worker is outside the replay, and may get to the work after the block has ended. So the work
takes a scope with it, in which no call runs for real and files are diverted.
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
from playhead.boundary.scope import Call, CallScope, Guarded, Process, carried, current
from playhead.envelope.values.introspection import get_state
from playhead.recorder.capture.plain_data import has_fields

if TYPE_CHECKING:
    from playhead.replayer.replayer import Replayer

_items: weakref.WeakKeyDictionary[Any, list[tuple[Any, HandedOver]]] = weakref.WeakKeyDictionary()


class HandedOver(Guarded):
    listening = offline = True

    def __init__(self, replayer: Replayer, through: object = None) -> None:
        super().__init__(replayer)
        self.through, self.format = through, replayer.format
        self._block_lane = replayer.state.block_lane
        self._stray_calls = replayer.stray_calls

    def is_for_a_worker(self) -> bool:
        """Whoever ran the replay may look into a queue afterwards, and is no worker."""
        is_main = threading.current_thread() is threading.main_thread() and running_task() is None
        return not (is_main or current_lane() is self._block_lane)

    def enter(self, call: Call) -> CallScope | None:
        return self._stray_calls.on_call(call, is_handoff=True)


def install_for_queues(patches: Patches, module: ModuleType) -> None:
    """For `queue` and `asyncio`. `_get` is reached also by a worker that is already waiting."""

    def put(original: Any, queue: Any, item: Any) -> Any:
        if (scope := _handing_over()) is not None:
            _items.setdefault(queue, []).append((item, HandedOver(scope)))
        return original(queue, item)

    def get(original: Any, queue: Any) -> Any:
        item, held = original(queue), _items.get(queue) if _items else None
        found = next((place for place, each in enumerate(held or ()) if each[0] is item), None)
        work = held.pop(found)[1] if held and found is not None else None
        scope = carried()
        if work is not None and not work.is_for_a_worker():
            work = None
        if isinstance(scope, HandedOver) or (work and not (scope and scope.offline)):
            current.set(work)
        return item

    @patches.around(module.Queue, "task_done")
    def task_done(original: Any, queue: Any) -> Any:
        if isinstance(current.get(), HandedOver):
            current.set(None)
        return original(queue)

    for kind in (module.Queue, module.LifoQueue, module.PriorityQueue):
        patches.around(kind, "_put")(put)
        patches.around(kind, "_get")(get)
    if hasattr(module, "SimpleQueue"):
        for name in ("put", "put_nowait"):
            original = vars(module.SimpleQueue)[name]
            type_dict.replace(patches, module.SimpleQueue, name, _waking(original))


def install_for_conditions(patches: Patches, module: ModuleType) -> None:
    for owner, name in (
        (module.Event, "set"),
        (module.Condition, "notify"),
        (module.Condition, "notify_all"),
    ):
        patches.replace(owner, name, _waking(getattr(owner, name)))

    @patches.around(module.Thread, "_delete")
    def end(original: Any, thread: Any) -> Any:
        if isinstance(Process.blocks.get(thread.ident), HandedOver):
            del Process.blocks[thread.ident]  # Another thread is about to get its id.
        return original(thread)


def _waking(original: Any) -> Any:
    """Where no item can be followed, the threads that hold the object stay in the replay.

    They do until code outside it uses the object.
    """
    caller, origin_of, application = sys._getframe, callers.origin_of, callers.Origin.APPLICATION

    def wake(through: Any, /, *args: Any, **kwargs: Any) -> Any:
        if (frame := caller().f_back) is not None and origin_of(frame) is application:
            _hold_workers(through)
        return original(through, *args, **kwargs)

    return wake


def _hold_workers(through: object) -> None:
    if (replayer := _handing_over()) is None:
        for thread, scope in list(Process.blocks.items()):
            if isinstance(scope, HandedOver) and scope.through is through and carried() is None:
                Process.blocks.pop(thread, None)
        return
    older = replayer.stray_calls.older_threads - {threading.main_thread().ident}
    for thread, frame in sys._current_frames().items():
        if (
            thread in older
            and thread not in Process.blocks
            and any(x is through for x in _held(frame))
        ):
            Process.blocks[thread] = HandedOver(replayer, through)


def _held(frame: FrameType | None) -> Iterator[object]:
    """What the application's code on a thread's stack refers to."""
    while frame is not None:
        if callers.origin_of(frame) is callers.Origin.APPLICATION:
            named = (frame.f_globals.get(name) for name in frame.f_code.co_names)
            for value in (*named, *list(frame.f_locals.values())):
                yield value
                yield from get_state(value).values() if has_fields(type(value)) else ()
        frame = frame.f_back


def _handing_over() -> Any:
    """The replayer, if the application's code in a replay is handing work over."""
    scope = carried()
    if scope is None or not scope.offline or not callers.is_called_by_the_application():
        return None
    replayer = scope._outer if isinstance(scope, HandedOver) else scope.owner
    return replayer if hasattr(replayer, "stray_calls") else None
