"""Keeps SQLite's side files, `-wal` and `-shm`, in place while a program is being recorded.

SQLite deletes them as the last connection closes, and truncates one as the first opens. A program
that is copying or archiving the folder would then fail. So a recorder holds the shared locks that
an open connection would. They are OFD locks, which closing another descriptor does not drop.
"""

import os
import sqlite3
import struct
import sys
from contextlib import suppress
from pathlib import Path

from playhead_exporter.log.storage.held_file import HeldFile

# The suffix of each file, and the bytes of it that SQLite locks: https://sqlite.org/walformat.html
_SHARED_LOCKS = (("", 0x40000002, 510), ("-shm", 128, 1))
_WAL_HEADER_SIZE = 32

_folder: Path | None = None
_held: list[HeldFile] = []


def wal_of(file: Path) -> Path:
    return Path(f"{file}-wal")


def keep_in(folder: Path) -> None:
    """Keep the `-wal` and `-shm` files of `folder`, and of no other, from its next commit on."""
    global _folder
    if folder != _folder:
        release(_folder)
    _folder = folder


def keep_if_wanted(file: Path) -> None:
    """Keep `file`'s side files, if `keep_in` chose its folder. A connection must be open."""
    if file.parent != _folder or (len(_held) == 2 and _held[1].is_at(f"{file}-shm")):
        return
    release(_folder)
    import fcntl

    with suppress(OSError, AttributeError):  # This system has no such locks.
        for suffix, start, size in _SHARED_LOCKS:
            _held.append(held := HeldFile(os.open(f"{file}{suffix}", os.O_RDONLY)))
            if sys.platform == "linux":
                wanted = struct.pack("hhqqi4x", fcntl.F_RDLCK, os.SEEK_SET, start, size, 0)
            else:
                wanted = struct.pack("qqihh", start, size, 0, fcntl.F_RDLCK, os.SEEK_SET)
            fcntl.fcntl(held, fcntl.F_OFD_SETLK, wanted)


def release(folder: Path | None) -> None:
    """Let SQLite delete the side files in `folder` until its next commit. The caller locks it."""
    while _held and folder == _folder:
        _held.pop().close()


def empty_wal(connection: sqlite3.Connection, file: Path) -> None:
    """Move the WAL into the database and mark it as empty, unless a reader needs it.

    A leftover WAL would be applied to a backup that is restored in the database's place. SQLite's
    own way to empty one shrinks the file, which would break a program that is copying it.
    """
    with suppress(OSError, sqlite3.Error):  # What was committed is safe in the WAL.
        connection.execute("PRAGMA busy_timeout=0")
        ((busy, frames, _),) = connection.execute("PRAGMA wal_checkpoint(RESTART)").fetchall()
        if not busy and frames > 0:
            with open(wal_of(file), "r+b") as wal:
                wal.write(bytes(_WAL_HEADER_SIZE))
