"""A background thread that is started when there is work, and looks for more by the clock."""

from __future__ import annotations

import _thread
import threading
from collections.abc import Callable

from playhead.boundary.scope import NOTHING, current


class ParkedThread:
    """Its owner's lock guards it. The work releases the lock that it is given, once it is parked.

    Were the thread woken for each node, it would be after the interpreter's lock just as the
    program went on, and a fork that bypasses Python's hooks leaves such a child stuck for ever.
    """

    def __init__(self, work: Callable[[threading.Lock], None], seconds_to_park: float) -> None:
        self._work, self._seconds_to_park = work, seconds_to_park
        self.running = False
        """The work clears this before it ends."""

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
        current.set(NOTHING)
        self._work(parked)
