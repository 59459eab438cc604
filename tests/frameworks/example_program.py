"""What every framework's example must do under the commands.

An example never imports Playhead. It reads OPENAI_BASE_URL, has the word "polite" once in its
prompt, and has two tools, `find_order` and `refund`, that each add their name to `effects.txt`.
"""

import os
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
    program, effects = Path(name), Path("effects.txt")
    program.write_text(source)
    url = {"OPENAI_BASE_URL": f"{server.url}/v1"}
    _check_that_off_keeps_it_out(program, effects, url)

    recorded = cli("record", "--", PYTHON, name, env={**url, "OPENAI_API_KEY": "unused"})
    server.stop()
    assert recorded.stdout
    assert "playhead: the" not in recorded.stderr
    assert sorted(effects.read_text().split()) == ["find_order", "refund"]
    effects.unlink()
    recording = playhead.load("last")
    assert recording.status == "ok"
    assert [len(recording.select(f"tool:{tool}")) for tool in ("find_order", "refund")] == [1, 1]

    again = cli("replay", "last", "--save", "again.json", env=url)
    assert again.stdout == recorded.stdout
    assert playhead.load("again.json").digest == recording.digest is not None
    assert not effects.exists()

    if os.environ.get("EXHAUSTIVE"):  # Each command costs seconds, for the framework's import.
        _check_a_live_tool_and_a_changed_word(program, effects, url)
    return recording


def _check_a_live_tool_and_a_changed_word(program, effects, url):
    cli("replay", "last", "--live", "tool:refund", env=url)
    assert effects.read_text().split() == ["refund"]
    effects.unlink()

    program.write_text(program.read_text().replace("polite", "brusque"))
    diverged = cli("replay", "last", status=1, env=url)
    assert "[-polite-]" in diverged.stderr
    assert "{+brusque+}" in diverged.stderr
    assert not effects.exists()


def _check_that_off_keeps_it_out(program, effects, url):
    """In this process, where the framework is loaded for the other tests anyway."""
    playhead.init(log="kept-out")
    with pytest.MonkeyPatch.context() as patch, playhead.off():
        for variable, value in {**url, "OPENAI_API_KEY": "unused"}.items():
            patch.setenv(variable, value)
        patch.setattr(sys, "argv", [program.name])
        runpy.run_path(str(program.resolve()), run_name="__main__")
    assert sorted(effects.read_text().split()) == ["find_order", "refund"]
    effects.unlink()
    with playhead.run("afterwards"):
        pass
    with Log.open("kept-out") as log:
        assert [run.name for run in log.runs(50, False)] == ["afterwards"]
    playhead.init()
