"""The log under `kill -9` and on a full disk. `make test-durability` runs the long version."""

import json
import os
import random
from collections import defaultdict
from pathlib import Path

import pytest

import playhead
from playhead_exporter.log import Log, verify
from playhead_exporter.log.format.index import read_facts
from tests.support.programs import cli, python, write

KILLS = 200 if os.environ.get("EXHAUSTIVE") else 10


@pytest.mark.timeout(1800)
def test_sixteen_writers_lose_no_finished_call_to_kills():
    done = python(Path(__file__).with_name("kill_writers.py"), 16, KILLS, 0, timeout=1700)
    assert (done.returncode, done.stderr) == (0, "")
    figures = json.loads(done.stdout)
    assert figures["verified"] == figures["kills"] >= KILLS
    assert figures.keys() >= {"sealed, not wiped", "recovering", "recovered, not wiped"}
    assert cli("runs").stderr == ""  # This recovers the last journals, and rejects none.

    promised = defaultdict(set)
    for ticket, what in map(str.split, Path("promises").read_text().splitlines()):
        promised[ticket].add(what)
    listed = Log.open(".playhead").runs(None)
    runs = {run.input["ticket"]: run for run in (playhead.load(each.id) for each in listed)}
    assert [run.status for run in runs.values()] == [each.status for each in listed]
    assert promised.keys() <= runs.keys()
    for each in listed:
        bodies = Log.open(".playhead").read(each.id).bodies
        ended = [span.span_id for span in map(read_facts, bodies) if not span.is_open]
        assert (len(set(bodies)), len(set(ended))) == (len(bodies), len(ended))
    for ticket, run in runs.items():
        assert run.gaps == ()
        for step in (int(what) for what in promised[ticket] if what.isdigit()):
            text = random.Random(f"{ticket} {step}").randbytes(3000).hex()
            assert run.nodes[1 + step].output["text"] == text
        if "ended" in promised[ticket]:
            assert run.status == "ok"
        elif "returning" not in promised[ticket]:
            assert (run.status, run.digest) == ("incomplete", None)

    killed = sum(run.status == "incomplete" for run in runs.values())
    assert 0 < killed <= figures["kills"]
    report = verify(".playhead")
    assert (report.intact, report.unsealed_runs, report.rejected_journals) == (True, 0, ())
    assert [file.name for file in Log.open(".playhead").files()] == ["log.db"]
    calls = sum(what.isdigit() for each in promised.values() for what in each)
    print(figures, f"{report.entries} entries, {len(runs)} runs, {killed} killed, {calls} calls")


# No file of the process can be written past the limit, which is how a full disk looks to it.
LIMITED = """
    import contextlib, json, os, resource, signal, time

    signal.signal(signal.SIGXFSZ, signal.SIG_IGN)

    @contextlib.contextmanager
    def room_for(size):
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
        yield
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
"""

FULL = """
    import playhead
    from playhead.recorder.sinks import sealer

    sealer._MAX_BYTES_WHILE_FAILING = 10_000
    double = playhead.tool(lambda number: number * 2, name="double")
    playhead.init()
    with playhead.run("before"):
        results = [double(1)]
    with playhead.run("across"):
        flushed = [playhead.flush()]
        with room_for(0):
            results.append(double(2))
            flushed.append(playhead.flush())
            results += map(double, range(3, 100))
    flushed.append(playhead.flush())
    with playhead.run("after"):
        results.append(double(100))
    flushed.append(playhead.flush())
    print(json.dumps([results, flushed]))
"""


def test_what_a_full_disk_and_full_memory_cost_is_a_gap_once_there_is_room():
    done = python(write("full.py", LIMITED + FULL))
    assert done.returncode == 0, done.stderr
    # The first flush after a loss reports it, though it seals all that is left.
    assert json.loads(done.stdout) == [list(range(2, 202, 2)), [True, False, False, True]]
    assert "cannot be written" in done.stderr
    assert verify(".playhead").intact
    runs = {run.name: playhead.load(run.id) for run in Log.open(".playhead").runs()}
    across, before, after = map(runs.get, ("across", "before", "after"))
    assert [(run.status, run.gaps) for run in (before, after)] == [("ok", ())] * 2
    assert (across.status, across.digest, across.nodes[1].output) == ("incomplete", None, 4)
    assert "could not be written" in across.gaps[0]


FILLING = """
    import sys
    from pathlib import Path
    from playhead_exporter.errors import PlayheadError
    from playhead_exporter.log import Log, verify
    from playhead_exporter.log.writer import Writer
    from tests.exporter.log.making import node, run_id

    writer, committed, refused = Writer(Path("log")), [], 0
    for room in range(0, 200_000, int(sys.argv[1])):
        bodies = [node(1, len(committed) + n, payload=os.urandom(2000).hex()) for n in range(3)]
        with room_for(room):
            try:
                writer.append(bodies)
                committed += bodies
            except PlayheadError:
                refused += 1
        assert verify("log").intact
        assert not committed or list(Log.open("log").read(run_id(1)).bodies) == committed
    print(json.dumps([len(committed), refused]))
"""


def test_a_commit_is_whole_or_absent_wherever_the_disk_fills():
    stride = 1000 if os.environ.get("EXHAUSTIVE") else 5000
    root = {"PYTHONPATH": str(Path(__file__).parents[2])}
    done = python(write("filling.py", LIMITED + FILLING), stride, env=root)
    assert done.returncode == 0, done.stderr
    committed, refused = json.loads(done.stdout)
    assert committed > 0
    assert refused > 0
