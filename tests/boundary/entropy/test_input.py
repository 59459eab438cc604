import io

import pytest
from rich.prompt import Prompt

import playhead
from tests.support.replays import replayed


@playhead.agent
def chat():
    lines = []
    try:
        while True:
            lines.append(input("you> "))
    except (EOFError, KeyboardInterrupt) as error:
        return lines, type(error).__name__


class Interrupted(io.StringIO):
    def readline(self):
        return super().readline() or self.interrupt()

    def interrupt(self):
        raise KeyboardInterrupt


@pytest.mark.parametrize(
    ("keys", "end"), [(io.StringIO, "EOFError"), (Interrupted, "KeyboardInterrupt")]
)
def test_a_replay_shows_the_prompts_and_reads_nothing(log, monkeypatch, capsys, keys, end):
    monkeypatch.setattr("sys.stdin", keys("héllo\n\n"))
    recorded = chat()
    shown = capsys.readouterr().out
    monkeypatch.setattr("sys.stdin", untouched := io.StringIO("other\n"))

    assert replayed(chat) == recorded == (["héllo", ""], end)
    assert capsys.readouterr().out == shown == "you> " * 3
    assert untouched.tell() == 0


def test_asking_once_more_than_was_recorded_finds_the_end_of_input(log, monkeypatch):
    @playhead.agent
    def agent():
        for _ in range(questions):
            with pytest.raises(EOFError):
                input()

    questions = 0
    agent()
    questions = 1
    monkeypatch.setattr("sys.stdin", io.StringIO("other\n"))
    with playhead.replay("last") as replay:
        agent()

    assert "read input more often" in replay.report.notes[0]


def test_a_credential_that_is_typed_is_not_stored(log, monkeypatch):
    key = "sk-proj-" + "aB3dE6gH9k" * 5
    monkeypatch.setattr("sys.stdin", io.StringIO(f"use {key}\n"))

    assert chat()[0] == [f"use {key}"]
    assert key not in str(playhead.load("last").root.entropy)
    assert replayed(chat)[1] == "EOFError"


def test_a_prompt_librarys_question_is_answered_too(log, monkeypatch):
    @playhead.agent
    def agent():
        return Prompt.ask("Name")

    monkeypatch.setattr("sys.stdin", io.StringIO("Ada\n"))

    assert agent() == replayed(agent) == "Ada"
