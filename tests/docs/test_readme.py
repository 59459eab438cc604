from pathlib import Path

import playhead
from tests.docs.examples import examples
from tests.docs.shell import page_at


@examples("README.md", start="playhead record -- python app.py")
def test_a_program_is_recorded_replayed_kept_and_verified(start, app, server):
    printed = "".join(start.run_in_shell(visit=page_at))
    assert f"The digests are equal: {playhead.load('last').digest}" in printed
    assert len(server.requests) == 2  # The recording's, and none since.
    assert "Verified." in printed
    assert list(Path("tests").glob("test_*.py"))


@examples("README.md", marked="@playhead.tool")
def test_a_marked_tool_is_recorded_and_replays_to_the_same_digest(marked):
    marked.run_alone()
    assert [each.kind for each in playhead.load("last").nodes] == ["agent", "tool"]
