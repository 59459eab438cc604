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
    """Return whether `path` is a device that a replay may write, like `/dev/null` or a terminal."""
    return path.startswith(_HARMLESS_DEVICES) or path == "/dev/tty"


def is_within(path: str, folders: Iterable[str]) -> bool:
    return any(f"{path}/".startswith(os.path.join(folder, "")) for folder in folders)


class FilePolicy:
    """Says which paths a replay writes on disk. A subclass restores recorded files on demand."""

    def __init__(self, allowed: Iterable[str]) -> None:
        """`allowed` lists the absolute paths at or below which writes reach the real disk."""
        self.allowed = tuple(allowed)
        self.runs_queries = False
        """Whether a query may run live. If not, even a live tool opens a copy of its database."""
        self.written_for_real: set[str] = set()
        self.on_real_write: Callable[[str], None] = lambda path: None

    def note_real_write(self, path: str) -> None:
        self.written_for_real.add(path)
        self.on_real_write(path)

    def allows(self, path: str) -> bool:
        return bool(self.allowed) and is_within(path, self.allowed)

    def before_use(self, path: str) -> None:
        """Let a subclass restore a path's recorded state before the program reads or changes it."""

    def before_opening(self, entry: OverlayEntry, flags: int) -> None:
        """Let a subclass refuse to open an existing file, as when its content was not recorded."""

    def before_running(self, path: str) -> None:
        """Let a subclass refuse to import or run a file, as when its recording is not trusted."""

    def before_listing(self, path: str) -> Iterable[str]:
        """Let a subclass restore a folder before it is listed. Return the order of its names."""
        return ()

    def was_changed(self, path: str) -> bool:
        """Return whether the recorded run wrote this path, so a replay ignores its permissions."""
        return False
