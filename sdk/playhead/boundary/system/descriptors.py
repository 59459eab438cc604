"""Looks up this process's open file descriptors, and the files behind them."""

from __future__ import annotations

import os
from collections.abc import Iterator

from playhead.boundary.native import fcntl, posix


def path_of(descriptor: int) -> str:
    if hasattr(fcntl, "F_GETPATH"):
        return os.fsdecode(fcntl.fcntl(descriptor, fcntl.F_GETPATH, bytes(1024)).rstrip(b"\0"))
    return posix.readlink(f"/proc/self/fd/{descriptor}")


def all_open() -> Iterator[tuple[int, os.stat_result]]:
    for name in posix.listdir("/dev/fd"):
        try:
            yield int(name), posix.fstat(int(name))
        except OSError:
            continue  # It was the descriptor that `listdir` itself used.


def is_open(file: os.stat_result) -> bool:
    """Return whether this process has the file open, and so may hold a POSIX lock on it."""
    return any(os.path.samestat(file, each) for _, each in all_open())
