"""After a restore from a backup, no two checkpoints have one size and different roots."""

import shutil
import signal
from pathlib import Path

import pytest

import playhead
from playhead_exporter.log import Log, verify
from playhead_exporter.log.checkpoints import read_checkpoints
from tests.support.programs import cli, cli_json, python

RECORD = "import playhead; playhead.init(); playhead.tool(abs)(-1)"


@pytest.fixture
def restored(monkeypatch):
    monkeypatch.setenv("PLAYHEAD_CHECKPOINTS", "checkpoints")
    python("-c", RECORD)
    shutil.copytree(".playhead", "backup")
    python("-c", RECORD)
    shutil.rmtree(".playhead")
    shutil.move("backup", ".playhead")


def forks():
    places = [(x.checkpoint.origin, x.checkpoint.size) for x in read_checkpoints(["checkpoints"])]
    return len(places) - len(set(places))


@pytest.mark.usefixtures("restored")
def test_a_writer_goes_on_in_a_sibling(monkeypatch):
    (warning,) = python("-c", RECORD).stderr.splitlines()
    monkeypatch.delenv("PLAYHEAD_CHECKPOINTS")
    assert python("-c", RECORD).stderr == ""

    assert "restore from a backup" in warning
    assert ([head.size for head in Log.open(".playhead").heads()], forks()) == ([1, 2], 0)
    assert cli_json("verify")["runs"] == 3
    assert "tail was cut" in cli("verify", "--checkpoint", "checkpoints", status=1).stdout


@pytest.mark.usefixtures("restored")
@pytest.mark.parametrize("command", ["erase last --yes", "keys rotate"])
def test_no_command_signs_the_restored_database(command):
    cli(*command.split())

    assert ([head.size for head in Log.open(".playhead").heads()], forks()) == ([1, 1], 0)
    assert cli_json("verify")["erased_runs"] == command.startswith("erase")


def test_a_running_writer_notices_by_itself(log):
    with playhead.run("across") as run:
        playhead.flush()
        shutil.copy(log / "log.db", "backup")
        playhead.tool(abs)(-1)
        playhead.flush()
        shutil.copy("backup", log / "log.db")
        playhead.tool(abs)(-2)

    recording = playhead.load(run.id)

    assert (recording.status, recording.nodes[1].output) == ("incomplete", 2)
    assert (verify(log).intact, len(Log.open(log).files())) == (True, 2)


def test_the_wal_that_a_killed_writer_left_does_not_spoil_a_backup():
    python("-c", RECORD)
    shutil.copy(".playhead/log.db", "backup")
    script = f"""{RECORD}
import os
with playhead.run("killed"):
    for _ in range(3):
        playhead.tool(lambda: os.urandom(30_000).hex())()
        playhead.flush()
    os.kill(os.getpid(), 9)"""
    assert python("-c", script).returncode == -signal.SIGKILL
    assert Path(".playhead/log.db-wal").stat().st_size

    shutil.copy("backup", ".playhead/log.db")

    assert cli_json("verify")["entries"] == 1
