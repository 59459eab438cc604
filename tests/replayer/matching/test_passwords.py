"""Runs that handle passwords replay, whichever edition of the rules they were redacted with."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import playhead
from tests.support.commands import command
from tests.support.replays import divergence, replayed

SAMPLE = Path(__file__).parents[2] / "compatibility" / "v1-passwords"


@pytest.fixture
def admin(tmp_path, monkeypatch):
    shutil.copytree(SAMPLE, tmp_path, dirs_exist_ok=True)
    monkeypatch.syspath_prepend(tmp_path)
    yield __import__("admin")
    del sys.modules["admin"]


def test_a_recording_of_format_1_holds_passwords_and_replays(admin):
    assert playhead.load("admin.playhead").format == 1
    assert "swordfish" in command("show", "admin.playhead", "--json")[1]
    replayed(admin.maintain, "admin.playhead")
    admin.PASSWORD = "another"
    assert "another" in divergence(admin.maintain, "admin.playhead")


def test_a_new_recording_holds_none_and_replays(log, admin):
    admin.maintain()
    shown = command("show", "last", "--json")[1]
    assert "-pswordfish" not in shown
    assert "password swordfish" not in shown
    assert "two words" not in shown
    with playhead.replay("last"):
        admin.maintain()


def test_a_child_programs_arguments_and_input_hold_none(log, tmp_path):
    (tmp_path / "bin").mkdir()
    for name in "mysql", "sudo":
        (tmp_path / "bin" / name).write_text("#!/bin/sh\n" + "cat >/dev/null\n" * (name == "sudo"))
        (tmp_path / "bin" / name).chmod(0o755)

    @playhead.agent
    def agent():
        subprocess.run(["bin/mysql", "-uroot", "-pswordfish"])
        subprocess.run("bin/mysql -p'two words'", shell=True)
        subprocess.run(["bin/sudo", "--stdin"], input=b"three more words\nkept\n")

    agent()
    shown = command("show", "last", "--json")[1]
    assert "kept" in shown
    assert "swordfish" not in shown
    assert " words" not in shown
    replayed(agent)
