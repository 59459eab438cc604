"""What is on the disk, for showing that a replay has changed none of it."""

import os
from pathlib import Path

_PLAYHEADS = {".playhead", "config", "__pycache__"}


def snapshot(folder="."):
    """Each entry's content, mode and time of last change."""
    found = {}
    for path in Path(folder).rglob("*"):
        if _PLAYHEADS.isdisjoint(path.relative_to(folder).parts):
            status = path.lstat()
            content = (
                os.readlink(path) if path.is_symlink() else path.is_file() and path.read_bytes()
            )
            found[str(path.relative_to(folder))] = content, status.st_mode, status.st_mtime_ns
    return found
