"""`Replay.files`: the files that a replayed program wrote or deleted."""

from __future__ import annotations

import contextlib
import os
import stat
from collections.abc import Iterator, Mapping
from typing import Self

from playhead.boundary.native import posix
from playhead.isolation.overlay import Overlay, OverlayEntry, read


class DivertedFiles(Mapping[str, bytes | None]):
    """File contents by absolute path; None if deleted. Lookups also take a relative path."""

    def __init__(self, contents: dict[str, bytes | None]) -> None:
        self._contents = contents

    @classmethod
    def of(cls, overlay: Overlay) -> Self:
        contents: dict[str, bytes | None] = {}
        for path in overlay.written():
            entry = None
            with contextlib.suppress(OSError):
                entry = overlay.find(path, follow=False)
            if entry is not None and entry.status is not None:
                contents |= _files_in(overlay, entry)
            elif _is_a_file(path):  # A file that was created and then deleted is no change.
                contents[path] = None
        return cls(contents)

    def __getitem__(self, path: str | os.PathLike[str]) -> bytes | None:
        absolute = os.path.abspath(path)
        found = (each for each in (absolute, os.path.realpath(path)) if each in self._contents)
        return self._contents[next(found, absolute)]

    def __iter__(self) -> Iterator[str]:
        return iter(self._contents)

    def __len__(self) -> int:
        return len(self._contents)

    def __repr__(self) -> str:
        return repr(self._contents)


def _files_in(overlay: Overlay, entry: OverlayEntry) -> Iterator[tuple[str, bytes]]:
    """Yield the path and content of each file that the overlay holds at or below `entry`."""
    if entry.is_on_disk or entry.status is None:
        return
    if stat.S_ISREG(entry.status.st_mode):
        yield entry.path, read(entry.location)
    for name in overlay.names_in(entry) if entry.is_folder else ():
        yield from _files_in(overlay, overlay.find(f"{entry.path}/{name}", follow=False))


def _is_a_file(path: str) -> bool:
    try:
        return not stat.S_ISDIR(posix.lstat(path).st_mode)
    except OSError:
        return False
