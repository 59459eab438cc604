"""SQLite connections that each last for one operation.

A connection that stays open makes a commit cheaper, and is unsafe in a library. A forked child
inherits SQLite's belief that it holds locks. And any code that opens and closes the file, such as
an agent searching its working folder, drops the locks of the whole process. Either way another
process may then delete the WAL under the writer, whose commits are silently lost.
"""

import os
import shutil
import sqlite3
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from playhead_exporter.errors import PlayheadError

_BUSY_SECONDS = 5.0
_FORK_WAIT_SECONDS = 2.0


@dataclass
class _InUse:
    files: list[Path] = field(default_factory=list)
    changed: threading.Condition = field(default_factory=threading.Condition)


_by_process: dict[int, _InUse] = {}


@contextmanager
def writing(file: Path) -> Iterator[sqlite3.Connection]:
    """A connection outside any transaction. Closing it undoes what was not committed."""
    with _connect(file, "mode=rw") as connection:
        connection.execute("PRAGMA synchronous=FULL")
        connection.execute("PRAGMA secure_delete=ON")
        # Closing folds the WAL in. These keep it small while a reader prevents that.
        connection.execute("PRAGMA wal_autocheckpoint=16")
        connection.execute("PRAGMA journal_size_limit=262144")
        yield connection


@contextmanager
def reading(file: Path) -> Iterator[sqlite3.Connection]:
    """One consistent view of a database, which leaves its folder as it was."""
    wal, shm = Path(f"{file}-wal"), Path(f"{file}-shm")
    writable = os.access(file, os.W_OK) and os.access(file.parent, os.W_OK)
    with ExitStack() as stack:
        if not wal.exists():
            # With `mode=ro`, SQLite would create side files and be unable to remove them.
            mode = "mode=rw" if writable else "immutable=1"
            if not writable:
                stack.callback(_require_unchanged, file, file.stat().st_mtime_ns)
        elif writable or shm.exists():
            mode = "mode=ro"
        else:
            # Reading a WAL takes an index, for which there is no room here.
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            shutil.copyfile(wal, scratch / wal.name)
            file, mode = shutil.copyfile(file, scratch / file.name), "mode=ro"
        connection = stack.enter_context(_connect(file, mode))
        connection.execute("PRAGMA query_only=ON")
        connection.execute("BEGIN")
        yield connection


def open_at_fork(file: Path) -> bool:
    """Whether this process was forked in mid-operation, so that SQLite cannot lock `file` in it."""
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


def _require_unchanged(file: Path, modified_ns: int) -> None:
    # A reader without write access takes no locks, and must not mistake a commit for tampering.
    if file.stat().st_mtime_ns != modified_ns:
        raise PlayheadError(
            f"The log {file} was written to while it was being read without write access. "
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


os.register_at_fork(before=_pause_for_fork, after_in_parent=_resume_after_fork)
