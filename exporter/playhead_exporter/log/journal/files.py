"""Finds, locks, wipes and removes the journal files in a log's folder.

A file is wiped and reused, and is removed only when no program is being recorded. A file that
vanished or shrank would break a program that is copying or archiving the folder.
"""

import os
import re
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from itertools import count
from pathlib import Path

from playhead_exporter.log.journal.layout import HEADER_SIZE, WIPING
from playhead_exporter.log.storage.file_system import create_file
from playhead_exporter.log.storage.folder_lock import try_lock, unlock
from playhead_exporter.log.storage.held_file import HeldFile

REJECTED = ".rejected"
"""The suffix added to a journal that recovery finds to be edited, forged or from another log."""

_NAME = re.compile(r"playhead-.*\.journal")
_ZEROS = memoryview(bytes(1 << 18))


def journal_files(folder: Path, suffix: str = "") -> list[Path]:
    try:
        names = [name for name in os.listdir(folder) if name.endswith(suffix)]
    except OSError:
        return []
    return [folder / x for x in sorted(names) if _NAME.fullmatch(x.removesuffix(suffix))]


def claim(folder: Path) -> tuple[HeldFile, Path, int]:
    """Lock an empty journal, creating one if needed.

    Return the open file, its path, and the number of journals seen that dead processes had left.
    """
    dead = 0
    for number in count():
        path = folder / f"playhead-{number}.journal"
        try:
            file = HeldFile(create_file(path))
        except OSError:
            if os.path.lexists(path):  # It is another user's, or is no plain file.
                continue
            raise
        if try_lock(file) and file.is_at(path):
            if is_empty(file):
                return file, path, dead
            dead += 1
        file.close()
    raise AssertionError


@contextmanager
def opened(path: Path, flags: int) -> Iterator[HeldFile]:
    """Open a journal without following symlinks. Any lock taken on it is released on exit."""
    with closing(HeldFile(os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK))) as file:
        try:
            yield file
        finally:
            unlock(file)


def read_header(file: HeldFile) -> bytes:
    return os.pread(file.fileno(), HEADER_SIZE, 0)


def read_all(file: HeldFile) -> bytes:
    with open(file.fileno(), "rb", closefd=False) as stream:
        stream.seek(0)
        return stream.read()


def is_empty(file: HeldFile) -> bool:
    return not any(read_header(file))


def write_at(file: HeldFile, data: bytes | memoryview, offset: int) -> None:
    while (written := os.pwrite(file.fileno(), data, offset)) < len(data):
        data, offset = data[written:], offset + written


def write_zeros(file: HeldFile, place: range) -> None:
    for start in place[:: len(_ZEROS)]:
        write_at(file, _ZEROS[: place.stop - start], start)


def wipe(file: HeldFile, used: int | None = None) -> None:
    """Zero a journal, or its first `used` bytes. Hold the folder's lock, to keep `erase` out."""
    size = os.fstat(file.fileno()).st_size
    write_at(file, WIPING, 0)
    write_zeros(file, range(HEADER_SIZE, size if used is None else min(used, size)))
    write_zeros(file, range(HEADER_SIZE))


def remove_empty(folder: Path) -> None:
    """Delete the empty journals in `folder`, unless a process is using any journal there."""
    empty = []
    for path in journal_files(folder):
        with suppress(OSError), opened(path, os.O_RDONLY) as file:
            if not try_lock(file, shared=True):
                return
            if is_empty(file):
                empty.append(path)
    for path in empty:
        with suppress(OSError), opened(path, os.O_RDWR) as file:
            if try_lock(file) and is_empty(file):
                path.unlink()
