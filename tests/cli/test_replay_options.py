"""`--fallback`, `--override` and `--fault`."""

import json
from pathlib import Path

import pytest

import playhead
from playhead_exporter.errors import PlayheadError
from tests.cli.shop import edit, refund_ran
from tests.support.commands import command as run
from tests.support.programs import PYTHON

SWALLOWING = "try:\n        return notify(refund(amount))\n    except Exception:\n        return "


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_one_command_forks_a_run(command, encoding):
    Path("result.json").write_text('{"sent": [0]}', encoding)
    forked = ["--override", "tool:refund#1=@result.json", "--fallback", "tool:notify"]
    status, said = run("replay", "last", *forked, "--save", "fork.json")
    assert (status, refund_ran()) == (0, False)
    assert "1 override, 1 live" in said
    notify = json.loads(run("show", "fork.json", "--json")[1])["nodes"][-1]
    assert notify["input"] == {"text": {"sent": [0]}}
    assert "unsigned" not in said


def test_a_binary_override_is_not_taken_for_utf_16(command):
    Path("sound.raw").write_bytes(sound := b"\x01\x00\xf0\xff")
    forked = ["--override", "tool:refund#1=@sound.raw", "--fallback", "tool:notify"]
    run("replay", "last", *forked, "--save", "fork.json")
    assert playhead.load("fork.json").select("tool:refund")[0].output == sound


def test_the_replay_of_a_span_file_says_that_it_is_unsigned(command):
    run("export", "last", "-o", "spans.json", "--format", "otlp-json")
    status, said = run("replay", "spans.json", "--", PYTHON, "shop.py", "40")
    assert status == 0
    assert "unsigned" in said


def test_an_override_raises_a_class_of_the_programs_own(command):
    edit("import playhead\n", "import playhead\nclass Busy(Exception): pass\n")
    status, said = run("replay", "last", "--override", "tool:refund=raise:__main__.Busy:not now")
    assert status == 0
    assert "Busy: not now" in said


@pytest.mark.parametrize(
    ("ending", "status", "words"),
    [
        (None, 1, "The agent did not survive timeout@tool:refund#1"),
        ("notify(refund(amount))", 0, "The agent survived timeout@tool:refund#1"),
        ("notify('sorry')", 1, "Inconclusive"),
    ],
)
def test_the_status_and_the_report_say_whether_the_agent_survived(command, ending, status, words):
    if ending:
        edit("return notify(refund(amount))", SWALLOWING + ending)
    got, said = run("replay", "last", "--fault", "timeout@tool:refund")
    assert (got, refund_ran()) == (status, False)
    assert words in said


@pytest.mark.parametrize(
    ("flag", "words"),
    [
        ("tool:refund", "SELECTOR=VALUE"),
        ("tool:refund=@absent.json", "cannot read"),
        ("tool:refund=raise:Nonesuch", "names no exception class"),
        ("tool:refund=raise:shop.Nonesuch", "names no exception class"),
    ],
)
def test_a_bad_override_is_an_error(command, flag, words):
    with pytest.raises(PlayheadError, match=words):
        run("replay", "last", "--override", flag)
