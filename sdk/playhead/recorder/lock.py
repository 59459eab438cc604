"""The process-wide lock that guards all runs and the log's backlog. Hold it only briefly.

The garbage collector may close a dropped stream, and so end its node, in any thread at any point.
With a lock for each run, that could deadlock.
"""

from __future__ import annotations

import os
import threading

_locks: dict[int, threading.RLock] = {}


def process_lock() -> threading.RLock:
    # By process id: a child may be forked while another thread holds its parent's.
    pid = os.getpid()
    return _locks.get(pid) or _locks.setdefault(pid, threading.RLock())


def is_held_by_this_thread() -> bool:
    return bool(process_lock()._is_owned())  # type: ignore[attr-defined]
