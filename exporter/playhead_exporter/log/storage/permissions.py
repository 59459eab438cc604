"""Creates a log's files so that only their owner can read them, or the group of a setgid folder."""

import os
import stat
from contextlib import suppress
from pathlib import Path


def create_folder(folder: Path) -> None:
    folder.mkdir(0o700, parents=True, exist_ok=True)


def nearest_existing(path: Path) -> Path:
    return next(each for each in (path, *path.parents) if os.path.lexists(each))


def can_write_in(folder: Path) -> bool:
    """Whether a folder is writable, or can be made."""
    nearest = nearest_existing(folder)
    return os.path.isdir(nearest) and os.access(nearest, os.W_OK)


def create_file(path: Path) -> int:
    """Open a file of the log to read and write, making it if need be. The caller closes it."""
    with suppress(FileNotFoundError):
        return os.open(path, os.O_RDWR | os.O_NOFOLLOW)
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
    # Some file systems have no modes.
    with suppress(OSError):
        if (folder := path.parent.stat().st_mode) & stat.S_ISGID:
            os.fchmod(descriptor, 0o600 | folder & 0o060)
    return descriptor
