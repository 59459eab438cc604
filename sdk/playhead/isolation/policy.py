"""What `Diverted` asks of the replay that it works for."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable

from playhead.isolation.overlay import Entry

_HARMLESS_DEVICES = (
    *("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/std", "/dev/fd/"),
    *("/dev/ptmx", "/dev/pts/", "/dev/shm/", "/proc/self/fd/", "/proc/self/task/"),
)


def is_harmless_device(path: str) -> bool:
    """Whether writing here reaches only this process, its children or its terminal."""
    return path.startswith(_HARMLESS_DEVICES) or path == "/dev/tty"


def is_within(path: str, folders: Iterable[str]) -> bool:
    return any(f"{path}/".startswith(os.path.join(folder, "")) for folder in folders)


class FilePolicy:
    """This base has no recording to show files from."""

    def __init__(self, allowed: Iterable[str]) -> None:
        """`allowed` are absolute paths that are written for real, with all below them."""
        self.allowed = tuple(allowed)
        self.written_for_real: set[str] = set()
        self.on_real_write: Callable[[str], None] = lambda path: None

    def wrote_for_real(self, path: str) -> None:
        self.written_for_real.add(path)
        self.on_real_write(path)

    def allows(self, path: str) -> bool:
        return bool(self.allowed) and is_within(path, self.allowed)

    def before_use(self, path: str) -> None:
        """The program is about to look at a path, or to change it."""

    def before_opening(self, entry: Entry, flags: int) -> None:
        """It is about to open a file that is there."""

    def before_running(self, path: str) -> None:
        """It is about to import or run a file."""

    def before_listing(self, path: str) -> Iterable[str]:
        """It is about to list a folder. Gives the order in which to list its names."""
        return ()

    def was_changed(self, path: str) -> bool:
        """Whether the recorded run could write here, even if this user cannot."""
        return False
