"""A divergence is reported by the replay, and by nothing that reports a program's crashes."""

import asyncio
import gc
import logging
import sys
import threading

import pytest

import playhead
from tests.support.programs import PYTHON, cli, write
from tests.support.replays import divergence


@playhead.tool
async def fetch(what):
    return what


def record_then_change(program):
    def run(what):
        with playhead.run("shop"):
            program(what)

    run("lamp")
    assert "desk" in divergence(lambda: run("desk"))
    gc.collect()


@pytest.mark.parametrize("library", ["asyncio", "uvloop"])
def test_a_task_that_nobody_awaits_does_not_reach_the_loops_handler(log, library):
    reports = []

    async def main(what):
        asyncio.get_running_loop().set_exception_handler(lambda _, report: reports.append(report))
        await asyncio.wait([asyncio.create_task(fetch(what))])

    record_then_change(lambda what: pytest.importorskip(library).run(main(what)))
    assert reports == []


def test_gather_does_not_give_it_as_a_result(log):
    results = []

    async def main(what):
        results.extend(await asyncio.gather(fetch(what), return_exceptions=True))

    record_then_change(lambda what: asyncio.run(main(what)))
    assert results == ["lamp"]


def test_it_reaches_no_log_and_no_hook_for_finalizers(log, caplog, monkeypatch):
    class Basket:
        def __del__(self):
            asyncio.run(fetch("nothing"))

    def program(what):
        monkeypatch.setattr(sys, "unraisablehook", reports.append)
        try:
            asyncio.run(fetch(what))
        except BaseException as error:
            logging.getLogger("shop").error(f"Failed: {error!r}")
            raise
        finally:
            Basket()

    reports = []
    record_then_change(program)
    assert reports == caplog.records == []


def test_other_errors_are_still_reported(log, caplog, monkeypatch):
    reports = []
    monkeypatch.setattr(threading, "excepthook", reports.append)

    def crash():
        (thread := threading.Thread(target=lambda: 1 / 0)).start()
        thread.join()
        logging.getLogger("shop").error("Failed.")

    record_then_change(lambda what: (crash(), asyncio.run(fetch(what))))
    crash()
    assert len(reports) == len(caplog.records) == 3


@pytest.mark.parametrize(
    "ending",
    [
        "try: fetch()\nfinally: sys.excepthook = crash",
        "(worker := threading.Thread(target=fetch)).start(); worker.join(); results[0]",
        "atexit.register(fetch)",
    ],
    ids=["hook set on the way out", "error that follows", "exit handler"],
)
def test_a_commands_own_hooks_hear_nothing(ending):
    source = """
import atexit, sys, threading, playhead
crash = lambda *report: print("Crash:", report)
sys.excepthook = threading.excepthook = sys.unraisablehook = crash
results, tool = [], playhead.tool(lambda what: what, name="fetch")
fetch = lambda: results.append(tool("lamp"))
"""
    cli("record", "--", PYTHON, write("app.py", source + ending))
    write("app.py", source.replace("lamp", "desk") + ending)
    done = cli("replay", "last", status=1)
    assert done.stdout == ""
    assert "desk" in done.stderr
    assert "Traceback" not in done.stderr
