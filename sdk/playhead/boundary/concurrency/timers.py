"""Hooks sleeps and timeouts. A recording notes when they fire, and a replay keeps that order."""

from __future__ import annotations

import contextvars
import functools
import math
import threading
from types import ModuleType
from typing import Any

from playhead.boundary import callers, lanes
from playhead.boundary.patches import Builtin, Patches
from playhead.boundary.real_time import monotonic
from playhead.boundary.scope import CallScope, Timer, active_node
from playhead.boundary.system.connections import GuardState

_POLL = 0.001
_IDLE_POLL = 0.05
# `asyncio.sleep` and `asyncio.wait` only wake a task. Other timers act at once, as by cancelling.
_ONLY_WAKING = (">sleep", ">wait")


def _is_delay(value: Any) -> bool:
    return isinstance(value, int | float) and 0 < value < threading.TIMEOUT_MAX


def install_for_sleep(patches: Patches, time: ModuleType) -> None:
    original = time.sleep

    def sleep(*args: Any, **kwargs: Any) -> Any:
        node = active_node() if patches.active else None
        if node is None or kwargs or len(args) != 1 or not _is_delay(args[0]):
            return original(*args, **kwargs)
        timer = node.timer(node.numbered(callers.timer_site()), float(args[0]), sleep=True)
        try:
            if not timer.paced:
                original(args[0])
            while timer.paced and not timer.poll():
                original(min(_POLL, args[0]))
        except BaseException:
            timer.drop()
            raise
        return timer.fired()

    hooked = {id(original): Builtin(original, sleep)}
    patches.rebind(hooked, lambda name: not name.startswith("playhead."))


def install_for_conditions(patches: Patches, module: ModuleType) -> None:
    """Hook `Condition.wait`, which `Event`, `Queue`, `Semaphore` and `Future` all wait in."""

    def wait(self: Any, timeout: Any = None, *, original: Any) -> Any:
        node = active_node() if timeout is not None or GuardState.installed else None
        if node is None or not (_is_delay(timeout) or (timeout is None and node.offline)):
            return original(self, timeout)
        # The site is not numbered: whether a thread waits at all depends on thread timing.
        delay = math.inf if timeout is None else float(timeout)
        timer = node.timer(callers.timer_site(), delay, sleep=False)
        try:
            notified = _wait(self, timer, timeout, node)
        except BaseException:
            timer.drop()
            raise
        timer.drop() if notified else timer.fired()
        return notified

    patches.instead(module.Condition, "wait", wait)


def _wait(condition: Any, timer: Timer, timeout: float | None, node: CallScope) -> bool:
    """Do what `Condition.wait` does, and return whether the thread was notified.

    The real method cannot be ended early, and misses a notification that comes as time runs out.
    """
    if not condition._is_owned():
        raise RuntimeError("cannot wait on un-acquired lock")
    waiter = threading.Lock()
    waiter.acquire()
    condition._waiters.append(waiter)
    saved = condition._release_save()
    try:
        if timeout is not None and not timer.paced:
            waiter.acquire(timeout=timeout)
        else:
            poll = _IDLE_POLL if timeout is None else _POLL
            while not waiter.acquire(timeout=poll) and not timer.poll():
                if timeout is None and node.node is None:  # An idle worker that outlives the run.
                    waiter.acquire()
                    break
    finally:
        condition._acquire_restore(saved)
        if unnotified := waiter in condition._waiters:
            condition._waiters.remove(waiter)
    return not unnotified


def install_for_joins(patches: Patches, module: ModuleType) -> None:
    @patches.around(module.Thread, "join")
    def join(original: Any, self: Any, timeout: Any = None) -> Any:
        if (node := active_node()) is None or not _is_delay(timeout):
            return original(self, timeout)
        timer = node.timer(node.numbered(callers.timer_site()), float(timeout), sleep=False)
        try:
            original(self, _POLL if timer.paced else timeout)
            while timer.paced and self.is_alive() and not timer.poll():
                original(self, _POLL)
        except BaseException:
            timer.drop()
            raise
        return timer.fired() if self.is_alive() else timer.drop()


def install_skew(patches: Patches, _: ModuleType) -> None:
    """Advance the clock of `queue`, `threading` and futures by the time that a replay skipped.

    Those modules read the clock after a wait, and would wait again if a timeout had fired early.
    """
    import concurrent.futures._base as futures
    import queue

    def skewed() -> float:
        return monotonic() + lanes.current_lane().skew

    class Clock:
        monotonic = staticmethod(skewed)

    patches.replace(queue, "time", skewed)
    patches.replace(threading, "_time", skewed)
    patches.replace(futures, "time", Clock)


def install_for_asyncio(patches: Patches, asyncio: ModuleType) -> None:
    @patches.around(asyncio.BaseEventLoop, "call_at")
    def call_at(
        original: Any, loop: Any, when: Any, callback: Any, *args: Any, context: Any = None
    ) -> Any:
        if (node := active_node()) is None or not isinstance(when, int | float):
            return original(loop, when, callback, *args, context=context)
        set_timer = functools.partial(original, loop, when)
        return _schedule(node, loop, when - loop.time(), set_timer, callback, args, context)


def install_for_uvloop(patches: Patches, uvloop: ModuleType) -> None:
    # Its `call_at` goes through `call_later`.
    def call_later(
        loop: Any, delay: Any, callback: Any, *args: Any, context: Any = None, original: Any
    ) -> Any:
        if (node := active_node()) is None or not _is_delay(delay):
            return original(loop, delay, callback, *args, context=context)
        set_timer = functools.partial(original, loop, delay)
        return _schedule(node, loop, delay, set_timer, callback, args, context)

    patches.instead(uvloop.Loop, "call_later", call_later)


def _schedule(
    node: CallScope, loop: Any, delay: float, set_timer: Any, callback: Any, args: Any, context: Any
) -> Any:
    if not delay < threading.TIMEOUT_MAX:
        return set_timer(callback, *args, context=context)
    site = callers.timer_site()
    timer = node.timer(node.numbered(site), max(delay, 0.0), sleep=site.endswith(">sleep"))

    def fire() -> None:
        timer.fired()
        if site.endswith(_ONLY_WAKING):
            loop.call_soon(timer.woke)  # Queued just before the task that the callback wakes.
        callback(*args)

    if not timer.paced:
        return set_timer(fire, context=context)
    context = context or contextvars.copy_context()
    handle = set_timer(lambda: None)  # The program needs a handle to cancel.
    timer.arm(loop, lambda: context.run(fire), handle.cancelled)
    return handle
