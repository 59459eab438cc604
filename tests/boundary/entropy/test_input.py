import getpass
import io
import os
import shlex

import click
import pytest
import typer
from rich.prompt import Prompt

import playhead
from tests.support.commands import command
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


@playhead.tool
def connect(line):
    return f"tried {line}"


ASKING = {
    "getpass": lambda: getpass.getpass(),
    "password": lambda: input("Password for ann: "),
    "key": lambda: input("Enter your API key (hidden)\n> "),
    "click": lambda: click.prompt("Token", hide_input=True),
    "click, shown": lambda: click.prompt("API key"),
    "typer": lambda: typer.prompt("Passphrase"),
    "rich": lambda: Prompt.ask("Code", password=True),
    "rich, shown": lambda: Prompt.ask("[bold]Password[/]"),
}


@pytest.fixture
def type_in(monkeypatch):
    """With no terminal to open, `getpass` reads standard input."""

    def no_terminal(path, *args, **kwargs):
        if path == "/dev/tty":
            raise OSError
        return real(path, *args, **kwargs)

    real = os.open
    monkeypatch.setattr(os, "open", no_terminal)

    def as_in_a_new_process(text):
        monkeypatch.setattr("playhead_exporter.redact.secrets.typed._Typed.secrets", ())
        monkeypatch.setattr("sys.stdin", io.StringIO(text))

    return as_in_a_new_process


@pytest.mark.filterwarnings("ignore::getpass.GetPassWarning")
@pytest.mark.parametrize("secret", ["Tr0ub4dor&3", "swordfish", "it's a horse", "zq7x"])
@pytest.mark.parametrize("ask", ASKING.values(), ids=ASKING)
def test_a_typed_secret_is_stored_nowhere_and_the_run_replays(log, type_in, ask, secret):
    @playhead.agent
    def agent():
        typed = ask()
        connect(shlex.join(["login", typed]))
        return connect(f"ann/{typed}")

    type_in(f"{secret}\n")
    assert agent() == f"tried ann/{secret}"
    assert secret[-4:] not in command("show", "last", "--json")[1]
    assert secret not in str(playhead.load("last").root.entropy)

    type_in("")
    with playhead.replay("last"):
        assert agent() == "tried ann/[REDACTED:credentials]"


@pytest.mark.filterwarnings("ignore::getpass.GetPassWarning")
def test_a_secret_typed_before_the_run_is_not_stored(log, type_in):
    type_in("swordfish\n")
    connect(getpass.getpass() + " swordfishes")
    assert playhead.load("last").root.output == "tried [REDACTED:credentials] swordfishes"


@pytest.mark.parametrize(
    "prompt",
    [
        *("Issue key: ", "Max tokens: ", "Save the password? [y/N] "),
        *("Path to the private key: ", "1) Change password\n> "),
    ],
)
def test_another_answer_is_kept(log, type_in, prompt):
    agent = playhead.agent(name="agent")(lambda: input(prompt))
    type_in("SHOP-123\n")
    assert agent() == replayed(agent) == "SHOP-123"
