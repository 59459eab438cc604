"""A lock on the log's folder, which keeps SQLite safe from a program that opens the log's files.

SQLite guards a database with POSIX record locks. A process loses all of those on a file when it
closes any descriptor of that file, as an agent does when it searches its working folder. Another
process may then delete the WAL, or truncate its index, in the middle of an operation.

So every operation also takes an `flock` on the folder, which only its own descriptor can release. A
process that runs no user code keeps SQLite's locks, and may release this one for a long operation.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from playhead_exporter.log.storage.held_file import HeldFile
from playhead_exporter.log.types import LogBusyError
from playhead_exporter.system import IS_POSIX

_POLL_SECONDS = 0.002
_RETURN_SECONDS = 10.0

# Keyed by process id, thread and folder, since a forked child holds none of its parent's locks.
_held: dict[tuple[int, int, Path], HeldFile] = {}
_timed_out: set[Path] = set()
_runs_user_code = True


@contextmanager
def without_user_code() -> Iterator[None]:
    """Declare that no user code runs in this block, so long operations may unlock the folder."""
    global _runs_user_code
    before, _runs_user_code = _runs_user_code, False
    try:
        yield
    finally:
        _runs_user_code = before


@contextmanager
def folder_lock(folder: Path, timeout: float) -> Iterator[None]:
    """Hold the folder's lock, which is reentrant. Raises `LogBusyError` after `timeout` seconds."""
    if (key := _key(folder)) in _held or not IS_POSIX:
        yield
        return
    file = HeldFile(os.open(folder, os.O_RDONLY))
    try:
        if not _take(file, folder, timeout):
            raise LogBusyError(
                f"Another process has kept the log {folder} locked for over {timeout:g} seconds. "
                "Resume or end that process, or use another log."
            )
        _held[key] = file
        yield
    finally:
        _held.pop(key, None)
        if key[0] == os.getpid():
            unlock(file)
        file.close()


@contextmanager
def lock_released(folder: Path) -> Iterator[None]:
    """Unlock the folder during a block, if inside `without_user_code`. Otherwise do nothing.

    The block must not run an SQLite WAL checkpoint.
    """
    if _runs_user_code or (file := _held.pop(key := _key(folder), None)) is None:
        yield
        return
    unlock(file)
    try:
        yield
    finally:
        _take(file, folder, _RETURN_SECONDS)
        _held[key] = file


def try_lock(file: HeldFile, *, shared: bool = False) -> bool:
    """Try to take an `flock` without waiting. A file system without locks counts as success."""
    import fcntl

    try:
        fcntl.flock(file.fileno(), (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    except OSError:
        pass
    return True


def unlock(file: HeldFile) -> None:
    """Release an `flock`. Closing the file would not, if a child forked from C has it open."""
    import fcntl

    with suppress(OSError):
        fcntl.flock(file.fileno(), fcntl.LOCK_UN)


def _key(folder: Path) -> tuple[int, int, Path]:
    return os.getpid(), threading.get_ident(), folder


def _take(file: HeldFile, folder: Path, timeout: float) -> bool:
    """Poll for the lock, and return whether it was taken. If the last try timed out, wait less."""
    # The program's tests may have frozen the clock, or replaced `time.sleep`.
    (never := threading.Lock()).acquire()
    for _ in range(int((min(timeout, 0.1) if folder in _timed_out else timeout) / _POLL_SECONDS)):
        if try_lock(file):
            break
        never.acquire(timeout=_POLL_SECONDS)
    taken = try_lock(file)
    (_timed_out.discard if taken else _timed_out.add)(folder)
    return taken
