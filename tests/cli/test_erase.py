"""Retention and erasure, with live processes, journals, lost keys and copies."""

import contextlib
import os
import shutil
import signal
import sqlite3
import subprocess
import time
from pathlib import Path

import pytest

import playhead
from playhead_exporter.log import Log, verify
from tests.support.logs import all_content, journaled
from tests.support.programs import PYTHON, cli, cli_json, python, write

look = playhead.tool(lambda who: {who: "1 High St"}, name="look")

WORKER = """
    import os, sys, playhead
    look = playhead.tool(lambda who: who, name="look")
    with playhead.run("worker"):
        for line in sys.stdin:
            print(playhead.flush() if line == "flush\\n" else look(line.strip()), flush=True)
"""


@contextlib.contextmanager
def worker(*prefix, **options):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    source = WORKER if prefix else WORKER.replace("    look =", "    playhead.init()\n    look =")
    command = [*prefix, PYTHON, write("worker.py", source)]
    with subprocess.Popen(command, text=True, **pipes, **options) as process:

        def ask(line):
            print(line, file=process.stdin, flush=True)
            return process.stdout.readline().strip()

        process.ask = ask
        yield process


RECORD = PYTHON, "-m", "playhead", "record", "--"


def statuses():
    return [run["status"] for run in cli_json("runs")]


@pytest.mark.parametrize("prefix", [(), RECORD], ids=["init", "record"])
def test_retention_spares_a_run_whose_process_is_alive(prefix):
    with worker(*prefix) as process:
        assert [process.ask("Ann"), process.ask("flush")] == ["Ann", "True"]

        assert cli_json("erase", "--older-than", "0s", "--yes")["erased"] == []

        process.communicate("Bob\n")
    assert [node.output for node in playhead.load("last").select("tool:look")] == ["Ann", "Bob"]
    assert len(cli_json("erase", "--older-than", "0s", "--yes")["erased"]) == 1


def test_a_killed_run_comes_of_age_from_its_last_call():
    with worker() as process:
        process.ask("Ann")
        time.sleep(3)
        process.ask("Bob")
        last_call = time.time()
        process.kill()
    cli("runs")

    older = f"{time.time() - last_call + 3:.1f}s"
    assert cli_json("erase", "--older-than", older, "--yes")["erased"] == []
    assert len(cli_json("erase", "--older-than", "0s", "--yes")["erased"]) == 1


@pytest.mark.parametrize("flushed", [False, True])
def test_a_run_that_is_erased_as_it_goes_on_leaves_its_journal_and_flush_says_so(flushed):
    with worker() as process:
        for line in "Ann Lee", *["flush"] * flushed, "Ann Lee again":
            process.ask(line)
        assert b"Ann Lee" in journaled(".playhead")

        assert len(cli_json("erase", "--text", "ann lee", "--yes")["erased"]) == 1

        assert b"Ann Lee" not in all_content(".playhead")
        assert process.ask("flush") == "False"
        assert "erased while it went on" in process.communicate()[1]
    assert (statuses(), b"Ann Lee" in all_content(".playhead")) == (["erased"], False)
    assert verify(".playhead").intact


def test_a_journal_that_was_erased_from_is_still_recovered():
    script = """
        import os, sys, threading, playhead
        playhead.init()
        def hang(who):
            with playhead.run(who):
                playhead.tool(lambda: who, name="look")()
                os.write(1, b"\\n")
                sys.stdin.read()
        for who in "Ann Lee", "Bob Ray":
            threading.Thread(target=hang, args=[who]).start()
    """
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([PYTHON, write("two.py", script)], **pipes) as process:
        process.stdout.read(2)
        cli("erase", "--text", "Ann Lee", "--yes")
        process.kill()

    done = cli("runs")

    assert (done.stderr, sorted(statuses())) == ("", ["erased", "incomplete"])
    content = all_content(".playhead")
    assert (b"Ann Lee" in content, b"Bob Ray" in content) == (False, True)


def test_text_is_found_in_whatever_a_run_stores():
    script = """
        import os, pathlib, sys, playhead
        playhead.tool(lambda: {"key-ann": 1, "mail": "ann@example.org"}, name="look")()
        print(pathlib.Path("notes.txt").read_text().upper(), os.environ["WHO"])
    """
    write("notes.txt", "file-ann")
    command = PYTHON, write("app.py", script), "argument-ann"
    cli("record", "--redact", "email", "--", *command, env={"WHO": "variable-ann"})

    for text in "key-ann", "file-ann", "variable-ann", "argument-ann", "Ann@example.org":
        assert len(cli_json("erase", "--text", text, "--dry-run")["runs"]) == 1, text
    assert cli_json("erase", "--text", "bob@example.org", "--dry-run")["runs"] == []
    assert "empty" in cli("erase", "--text", " ", "--yes", status=2).stderr


@pytest.mark.parametrize("how", [["--text", "ann@example.org"], ["--tag", "who=ann@example.org"]])
def test_runs_under_another_pseudonym_key_are_not_passed_over_in_silence(how):
    script = """
        import playhead
        playhead.init(redact="email")
        with playhead.run("chat", tags={"who": "ann@example.org"}):
            playhead.tool(lambda: "hello", name="greet")()
    """
    old, new = ({"PLAYHEAD_PSEUDONYM_KEY": each * 32} for each in "ab")
    for env in old, new:
        python(write("app.py", script), env=env)

    done = cli("erase", *how, "--yes", env=new, status=2)
    assert "Erased 1 run" in done.stdout
    assert "1 run could not be searched" in done.stderr
    assert "nothing to erase" not in cli("erase", *how, "--yes", status=2).stdout  # With no key.
    assert "nothing to erase" in cli("erase", "--tag", "shop=1", *how, env=new).stdout
    assert "Erased 1 run" in cli("erase", *how, "--yes", env=old).stdout


@pytest.mark.parametrize("how", [[], ["--as-is"]], ids=["derived", "as it is"])
def test_the_projects_kept_copies_are_named(how):
    write("pyproject.toml", "")
    program = "import playhead; playhead.tool(lambda: 'ann@example.org', name='look')()"
    for name in "other", "bug":
        cli("record", "--", PYTHON, write("app.py", program))
        cli("keep", "last", name, *how)
    run_id = cli_json("runs")[0]["id"]

    said = cli("erase", "last", "--yes").stdout

    assert ("tests/recordings/bug.playhead" in said, "other.playhead" in said) == (True, False)
    assert cli_json("erase", run_id, "--yes")["kept_copies"] == ["tests/recordings/bug.playhead"]


def test_what_a_killed_command_left_in_the_temporary_folder_goes(tmp_path):
    (temporary := tmp_path / "temporary").mkdir()
    env = {"TMPDIR": str(temporary)}
    (temporary / "playhead-examples").mkdir()
    with worker(*RECORD, env=os.environ | env, start_new_session=True) as killed:
        killed.ask("Ann")
        os.killpg(killed.pid, signal.SIGKILL)
    run_id = cli_json("runs")[0]["id"]
    before = set(temporary.iterdir())
    with worker(*RECORD, env=os.environ | env) as alive:
        alive.ask("Bob")
        in_use = set(temporary.iterdir()) - before

        python("-m", "playhead", "erase", run_id, "--yes", env=env)

        assert len(before) == 2
        assert set(temporary.iterdir()) == {temporary / "playhead-examples", *in_use}
        assert "recorded run" in alive.communicate()[1]


@pytest.fixture
def orphaned(log, config):
    """The ids of two runs whose automatic key is lost, and that key's public half."""
    look("Ann Lee")
    look("Bob Ray")
    playhead.flush()
    key = cli("keys").stdout.strip()
    shutil.rmtree(config)
    return *(run.id for run in reversed(Log.open(log).runs())), key


def test_a_run_whose_key_is_lost_is_erased_on_a_siblings_record(orphaned):
    ann, bob, key = orphaned

    assert cli_json("erase", ann, "--yes")["erased"] == [ann]

    assert b"Ann Lee" not in all_content(".playhead")
    assert "was erased on" in cli("show", ann).stdout
    assert playhead.load(bob).input == {"who": "Bob Ray"}
    keys = cli("keys").stdout.split()
    report = cli_json("verify", "--key", keys[0], "--key", keys[1])
    assert report["erased"] == [ann]
    assert "erasures that a sibling records (1)" in " ".join(report["not_proven"])
    assert not cli_json("verify", "--key", key, status=1)["trusted"]


@pytest.mark.parametrize("forgery", ["no sibling", "another run", "hidden"])
def test_a_run_that_no_sibling_accounts_for_is_tampered_with(orphaned, forgery):
    ann, bob, _ = orphaned
    cli("erase", ann, "--yes")
    changes = {
        "another run": (
            "log.db",
            "UPDATE entries SET run = NULL, bases = NULL, body = NULL; DELETE FROM nodes;"
            "UPDATE runs SET status = 'erased', entries = 2",
        ),
        "hidden": ("log-2.db", "UPDATE entries SET run = NULL, bases = NULL, body = NULL"),
    }
    if forgery == "no sibling":
        os.remove(".playhead/log-2.db")
    else:
        name, script = changes[forgery]
        with contextlib.closing(sqlite3.connect(Path(".playhead", name))) as database:
            database.executescript(script)

    assert not verify(".playhead").intact
    cli("show", bob if forgery == "another run" else ann, status=1)


def test_a_key_that_was_given_is_not_taken_for_lost(signing_key):
    playhead.init(signing_key=signing_key)
    look("Ann Lee")
    playhead.flush()

    refused = cli("erase", "last", "--yes", status=2).stderr

    assert "PLAYHEAD_SIGNING_KEY" in refused
    assert (statuses(), len(Log.open(".playhead").files())) == (["ok"], 1)
