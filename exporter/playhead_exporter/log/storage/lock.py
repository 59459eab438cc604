"""The writers' lock, a fair queue. SQLite's own lock polls, which starves writers for seconds.

It is a POSIX record lock, for which the kernel keeps a queue. A program can drop it by reading the
file, so the writer at the head of the queue takes the folder's lock too.
"""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from playhead_exporter.log.storage.folder_lock import folder_lock
from playhead_exporter.log.storage.permissions import create_file
from playhead_exporter.log.types import LogBusyError

LOCK_FILE = "log.lock"
PATIENCE_SECONDS = 10.0


@dataclass
class _Turn:
    """One process's state for a log's lock. A record lock is per process, so threads use a mutex.
    """

    mutex: threading.Lock = field(default_factory=threading.Lock)
    overdue: bool = False
    holder: int | None = None
    """The thread that has the lock, and may take it again."""

    def end(self, descriptor: int) -> None:
        os.close(descriptor)
        self.overdue = False
        self.mutex.release()


# By process id, since a child may inherit a held mutex, and fork hooks do not always run.
_turns: dict[tuple[int, Path], _Turn] = {}


@contextmanager
def writers_lock(folder: Path, timeout: float | None = None) -> Iterator[None]:
    """Hold the reentrant lock for writing to a log. Raises `LogBusyError` after `timeout` seconds.

    After one timeout, further calls fail at once until the lock comes free.
    """
    timeout = PATIENCE_SECONDS if timeout is None else timeout
    turn = _turns.setdefault((os.getpid(), folder), _Turn())
    if turn.holder == threading.get_ident():
        yield
        return
    if turn.overdue or not turn.mutex.acquire(timeout=timeout):
        raise _busy(folder)
    try:
        descriptor = create_file(folder / LOCK_FILE)
    except BaseException:
        turn.mutex.release()
        raise
    if not _lock(descriptor, wait=False) and not _wait(descriptor, turn, timeout):
        raise _busy(folder)
    try:
        turn.holder = threading.get_ident()
        with folder_lock(folder, timeout):
            yield
    finally:
        turn.holder = None
        turn.end(descriptor)


def _lock(descriptor: int, *, wait: bool) -> bool:
    import fcntl

    try:
        fcntl.lockf(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
    except OSError:
        return False
    return True


def _wait(descriptor: int, turn: _Turn, timeout: float) -> bool:
    """Wait for the record lock. On failure, the caller must not release `descriptor` or the mutex.

    A blocking wait has no timeout, so it runs in a daemon thread, which can be abandoned.
    """
    finished = threading.Event()
    # Taken by the thread when it has the lock, or by the caller when it gives up.
    decision = threading.Lock()
    locked = False

    def queue() -> None:
        nonlocal locked
        # The kernel sees processes, not threads, and may report a false deadlock.
        locked = _lock(descriptor, wait=True) or _poll(descriptor, timeout)
        if decision.acquire(blocking=False):
            finished.set()
        else:
            turn.end(descriptor)

    try:
        threading.Thread(target=queue, name="playhead-lock", daemon=True).start()
    except RuntimeError:
        # No thread can start while the interpreter exits.
        if not (locked := _poll(descriptor, timeout)):
            turn.end(descriptor)
        return locked
    try:
        finished.wait(timeout)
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


def _poll(descriptor: int, timeout: float) -> bool:
    for _ in range(int(timeout / 0.005)):
        if _lock(descriptor, wait=False):
            return True
        time.sleep(0.005)
    return False


def _busy(folder: Path) -> LogBusyError:
    return LogBusyError(
        f"Another writer has held {folder / LOCK_FILE} for too long. "
        "Resume or end that process, or use another log."
    )
