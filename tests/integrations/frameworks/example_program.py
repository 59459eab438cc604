"""What every framework's example must do under the commands.

An example never imports Playhead. It reads OPENAI_BASE_URL, has the word "polite" once in its
prompt, and has two tools, `find_order` and `refund`, that each say on stderr that they run.
"""

import os
import re
import runpy
import sys
from pathlib import Path

import pytest

import playhead
from playhead_exporter.log import Log
from tests.support.programs import PYTHON, cli
from tests.support.shared import REPOSITORY


def check_example(name, server):
    """`server.respond` must have the model call each tool once. Gives the recording."""
    source = (REPOSITORY / "examples" / "frameworks" / name).read_text()
    assert "import playhead" not in source
    assert source.count("polite") == 1
    program = Path(name)
    program.write_text(source)
    url = {"OPENAI_BASE_URL": f"{server.url}/v1"}
    _check_that_off_keeps_it_out(program, server, url)

    recorded = cli("record", "--", PYTHON, name, env={**url, "OPENAI_API_KEY": "unused"})
    server.stop()
    assert recorded.stdout
    assert "playhead: the" not in recorded.stderr
    assert _tools_that_ran(recorded) == ["find_order", "refund"]
    recording = playhead.load("last")
    assert recording.status == "ok"
    assert [len(recording.select(f"tool:{tool}")) for tool in ("find_order", "refund")] == [1, 1]

    again = cli("replay", "last", "--save", "again.json", env=url)
    assert again.stdout == recorded.stdout
    assert playhead.load("again.json").digest == recording.digest is not None
    assert _tools_that_ran(again) == []

    if os.environ.get("EXHAUSTIVE"):  # Each command costs seconds, for the framework's import.
        _check_a_live_tool_and_a_changed_word(program, url)
    return recording


def _tools_that_ran(command):
    return sorted(re.findall(r"Running (\w+)\.", command.stderr))


def _check_a_live_tool_and_a_changed_word(program, url):
    assert _tools_that_ran(cli("replay", "last", "--live", "tool:refund", env=url)) == ["refund"]

    program.write_text(program.read_text().replace("polite", "brusque"))
    diverged = cli("replay", "last", status=1, env=url)
    assert "[-polite-]" in diverged.stderr
    assert "{+brusque+}" in diverged.stderr
    assert _tools_that_ran(diverged) == []


def _check_that_off_keeps_it_out(program, server, url):
    """In this process, where the framework is loaded for the other tests anyway."""
    playhead.init(log="kept-out")
    with pytest.MonkeyPatch.context() as patch, playhead.off():
        for variable, value in {**url, "OPENAI_API_KEY": "unused"}.items():
            patch.setenv(variable, value)
        patch.setattr(sys, "argv", [program.name])
        runpy.run_path(str(program.resolve()), run_name="__main__")
    assert len(server.requests) > 1
    with playhead.run("afterwards"):
        pass
    playhead.flush()
    log = Log.open("kept-out")
    assert [run.name for run in log.runs(50)] == ["afterwards"]
    playhead.init()
