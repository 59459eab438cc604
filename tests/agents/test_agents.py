"""Unmodified coding agents record an edit and a shell command, and replay with neither effect."""

import contextlib
from types import SimpleNamespace

import pytest

from tests.agents.sessions import SESSIONS
from tests.agents.workspace import AFTER, Workspace

pytestmark = pytest.mark.agents


@pytest.fixture(scope="module", params=SESSIONS)
def recorded(request, tmp_path_factory):
    with contextlib.ExitStack() as stack:
        space = Workspace(request.param, tmp_path_factory.mktemp("agent"), stack)
        done = space.playhead("record", "--", *SESSIONS[request.param](space))
        files = [path.read_text() if path.exists() else None for path in (space.edited, space.made)]
        yield SimpleNamespace(space=space, stdout=done.stdout, stderr=done.stderr, files=files)


def test_a_recorded_session_edits_a_file_and_runs_a_command(recorded):
    assert recorded.files == [AFTER, "checked\n"], recorded.stdout
    assert "will not replay" not in recorded.stderr
    assert recorded.space.starts.count() > 0
    assert recorded.space.model.requests
    assert recorded.space.proxy.asked == []


@pytest.mark.parametrize("removed", [False, True], ids=["in place", "edited files removed"])
def test_a_replay_prints_the_same_and_touches_nothing(recorded, removed):
    space = recorded.space
    if removed:
        space.edited.unlink()
        space.made.unlink()
    disk, starts, requests = space.disk(), space.starts.count(), len(space.model.requests)
    replay = space.playhead("replay", "last")
    assert space.starts.count() == starts
    assert len(space.model.requests) == requests
    assert space.proxy.asked == []
    assert space.disk() == disk
    assert replay.stdout == recorded.stdout, replay.stderr
