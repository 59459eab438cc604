"""What Playhead costs a program as it starts, beside importing the OpenTelemetry SDK.

Each figure is the least CPU time of several fresh interpreters, which take turns, with bytecode
cached. The program times its own statements, so the interpreter's start is in neither side of a
ratio. `playhead record` is timed from outside, with every process that it starts.
"""

import os
import resource
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import median

from benchmarks.rows import Row
from playhead.runtime.sources.load import list_runs

ROUNDS = 12
SLOW_ROUNDS = 4
AT_MOST = 1.3

PEER = "import opentelemetry.sdk.trace"
IMPORT = "import playhead"
MARKING = """
from playhead import Divergence, agent, init, replay, tool

@tool
def double(number):
    return 2 * number

@agent
def answer():
    return double(21)

assert answer() == 42
"""
FIRST_RUN = f"{MARKING}\ninit()\nanswer()\nimport playhead\nassert playhead.flush()"
INIT = "import playhead\nplayhead.init()"

EMPTY = (sys.executable, "-c", "pass")
RECORD = (sys.executable, "-m", "playhead", "record", "--", *EMPTY)


def measure():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        taken = _take_turns(folder)
        # One run each time from `FIRST_RUN` and from `RECORD`, and their warming up.
        _require_runs(folder / "log", 2 * (SLOW_ROUNDS + 1))

    def compared(title, code, at_most=None):
        ours, theirs = taken[code], taken[PEER]
        detail = (
            f"{min(ours):.0f} ms against {min(theirs):.0f}; "
            f"medians {median(ours):.0f} and {median(theirs):.0f}"
        )
        return Row(title, min(ours) / min(theirs), f"x `{PEER}`", at_most, detail)

    yield compared("`import playhead`", IMPORT, AT_MOST)
    yield compared(
        "Importing, marking functions and calling them, with no init()", MARKING, AT_MOST
    )
    yield compared("Importing and init()", INIT)
    yield compared("Importing, init() and a first run in the log", FIRST_RUN)
    yield Row(
        "`playhead record` on an empty program",
        min(taken[RECORD]),
        "ms of CPU",
        detail=f"median {median(taken[RECORD]):.0f}; the program alone {min(taken[EMPTY]):.0f}",
    )


def _take_turns(folder):
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("PLAYHEAD_", "OTEL_", "PYTHONDONTWRITEBYTECODE"))
    }
    environment |= {
        "PYTHONPYCACHEPREFIX": str(folder / "bytecode"),
        "PLAYHEAD_LOG": str(folder / "log"),
        "XDG_CONFIG_HOME": str(folder / "config"),
    }

    def run(command):
        return subprocess.run(command, cwd=folder, env=environment, capture_output=True, check=True)

    def milliseconds(subject):
        if isinstance(subject, str):
            code = f"from time import process_time as now\nt = now()\n{subject}\nprint(now() - t)"
            return 1000 * float(run([sys.executable, "-c", code]).stdout)
        before = _children_seconds()
        run(subject)
        return 1000 * (_children_seconds() - before)

    quick, slow = [PEER, IMPORT, MARKING], [INIT, FIRST_RUN, EMPTY, RECORD]
    for subject in quick + slow:  # This writes the bytecode, the key and the log.
        milliseconds(subject)
    taken = defaultdict(list)
    for turn in range(ROUNDS):
        for subject in quick + (slow if turn % (ROUNDS // SLOW_ROUNDS) == 0 else []):
            taken[subject].append(milliseconds(subject))
    return taken


def _children_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _require_runs(log, expected):
    runs = list_runs(log, None)
    if [run.status for run in runs] != ["ok"] * expected:
        raise AssertionError(f"Expected {expected} complete runs, and the log has: {runs}")
