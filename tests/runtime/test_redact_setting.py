"""No rule for personal data is dropped in silence."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import playhead
from tests.support.commands import command
from tests.support.programs import cli, write

TABLE = '[tool.playhead]\nredact = ["email"]\n'
ADDRESS = "ann@shop.com"
echo = playhead.tool(lambda value: value, name="echo")


def rules():
    echo(1)
    return set(playhead.load("last").root.attributes["playhead.run.redaction"]) - {"credentials"}


@pytest.fixture
def member(monkeypatch):
    """The current folder is a member of a workspace whose table asks for `email`."""
    write("pyproject.toml", TABLE)
    Path("api").mkdir()
    monkeypatch.chdir("api")
    return Path("pyproject.toml")


def test_the_rules_of_all_places_add_up(member, monkeypatch):
    member.write_text('[tool.playhead]\nredact = ["iban"]\n')
    monkeypatch.setenv("PLAYHEAD_REDACT", "card")
    playhead.init(redact=["phone"])
    assert rules() == {"email", "iban", "card", "phone"}

    write("agent.py", "")
    cli("record", "--redact", "ssn", "--", sys.executable, "agent.py")
    listed = playhead.load("last").root.attributes["playhead.run.redaction"]
    assert set(listed) == {"credentials", "email", "iban", "card", "ssn"}


@pytest.mark.parametrize(
    "data",
    [
        b'[project]\nname = "api"\ndependencies = ["playhead"]\n',
        b'[tool.playhead]\nbuild_id = "api"\n',
        b"[tool.playhead]\nredact = []\n",
        b"# caf\xe9\n[broken",
        b'[tool.other]\nredact = ["x"]\n',
    ],
)
def test_a_nearer_file_hides_no_rule(member, data):
    member.write_bytes(data)
    playhead.init(redact=[])
    assert rules() == {"email"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le"])
@pytest.mark.parametrize(
    "text",
    [
        '[tool.Playhead]\r\nredact = ["email"]\r\n',
        '[TOOL.PLAYHEAD]\r\nRedact = ["email"]\r\n',
        '[tool.playhead]\r\nredact = []\r\n[tool.PlayHead]\r\nREDACT = "email"\r\n',
    ],
)
def test_letter_case_does_not_count(text, encoding):
    Path("pyproject.toml").write_text(text, encoding)
    playhead.init()
    assert rules() == {"email"}


@pytest.mark.parametrize(
    "table", ["tool.playhed", "tools.playhead", "playhead", "tool.play-head", "tool.playhead.gate"]
)
def test_rules_in_the_wrong_table_are_an_error(table):
    write("pyproject.toml", TABLE.replace("tool.playhead", table))
    with pytest.raises(playhead.PlayheadError, match=rf"`redact` under \[{table}\]"):
        playhead.init()


def test_an_unreadable_file_is_a_warning_or_with_strict_an_error(member, caplog):
    member.symlink_to("missing.toml")
    playhead.init()
    assert rules() == {"email"}
    assert "pyproject.toml cannot be read" in caplog.text
    with pytest.raises(playhead.PlayheadError, match="cannot be read"):
        playhead.init(strict=True)


@pytest.mark.parametrize("name", ["PLAYHEAD_REDCAT", "PLAYHED_REDACT", "PLAYHEAD_REDACT_RULES"])
def test_a_misspelt_variable_is_a_warning(monkeypatch, caplog, name):
    monkeypatch.setenv(name, "email")
    monkeypatch.setenv("playhead_redact", "card")
    playhead.init()
    assert f"{name} is no setting" in caplog.text
    assert rules() == {"card"}


def test_a_second_init_takes_no_rule_away_in_silence(caplog):
    playhead.init(redact=["email", str.strip])
    playhead.init(redact=["card"])
    playhead.init()
    assert rules() == {"email", "card"}
    assert "without the redaction rule function:builtins.str.strip" in caplog.text


def test_an_init_during_a_run_reaches_the_rest_of_it(caplog):
    playhead.init()
    with playhead.run("desk"):
        playhead.init(redact=["email"])
        echo(ADDRESS)
    assert ADDRESS not in command("show", "last", "--json")[1]
    assert "came during a run" in caplog.text


def test_a_child_program_gets_the_rules_and_says_which_it_lacks():
    child = "import playhead; playhead.init(log='child')\n"
    child += f"playhead.tool(name='t')(lambda: {ADDRESS!r})()"
    write("child.py", child)
    playhead.init(redact=["email", "pattern:Ann Lee", os.path.normcase])
    with playhead.run("desk"):
        done = subprocess.run(f"{sys.executable} child.py", shell=True, capture_output=True)
    assert playhead.load("last", log="child").output.startswith("redacted-email-")
    assert b"lacks its parent's redaction rule function:" in done.stderr
    assert "Ann Lee" not in command("show", "last", "--json")[1]


def test_another_setting_comes_from_the_nearest_table_that_has_it(member, tmp_path):
    (tmp_path / "pyproject.toml").write_text('[tool.playhead]\nlog = "runs"\nbuild_id = "outer"\n')
    member.write_text('[tool.playhead]\nbuild_id = "api"\n')
    playhead.init()
    echo(1)
    stated = playhead.load("last", log=tmp_path / "runs").root.attributes
    assert stated["playhead.run.build_id"] == "api"
