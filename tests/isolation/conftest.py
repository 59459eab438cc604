from pathlib import Path

import pytest

import playhead


@playhead.tool
def ping():
    return "pong"


@pytest.fixture
def shop(tmp_path, log):
    """A folder of the program's own, in a process that records."""
    (folder := tmp_path / "shop").mkdir()
    return folder


@pytest.fixture
def any_replay(log):
    """Opens a replay whose recording says nothing about files."""

    def open_replay(**options):
        return playhead.replay(run.id, match="order", **options)

    with playhead.run("empty") as run:
        ping()
    Path("shop").mkdir(exist_ok=True)
    return open_replay
