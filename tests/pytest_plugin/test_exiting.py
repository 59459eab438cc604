import pytest

import playhead
from tests.pytest_plugin.project import enter_project, own_imports, quick_pytest, stop_recording
from tests.support.commands import command
from tests.support.programs import write


def test_an_agent_that_exits_is_replayed_and_recorded_again():
    enter_project()
    write("quitting.py", "import playhead\n@playhead.agent\ndef leave(): raise SystemExit(3)")
    playhead.init()
    with own_imports(), pytest.raises(SystemExit):
        __import__("quitting").leave()
    command("keep", "last", "leaving")
    first = playhead.load("last").id
    stop_recording()

    assert quick_pytest().outcomes == {"test_leaving": ""}
    assert quick_pytest("--playhead-record=all").outcomes == {"test_leaving": ""}
    assert playhead.load("tests/recordings/leaving.playhead").id != first
