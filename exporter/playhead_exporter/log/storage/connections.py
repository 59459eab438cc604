"""Opens one SQLite connection for each operation, under the lock of the log's folder.

A long-lived connection would make commits cheaper, but is unsafe in a library. SQLite would think
that it still held its locks in a forked child, or after the program had dropped them.
"""

import os
import shutil
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from playhead_exporter.log.storage import side_files
from playhead_exporter.log.storage.folder_lock import folder_lock, lock_released
from playhead_exporter.log.storage.scratch import scratch_folder
from playhead_exporter.log.types import LogBusyError

_BUSY_SECONDS = 5.0
_READER_SECONDS = 0.75
_READER_TRIES = 100
"""How often a reader tries for the lock. Each try after the first takes a tenth of a second."""
_FORK_WAIT_SECONDS = 2.0


@dataclass
class _InUse:
    files: list[Path] = field(default_factory=list)
    changed: threading.Condition = field(default_factory=threading.Condition)


_by_process: dict[int, _InUse] = {}


@contextmanager
def writing(file: Path) -> Iterator[sqlite3.Connection]:
    """Open a database for writing. The caller commits: an unfinished transaction is rolled back."""
    with folder_lock(file.parent, _BUSY_SECONDS), _connect(file, "mode=rw") as connection:
        connection.execute("PRAGMA synchronous=FULL")
        # On macOS a plain sync leaves the data in the drive's cache. Other systems ignore this.
        connection.execute("PRAGMA fullfsync=ON")
        connection.execute("PRAGMA secure_delete=ON")
        connection.execute("PRAGMA wal_autocheckpoint=0")
        if file.suffix == ".db":
            side_files.keep_if_wanted(file)
        yield connection
        side_files.empty_wal(connection, file)


@contextmanager
def reading(file: Path) -> Iterator[sqlite3.Connection]:
    """Open a consistent, read-only view of a database, leaving its folder unchanged."""
    with ExitStack() as stack:
        if (copy := _lock_or_copy(file, stack)) is not None:
            yield copy
            return
        writable = os.access(file, os.W_OK) and os.access(file.parent, os.W_OK)
        if not side_files.wal_of(file).exists():
            # With `mode=ro`, SQLite would create side files and be unable to remove them.
            if not writable:
                stack.callback(_require_unchanged, [file], _versions([file]))
            connection = _begin_reading(file, "mode=rw" if writable else "immutable=1", stack)
        elif writable or Path(f"{file}-shm").exists():
            connection = _begin_reading(file, "mode=ro", stack)
        else:  # Reading a WAL needs a `-shm` file, which cannot be created in this folder.
            connection = _open_copy(file, stack)
        with lock_released(file.parent):
            yield connection


def remove_side_files(file: Path) -> bool:
    """Have SQLite remove its `-wal` and `-shm` files. False if another process keeps them."""
    wal = side_files.wal_of(file)
    with folder_lock(file.parent, _READER_SECONDS):
        side_files.release(file.parent)
        if wal.exists() and not open_at_fork(file):
            with _connect(file, "mode=rw") as connection:
                connection.execute("PRAGMA user_version").fetchall()
        return not wal.exists()


def _lock_or_copy(file: Path, stack: ExitStack) -> sqlite3.Connection | None:
    """Take the folder's lock and return None, or open a copy if the lock's holder is suspended.

    While the files keep changing, it retries: the lock will come free, and a copy would be corrupt.
    """
    for _ in range(_READER_TRIES):
        before = _versions(_parts(file))
        with suppress(LogBusyError):
            stack.enter_context(folder_lock(file.parent, _READER_SECONDS))
            return None
        if _versions(_parts(file)) == before:
            with suppress(LogBusyError):
                return _open_copy(file, stack)
    raise LogBusyError(f"Writers leave no turn to read the log {file}. Try again.")


def _parts(file: Path) -> list[Path]:
    return [each for each in (file, side_files.wal_of(file)) if each.exists()]


def _begin_reading(file: Path, mode: str, stack: ExitStack) -> sqlite3.Connection:
    connection = stack.enter_context(_connect(file, mode))
    connection.execute("PRAGMA query_only=ON")
    connection.execute("BEGIN")
    connection.execute("PRAGMA user_version").fetchall()  # SQLite takes its locks only now.
    return connection


def _open_copy(file: Path, stack: ExitStack) -> sqlite3.Connection:
    """Open a temporary copy. It is unlinked once open, so a killed reader leaves nothing behind."""
    before = _versions(parts := _parts(file))
    with scratch_folder() as scratch:
        copies = [shutil.copyfile(each, scratch / each.name) for each in parts]
        _require_unchanged(parts, before)
        return _begin_reading(copies[0], "mode=ro", stack)


def open_at_fork(file: Path) -> bool:
    """Whether `file` was open when this process was forked. If so, SQLite cannot lock it here."""
    return any(file in used.files for pid, used in _by_process.copy().items() if pid != os.getpid())


@contextmanager
def _connect(file: Path, mode: str) -> Iterator[sqlite3.Connection]:
    used = _in_use()
    with used.changed:
        used.files.append(file)
    try:
        uri = f"{file.as_uri()}?{mode}"
        opened = sqlite3.connect(uri, timeout=_BUSY_SECONDS, isolation_level=None, uri=True)
        with closing(opened):
            opened.text_factory = lambda data: data.decode(errors="replace")
            opened.execute("PRAGMA trusted_schema=OFF")
            yield opened
    finally:
        with used.changed:
            used.files.remove(file)
            used.changed.notify_all()


def _versions(files: list[Path]) -> list[int | None]:
    return [each.stat().st_mtime_ns if each.exists() else None for each in files]


def _require_unchanged(files: list[Path], versions: list[int | None]) -> None:
    # A reader that holds no lock must not mistake a commit for tampering.
    if _versions(files) != versions:
        raise LogBusyError(
            f"The log {files[0]} was written to while it was being read without a lock. "
            "Try again, or read a copy of it."
        )


def _in_use() -> _InUse:
    return _by_process.get(os.getpid()) or _by_process.setdefault(os.getpid(), _InUse())


def _pause_for_fork() -> None:
    used = _in_use()
    used.changed.acquire()
    used.changed.wait_for(lambda: not used.files, _FORK_WAIT_SECONDS)


def _resume_after_fork() -> None:
    with suppress(RuntimeError):  # Another thread imported this module once the fork had begun.
        _in_use().changed.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_pause_for_fork, after_in_parent=_resume_after_fork)
