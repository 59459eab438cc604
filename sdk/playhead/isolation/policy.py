"""The rules and callbacks by which a replay steers `OverlayHandler`."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable

from playhead.isolation.overlay import OverlayEntry

_HARMLESS_DEVICES = (
    *("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/std", "/dev/fd/"),
    *("/dev/ptmx", "/dev/pts/", "/dev/shm/", "/proc/self/fd/", "/proc/self/task/"),
)


def is_harmless_device(path: str) -> bool:
    """Return whether a write here reaches only this process, its children or its terminal."""
    return path.startswith(_HARMLESS_DEVICES) or path == "/dev/tty"


def is_within(path: str, folders: Iterable[str]) -> bool:
    return any(f"{path}/".startswith(os.path.join(folder, "")) for folder in folders)


class FilePolicy:
    """Says which paths are really written. A subclass restores recorded files in `before_*`."""

    def __init__(self, allowed: Iterable[str]) -> None:
        """`allowed` are the absolute paths that are really written, with everything below them."""
        self.allowed = tuple(allowed)
        self.written_for_real: set[str] = set()
        self.on_real_write: Callable[[str], None] = lambda path: None

    def note_real_write(self, path: str) -> None:
        self.written_for_real.add(path)
        self.on_real_write(path)

    def allows(self, path: str) -> bool:
        return bool(self.allowed) and is_within(path, self.allowed)

    def before_use(self, path: str) -> None:
        """Called before the program reads or changes a path."""

    def before_opening(self, entry: OverlayEntry, flags: int) -> None:
        """Called before the program opens an existing file. A subclass may refuse the open."""

    def before_running(self, path: str) -> None:
        """Called before the program imports or runs a file."""

    def before_listing(self, path: str) -> Iterable[str]:
        """Called before the program lists a folder. Return the order in which to list its names."""
        return ()

    def was_changed(self, path: str) -> bool:
        """Return whether the recorded run wrote here, so that permissions are not checked."""
        return False
