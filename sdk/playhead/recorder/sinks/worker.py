"""A background thread that starts when there is work, and then polls for more on a timer."""

from __future__ import annotations

import _thread
import threading
from collections.abc import Callable

from playhead.boundary.scope import NULL_SCOPE, current


class WorkerThread:
    """Runs `work` in a thread. Use it under its owner's lock.

    `work` is given a lock, which it releases once it is about to sleep; `keep_running` waits for
    that. The thread polls: if woken for each node, it would compete for the GIL just as the program
    resumes, and a fork at that moment that skips Python's fork hooks would hang the child.
    """

    def __init__(self, work: Callable[[threading.Lock], None], seconds_to_park: float) -> None:
        self._work, self._seconds_to_park = work, seconds_to_park
        self.running = False
        """Whether the thread is running. `work` must set this to False before it returns."""

    def keep_running(self) -> None:
        if self.running:
            return
        (parked := threading.Lock()).acquire()
        try:
            # `Thread.start` would wait without limit, and this is under a lock.
            _thread.start_new_thread(self._unobserved, (parked,))
        except RuntimeError:  # The interpreter is shutting down, or out of threads.
            return
        self.running = True
        parked.acquire(timeout=self._seconds_to_park)

    def _unobserved(self, parked: threading.Lock) -> None:
        current.set(NULL_SCOPE)
        self._work(parked)
