"""Hooks `queue.Queue`, to record and replay the order of the application's `put` and `get`.

That order decides which worker gets which job, and whose result comes first.
"""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable
from types import FrameType, ModuleType
from typing import Any

from playhead.boundary import callers
from playhead.boundary.patches import Patches
from playhead.boundary.scope import active_node


class _Pending(threading.local):
    callback: Callable[[], None] | None = None


_pending = _Pending()


def install(patches: Patches, queue: ModuleType) -> None:
    def operation(original: Any, self: Any, *args: Any, **kwargs: Any) -> Any:
        if (node := active_node()) is None or (caller := _app_caller(sys._getframe(2))) is None:
            return original(self, *args, **kwargs)
        name = original.__name__
        block = kwargs.get("block", next(iter(args[name == "put" :]), True))
        point = node.sync_point(node.numbered(f"{caller}>{name}"), yields=name == "get" and block)
        _pending.callback = point
        try:
            return original(self, *args, **kwargs)
        except (queue.Empty, queue.Full):
            if block:
                _pending.callback = None  # The timeout's timer is the recorded event.
            raise
        finally:
            _record_order()

    def change(original: Any, *args: Any) -> Any:
        _record_order()  # Under the queue's lock, so the recorded order is the real one.
        return original(*args)

    for name in ("put", "get"):
        patches.around(queue.Queue, name)(operation)
        for kind in (queue.Queue, queue.LifoQueue, queue.PriorityQueue):
            patches.around(kind, f"_{name}")(change)


def _record_order() -> None:
    if (callback := _pending.callback) is not None:
        _pending.callback = None
        callback()


def _app_caller(frame: FrameType | None) -> str | None:
    while frame is not None and (
        frame.f_code.co_name in ("put_nowait", "get_nowait")
        or callers.origin_of(frame) is callers.CodeOrigin.PLAYHEAD
    ):
        frame = frame.f_back
    if frame is None or callers.origin_of(frame) is not callers.CodeOrigin.APPLICATION:
        return None
    return callers.function_name(frame)
