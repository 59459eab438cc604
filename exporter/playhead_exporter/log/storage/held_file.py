"""A file descriptor that Playhead keeps open inside the user's program."""

import os
import weakref
from contextlib import suppress


class HeldFile:
    """Wraps a descriptor, and notices if the program closes it or reuses its number.

    A program that turns itself into a daemon closes every descriptor, and may then get the same
    number for a file of its own. That file must be neither written nor closed. A forked child
    closes its copy, or a lock on the file would outlive the process that took it.
    """

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._opened = os.fstat(descriptor)
        _held.add(self)

    def fileno(self) -> int:
        """Return the descriptor. Raises `OSError` if it was closed, or the file deleted."""
        found = os.fstat(self._descriptor)
        if found[1:3] != self._opened[1:3] or not found.st_nlink:  # The inode and the device.
            raise FileNotFoundError("it was closed or deleted")
        return self._descriptor

    def is_at(self, path: str | os.PathLike[str]) -> bool:
        """Whether it is still open, and is the file that has this path now."""
        try:
            return os.path.samestat(os.fstat(self.fileno()), os.stat(path))
        except OSError:
            return False

    def close(self) -> None:
        descriptor, self._descriptor = self._descriptor, -1
        with suppress(OSError):
            if os.path.samestat(os.fstat(descriptor), self._opened):
                os.close(descriptor)

    def __del__(self) -> None:
        try:
            self.close()
        except Exception:
            pass


_held: weakref.WeakSet[HeldFile] = weakref.WeakSet()


def _close_all() -> None:
    for each in list(_held):
        each.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_close_all)
