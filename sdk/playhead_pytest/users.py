"""Detects whether a test or a project uses the plugin, without importing Playhead."""

from pathlib import Path

import pytest

MARKER = "playhead"
FIXTURE = "playhead_replay"


def uses_playhead(item: pytest.Item) -> bool:
    if not isinstance(item, pytest.Function):
        return False
    return FIXTURE in item.fixturenames or item.get_closest_marker(MARKER) is not None


def recordings_above(path: Path) -> Path | None:
    """Return the nearest `tests/recordings` that holds a recording, within the same repository."""
    for folder in (path, *path.parents):
        recordings = folder / "tests" / "recordings"
        try:
            if any(recordings.glob("*.playhead")):
                return recordings
            if (folder / ".git").exists():
                break
        except OSError:
            break
    return None


def text_of(file: Path) -> str:
    try:
        return file.read_text("utf-8", "replace")
    except OSError:
        return ""
