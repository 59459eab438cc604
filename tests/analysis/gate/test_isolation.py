"""A scenario harms no other, and a fork stands in for a fresh process only where it can."""

import contextlib
import os
import subprocess
import sys

import pytest

import playhead
from playhead.process.fork_server import ForkServer
from playhead.process.pool import ReplayJob, ReplayPool
from playhead.process.preload import PreloadError
from playhead.replayer.options import Options
from tests.analysis.gate.projects import gate, keep, module, rows
from tests.support import witness
from tests.support.commands import command
from tests.support.programs import PYTHON, cli, write

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux forks and adopts.")

UNRULY = """
    import os, signal, sys, time, playhead

    seen = []

    @playhead.tool
    def read(number):
        return "text"

    def leave_a_daemon():
        told, tell = os.pipe()
        if os.fork() == 0:
            os.setsid()
            if os.fork() == 0:
                with open(os.environ["WITNESS"], "w") as pids:
                    print(os.getpid(), file=pids)
                os.write(tell, b".")
                signal.pause()
            os._exit(0)
        os.read(told, 1)

    def hang():
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        leave_a_daemon()
        signal.pause()

    def be_noisy():
        print("x" * 5_000_000, sys.stdin.read())
        leave_a_daemon()

    @playhead.agent
    def unruly():
        seen.append(1)
        playhead.check("alone in its process", seen == [1])
        for number in range(2):
            try:
                if not read(number) and number:
                    be_noisy()
            except TimeoutError:
                [hang, lambda: os.killpg(0, signal.SIGKILL)][number]()
            except Exception:
                [os.abort, lambda: os._exit(0)][number]()
"""


def test_unruly_scenarios_harm_no_other_and_leave_no_process(log):
    keep("unruly", module("unruly", UNRULY).unruly)
    _, report, output = gate("--timeout", "6", "--jobs", "4")
    reasons = {
        f"{each['fault']} {each['node'][-1]}": each["reason"]
        for each in rows(report)["unruly"]["scenarios"]
        if each["outcome"] == "failed"
    }
    assert "time limit" in reasons.pop("timeout 1")
    assert "signal 9" in reasons.pop("timeout 2")
    assert "signal 6" in reasons.pop("error 1")
    assert "abruptly, with status 0" in reasons.pop("error 2")
    assert (reasons, report["survived"]) == ({}, 4)
    assert "xxx" not in output
    pids = witness.seen()
    assert len(pids) == 2
    assert not any(os.path.exists(f"/proc/{pid}") for pid in pids)


SCRIPT = """
    import atexit, os, sys, library, playhead

    @playhead.tool
    def echo(value):
        return value

    os.environ["UNREAD"] = "x"
    unclosed = open(os.environ["WITNESS"], "w")
    unclosed.write("flushed ")
    atexit.register(echo, "at exit")
    echo([__name__, sys.argv, list(set("abcdefgh"))])
    sys.exit(3)
"""


@pytest.fixture
def installed(monkeypatch, tmp_path):
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site-packages"))
    return lambda source: str(tmp_path / write("site-packages/library.py", source))


def test_a_forked_command_does_as_a_fresh_one_and_imports_once(installed, monkeypatch):
    # A library that writes as it is imported is not forked, so each import takes a byte instead.
    os.mkfifo("imports")
    os.write(imports := os.open("imports", os.O_RDWR), b"1234567")
    installed(f"import os; os.read(os.open({os.path.abspath('imports')!r}, os.O_RDONLY), 1)")
    monkeypatch.delenv("PYTHONHASHSEED")
    cli("record", "--", PYTHON, write("app.py", SCRIPT), "word", status=3)
    os.mkdir("kept")
    command("export", "last", "-o", "kept/app.playhead")
    assert witness.seen() == ["flushed"]

    status, report, _ = gate()
    row = rows(report)["app"]
    assert (status, row["status"], row["reason"]) == (1, "still_fails", "The exit status is 3")
    assert witness.seen() == ["flushed"] * 3
    assert os.read(imports, 7) == b"4567"  # The recording, the first replay, and all the forks.
    os.close(imports)


def test_a_fork_has_the_hook_of_a_client_in_the_standard_library(server):
    program = f"from urllib.request import urlopen; urlopen('{server.url}/orders', b'{{}}').read()"
    cli("record", "--", PYTHON, write("app.py", program))
    recording = playhead.load("last")
    with ReplayPool(1, 60) as runner:
        replays = [runner.submit(ReplayJob(recording, Options())).result() for _ in range(2)]
    assert [done.report.result.digest for done in replays] == [recording.digest] * 2
    assert replays[1].ending.forked


AGENT = """
    import os, playhead

    @playhead.agent
    def agent():
        if "PLAYHEAD_IN_REPLAY" not in os.environ:
            return "set"
        os.environ["MODE"] = "set"
        import library
        return library.MODE
"""


def test_a_variable_that_a_library_reads_on_import_gets_fresh_processes(installed, log):
    installed("import os; MODE = os.environ.get('MODE')")
    module("app", AGENT).agent()
    recording = playhead.load("last")
    with ReplayPool(1, 60) as runner:
        replays = [runner.submit(ReplayJob(recording, Options())).result() for _ in range(2)]
    assert [done.report.result.digest for done in replays] == [recording.digest] * 2
    assert not any(done.ending.forked for done in replays)
    assert "it sets MODE" in next(iter(runner.unforkable.values()))


def test_a_library_that_starts_a_thread_is_not_forked(installed):
    file = installed("import threading; threading.Thread(target=threading.Event().wait).start()")
    survey = {"modules": [("library", file)], "variables": {}}
    command = [PYTHON, "-c", f"print('ran', file=open({os.environ['WITNESS']!r}, 'w'))"]
    subprocess.run(command)
    assert witness.seen() == ["ran"]
    server = ForkServer(command, {}, survey)
    with contextlib.closing(server), pytest.raises(PreloadError, match="starts a thread"):
        server.fork(None, None, 60)
    assert witness.seen() == []
