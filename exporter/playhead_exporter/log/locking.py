"""The queue of writers. SQLite's own lock polls, which starves some of them for seconds.

It is a POSIX record lock rather than `flock`, since a forked child would inherit that, and keep
it if the parent died.
"""

import fcntl
import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from playhead_exporter.log.permissions import create_file
from playhead_exporter.log.records import Busy

LOCK_FILE = "log.lock"
PATIENCE_SECONDS = 10.0


@dataclass
class _Turn:
    """A record lock belongs to a whole process, so its threads take turns at it."""

    mutex: threading.Lock = field(default_factory=threading.Lock)
    overdue: bool = False

    def end(self, descriptor: int) -> None:
        os.close(descriptor)
        self.overdue = False
        self.mutex.release()


# By process id, since a child may inherit a held mutex, and fork hooks do not always run.
_turns: dict[tuple[int, Path], _Turn] = {}


@contextmanager
def writers_lock(folder: Path) -> Iterator[None]:
    """Hold the log's lock. After one wait in vain, calls fail at once until it comes free."""
    turn = _turns.setdefault((os.getpid(), folder), _Turn())
    if turn.overdue or not turn.mutex.acquire(timeout=PATIENCE_SECONDS):
        raise _busy(folder)
    try:
        descriptor = create_file(folder / LOCK_FILE)
    except BaseException:
        turn.mutex.release()
        raise
    if not _try_lock(descriptor) and not _wait(descriptor, turn):
        raise _busy(folder)
    try:
        yield
    finally:
        turn.end(descriptor)


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        return False
    return True


def _wait(descriptor: int, turn: _Turn) -> bool:
    """Queue for the lock. Unless this returns True, the turn is ended for the caller.

    A blocking wait has no time limit, so a daemon thread does it, and can be left behind.
    """
    finished = threading.Event()
    # Taken by the thread when it has the lock, or by the caller when it gives up.
    decision = threading.Lock()
    locked = False

    def queue() -> None:
        nonlocal locked
        try:
            fcntl.lockf(descriptor, fcntl.LOCK_EX)
            locked = True
        except OSError:
            # The kernel sees processes, not threads, and may report a deadlock that is none.
            locked = _poll(descriptor)
        if decision.acquire(blocking=False):
            finished.set()
        else:
            turn.end(descriptor)

    try:
        threading.Thread(target=queue, name="playhead-lock", daemon=True).start()
    except RuntimeError:
        # No thread can start while the interpreter exits.
        if not (locked := _poll(descriptor)):
            turn.end(descriptor)
        return locked
    try:
        finished.wait(PATIENCE_SECONDS)
    except BaseException:
        if not decision.acquire(blocking=False):
            turn.end(descriptor)
        raise
    turn.overdue = not finished.is_set()
    if decision.acquire(blocking=False):
        return False
    turn.overdue = False
    if not locked:
        turn.end(descriptor)
    return locked


def _poll(descriptor: int) -> bool:
    for _ in range(int(PATIENCE_SECONDS / 0.005)):
        if _try_lock(descriptor):
            return True
        time.sleep(0.005)
    return False


def _busy(folder: Path) -> Busy:
    return Busy(
        f"Another writer has held {folder / LOCK_FILE} for over {PATIENCE_SECONDS:g} seconds. "
        "Resume or end that process, or use another log."
    )
