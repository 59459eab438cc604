import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

import playhead
from playhead_exporter import log as signed_log
from tests.cli.shop import SHOP
from tests.support.programs import PYTHON, cli, write

# It never imports Playhead.
ASKS = """
import sys, httpx
ask = {"model": "m", "messages": [{"role": "user", "content": "Hi"}]}
print(httpx.post(sys.argv[1] + "/v1/chat/completions", json=ask).json()["id"])
"""


def record(*command, **options):
    return cli("record", "--", *command, **options)


def selectors(ref="last"):
    return [node.selector for node in playhead.load(ref).nodes]


def logged(folder=".playhead"):
    log = signed_log.Log.open(folder)
    return [playhead.load(run.id, log=folder) for run in log.runs(50)]


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ([PYTHON, "app.py"], "app.py"),
        ([PYTHON, "-m", "app"], "app"),
        ([PYTHON, "-c", ASKS], os.path.basename(PYTHON)),
        (["sh", "-c", '"$0" app.py "$1"; true', PYTHON], "sh"),
    ],
    ids=["script", "module", "code", "shell"],
)
def test_a_program_that_never_imports_playhead_is_recorded_and_replays(server, command, name):
    write("app.py", ASKS)

    done = record(*command, server.url)
    server.stop()

    recording = playhead.load("last")
    assert (done.stdout, done.stderr) == (
        "chatcmpl-1\n",
        f"playhead: recorded run {recording.id}\n",
    )
    assert (recording.name, recording.status, recording.output) == (name, "ok", 0)
    assert selectors()[1:] == ["llm#1"]
    again = cli("replay", "last")
    assert again.stdout == done.stdout
    assert f"The digests are equal: {recording.digest}" in again.stderr


@pytest.mark.parametrize(("code", "status"), [("exit(3)", 3), ("exit('No luck.')", 1)])
def test_record_exits_as_its_command_did_and_stores_the_status(code, status):
    done = cli("record", "--json", "--", PYTHON, "-c", code, status=status)

    recording = playhead.load("last")
    assert (recording.status, recording.output) == ("error", status)
    report = json.loads(done.stderr.splitlines()[-1])
    assert report == {"exit_status": status, "run_id": recording.id, "problem": None}


def test_an_uncaught_exception_is_printed_as_ever_and_is_the_runs_error():
    done = record(PYTHON, write("app.py", "raise KeyError('lost')"), status=1)

    assert "KeyError: 'lost'" in done.stderr
    assert done.stderr.count('  File "') == 1
    assert playhead.load("last").status == "error"
    assert "KeyError" in playhead.load("last").root.error_text


@pytest.mark.parametrize(
    ("number", "status"), [(signal.SIGTERM, "incomplete"), (signal.SIGINT, "error")]
)
def test_a_signal_reaches_the_command_and_what_was_recorded_is_kept(number, status):
    program = """
        import playhead, signal, time

        @playhead.tool
        def wait():
            playhead.flush()
            print("waiting", flush=True)
            time.sleep(60)

        signal.signal(signal.SIGINT, signal.default_int_handler)
        wait()
    """
    command = [PYTHON, "-m", "playhead", "record", "--", PYTHON, write("app.py", program)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as process:
        assert process.stdout.readline() == b"waiting\n"
        process.send_signal(number)

    assert process.returncode == 128 + number
    assert playhead.load("last").status == status
    assert selectors()[1:] == ["tool:wait#1"]


def test_standard_input_and_arguments_reach_the_command():
    program = write("app.py", "import sys; print(sys.stdin.read(), sys.argv[1:])")

    done = cli("record", PYTHON, program, "--json", "--", "two words", stdin="typed")

    assert done.stdout == "typed ['--json', '--', 'two words']\n"


def test_an_existing_sitecustomize_and_pythonpath_still_apply(tmp_path):
    write("mine/sitecustomize.py", "print('customized'); MINE = True")
    write("mine/library.py", "NAME = 'library'")
    program = write("app.py", "import library, sitecustomize as s; print(library.NAME, s.MINE)")

    done = record(PYTHON, program, env={"PYTHONPATH": str(tmp_path / "mine")})

    # Once for `playhead` itself, and once for the command.
    assert sorted(done.stdout.splitlines()) == ["customized", "customized", "library True"]
    assert playhead.load("last").status == "ok"


def test_per_agent_makes_each_agent_a_run():
    write("shop.py", SHOP)

    cli("record", "--per-agent", "--", PYTHON, "-c", "from shop import *; support(1); support(2)")

    assert [(run.name, run.input) for run in logged()] == [
        ("support", {"amount": 2}),
        ("support", {"amount": 1}),
    ]


def test_a_program_that_calls_init_is_still_one_run_in_the_commands_log():
    write("shop.py", SHOP)
    code = "import playhead, shop; playhead.init(log='own'); shop.support(1); shop.support(2)"

    cli("record", "--log", "chosen", "--", PYTHON, "-c", code)

    (run,) = logged("chosen")
    assert len(run.select("agent:support")) == 2
    assert not Path("own").exists()
    assert "The digests are equal" in cli("replay", "last", "--log", "chosen").stderr
    assert not Path("own").exists()


def test_a_python_child_process_is_a_linked_run_that_answers_it_in_a_replay(server):
    write("child.py", ASKS)
    code = "import subprocess, sys; subprocess.run([sys.executable, 'child.py', sys.argv[1]])"

    record(PYTHON, "-c", code, server.url)

    child, parent = logged()
    assert (child.root.kind, child.link) == ("llm", parent.id)
    assert playhead.load("last").id == parent.id
    assert cli("replay", "last").stdout == "chatcmpl-1\n"
    assert len(server.requests) == 1


def test_skip_leaves_a_url_out(server):
    cli("record", "--skip", "*/chat/*", "--", PYTHON, write("app.py", ASKS), server.url)

    assert (len(server.requests), selectors()) == (1, ["agent:app.py#1"])


@pytest.mark.parametrize(
    ("command", "cause", "remedy"),
    [
        (["no-such-program"], "'no-such-program' cannot be started", "-- python app.py"),
        ([PYTHON, "-I", "-c", "print(1)"], "With -I", "Leave that flag out"),
    ],
)
def test_a_command_that_cannot_be_recorded_is_not_started(command, cause, remedy):
    done = record(*command, status=2)

    assert cause in done.stderr
    assert remedy in done.stderr
    assert (done.stdout, logged()) == ("", [])


def test_a_command_that_is_not_python_runs_and_is_said_not_to_be_recorded():
    done = record("sh", "-c", "echo ran; exit 4", status=4)

    assert done.stdout == "ran\n"
    assert "Nothing was recorded. The command started no Python process" in done.stderr
    assert logged() == []


def test_the_root_of_a_command_has_no_call_site_inside_playhead(command):
    assert "sitecustomize" not in playhead.load("last").root.site


def test_a_refused_record_writes_no_gitignore_into_the_folder():
    write("other/log.db", "Some other program wrote this.")

    cli("record", "--log", "other", "--strict", "--", PYTHON, "-c", "pass", status=2)

    assert ".gitignore" not in os.listdir("other")
