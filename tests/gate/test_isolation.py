"""A scenario harms no other, and a fork stands in for a fresh process only where it can."""

import os
import sys
from pathlib import Path

import pytest

import playhead
from playhead.replay.options import Options
from playhead.runtime.runner import Job, Runner
from tests.gate.projects import gate, keep, module, rows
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
                with open("pids", "a") as pids:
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
    pids = Path("pids").read_text().split()
    assert len(pids) == 2
    assert not any(os.path.exists(f"/proc/{pid}") for pid in pids)


SCRIPT = """
    import atexit, os, sys, playhead
    {before}
    import library

    @playhead.tool
    def echo(value):
        return value

    atexit.register(echo, "at exit")
    echo([__name__, sys.argv, list(set("abcdefgh")), library.MODE])
    sys.exit(3)
"""
LIBRARY = """
    import os, threading
    MODE = os.environ.get("MODE")
    with open("imports", "a") as imports:
        imports.write(".")
"""


@pytest.mark.parametrize(
    ("before", "more", "refusal"),
    [
        ("os.environ['OTHER'] = 'x'", "", None),
        ("os.environ['MODE'] = 'x'", "", "it sets MODE"),
        (
            "",
            "    threading.Thread(target=os.read, args=(os.pipe()[0], 1), daemon=True).start()",
            "thread",
        ),
    ],
    ids=["safe", "variable", "thread"],
)
def test_a_command_is_forked_only_where_that_is_safe(before, more, refusal, monkeypatch, tmp_path):
    write("app.py", SCRIPT.format(before=before))
    write("site-packages/library.py", LIBRARY + more)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site-packages"))
    monkeypatch.delenv("PYTHONHASHSEED")
    cli("record", "--", PYTHON, "app.py", "word", status=3)
    recording = playhead.load("last")
    os.remove("imports")

    with Runner(1, 60) as runner:
        turns = range(2 if refusal else 4)
        replays = [runner.submit(Job(recording, Options())).result() for _ in turns]
    assert {done.report.result.digest for done in replays} == {recording.digest}
    assert {done.ending.status for done in replays} == {3}
    assert [done.ending.forked for done in replays] == [bool(t and not refusal) for t in turns]
    if refusal:
        assert refusal in next(iter(runner.unforkable.values()))
    else:
        assert Path("imports").read_text() == ".."
