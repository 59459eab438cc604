"""A child process that recorded calls is started again, isolated, and answered from its runs."""

import json
import shutil
from pathlib import Path

import pytest

from tests.support import witness
from tests.support.programs import PYTHON, cli, python, write

WORK = f"""
import os, playhead

@playhead.tool
def draw(number):
    {witness.telling("draw")}
    return number, os.urandom(4).hex()

def job(number):
    with open("jobs.log", "a") as log:
        log.write("x")
    return draw(number + OFFSET)

OFFSET = 0
if __name__ == "__main__":
    print(job(1))
"""
PARENT = """
import subprocess, sys, playhead, work
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

@playhead.agent
def main():
    {}

if __name__ == "__main__":
    print(main())
"""
CHILDREN = {
    **{
        f"executor, {how}": f"with ProcessPoolExecutor(2, get_context({how!r})) as pool:"
        " return list(pool.map(work.job, [1, 1, 1, 2]))"
        for how in ("spawn", "fork", "forkserver")
    },
    "pool": "with get_context('fork').Pool(2) as pool: return pool.map(work.job, range(4))",
    "process": "(p := get_context('fork').Process(target=work.job, args=[1])).start(); p.join()",
    "subprocess": "return subprocess.check_output([sys.executable, 'work.py'])",
    "shell": "return subprocess.run(sys.executable + ' work.py', shell=True).returncode",
}


def recorded(code, *options):
    write("work.py", WORK)
    printed = cli("record", *options, "--", PYTHON, write("app.py", PARENT.format(code))).stdout
    assert witness.seen()
    return printed


@pytest.mark.parametrize("name", CHILDREN)
def test_its_calls_are_answered_and_its_code_is_tested(name):
    printed, log = recorded(CHILDREN[name]), Path("jobs.log").read_text()
    done = cli("replay", "last")
    assert (done.stdout, "The digests are equal" in done.stderr) == (printed, True)
    write("work.py", WORK.replace("OFFSET = 0", "OFFSET = 10"))
    said = cli("replay", "last", status=1).stderr
    assert "number differs from the recording" in said
    assert "in a child process" in said
    assert (witness.seen(), Path("jobs.log").read_text()) == ([], log)


def test_its_runs_travel_in_the_parents_bundle():
    printed = recorded(CHILDREN["executor, spawn"])
    cli("export", "last", "-o", "run.playhead")
    shutil.rmtree(".playhead")
    assert cli("replay", "run.playhead").stdout == printed
    assert witness.seen() == []


def test_it_is_answered_in_a_block_too():
    recorded(CHILDREN["subprocess"], "--per-agent")
    code = "import app, playhead\nwith playhead.replay('last') as r: app.main()"
    assert python("-c", f"{code}\nprint(r.report.proven)").stdout == "True\n"
    assert (witness.seen(), Path("jobs.log").read_text()) == ([], "x")


def test_a_call_that_it_no_longer_makes_is_a_divergence():
    recorded(CHILDREN["process"])
    write("work.py", WORK.replace("return draw(number + OFFSET)", "pass"))
    assert "now none did: tool:draw" in cli("replay", "last", status=1).stderr


def test_a_selector_reaches_its_calls():
    recorded(CHILDREN["process"])
    cli("replay", "last", "--live", "tool:draw")
    assert witness.seen() == ["draw"]


def test_one_inside_a_shell_script_is_not_started_and_that_is_no_proof():
    recorded("return subprocess.check_output('true; ' + sys.executable + ' work.py', shell=True)")
    report = json.loads(cli("replay", "last", "--json").stdout)
    assert not report["proven"]
    assert report["doubts"][0].startswith("Something was left uncompared: process:sh#1")
    assert witness.seen() == []


def test_a_python_child_that_recorded_nothing_is_served_like_any_program():
    write(
        "app.py",
        PARENT.format(
            f"return subprocess.call([sys.executable, '-c', {witness.telling('ran')!r}])"
        ),
    )
    write("work.py", "")
    cli("record", "--", PYTHON, "app.py")
    assert witness.seen() == ["ran"]
    cli("replay", "last")
    assert witness.seen() == []
