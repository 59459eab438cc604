"""The writers' lock, a fair queue. SQLite's own lock polls, which starves writers for seconds.

It is a POSIX record lock, for which the kernel keeps a queue. The recorded program would release it
by opening and closing the lock file, so the writer that gets it takes the folder's lock too.
"""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from playhead_exporter.log.storage.file_system import create_file
from playhead_exporter.log.storage.folder_lock import folder_lock
from playhead_exporter.log.types import LogBusyError

LOCK_FILE = "log.lock"
TIMEOUT_SECONDS = 10.0


@dataclass
class _LockState:
    """One process's state for a log's lock. Record locks are per process, so threads share one."""

    mutex: threading.Lock = field(default_factory=threading.Lock)
    timed_out: bool = False
    holder: int | None = None
    """The id of the thread that has the lock, and so may take it again."""

    def end(self, descriptor: int) -> None:
        os.close(descriptor)
        self.timed_out = False
        self.mutex.release()


# By process id, since a child may inherit a held mutex, and fork hooks do not always run.
_states: dict[tuple[int, Path], _LockState] = {}


@contextmanager
def writers_lock(folder: Path, timeout: float | None = None) -> Iterator[None]:
    """Hold the reentrant lock for writing to a log. Raises `LogBusyError` after `timeout` seconds.

    After one timeout, further calls fail at once until the lock comes free.
    """
    timeout = TIMEOUT_SECONDS if timeout is None else timeout
    state = _states.setdefault((os.getpid(), folder), _LockState())
    if state.holder == threading.get_ident():
        yield
        return
    if state.timed_out or not state.mutex.acquire(timeout=timeout):
        raise _busy(folder)
    try:
        descriptor = create_file(folder / LOCK_FILE)
    except BaseException:
        state.mutex.release()
        raise
    if not _lock(descriptor, wait=False) and not _wait(descriptor, state, timeout):
        raise _busy(folder)
    try:
        state.holder = threading.get_ident()
        with folder_lock(folder, timeout):
            yield
    finally:
        state.holder = None
        state.end(descriptor)


def _lock(descriptor: int, *, wait: bool) -> bool:
    import fcntl

    try:
        fcntl.lockf(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
    except OSError:
        return False
    return True


def _wait(descriptor: int, state: _LockState, timeout: float) -> bool:
    """Wait for the record lock. On failure, this function releases `descriptor` and the mutex.

    A blocking wait has no timeout, so it runs in a daemon thread, which releases them when it ends.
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
            state.end(descriptor)

    try:
        threading.Thread(target=queue, name="playhead-lock", daemon=True).start()
    except RuntimeError:
        # No thread can start while the interpreter exits.
        if not (locked := _poll(descriptor, timeout)):
            state.end(descriptor)
        return locked
    try:
        finished.wait(timeout)
    except BaseException:
        if not decision.acquire(blocking=False):
            state.end(descriptor)
        raise
    state.timed_out = not finished.is_set()
    if decision.acquire(blocking=False):
        return False
    state.timed_out = False
    if not locked:
        state.end(descriptor)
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
