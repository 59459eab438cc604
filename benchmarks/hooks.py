"""What the hooks on files, variables, programs and `http.client` cost, in a run and outside one.

Processes with and without them take turns, so that the machine's moods fall on all alike.
"""

import multiprocessing
import os
import statistics
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import playhead
from benchmarks import airline, peers
from benchmarks.peers import worker
from benchmarks.peers.ablated import ISOLATION_HOOKS, WITHOUT_ISOLATION
from benchmarks.rows import Row

TURNS = 301
PASSES = 1_000


def measure() -> Iterator[Row]:
    with tempfile.TemporaryDirectory(dir=peers.scratch()) as top:
        yield _outside_a_run(Path(top))
        yield _on_the_airline_runs(Path(top))


def _outside_a_run(top: Path) -> Row:
    (file := top / "note.txt").write_text("note")
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn) as plain, ProcessPoolExecutor(1, spawn) as hooked:
        plain.submit(_init, top, ISOLATION_HOOKS).result()
        hooked.submit(_init, top, ()).result()
        turns = [
            [each.submit(_open_and_stat, str(file)).result() for each in (plain, hooked)]
            for _ in range(TURNS)
        ]
    added = statistics.median(after / before - 1 for before, after in turns)
    detail = f"{statistics.median(before for before, _ in turns) * 1e6:.1f} µs without the hooks"
    return Row("Added to `open` and `stat`, outside a run", 100 * added, "%", 10, detail)


def _init(top: Path, disable: tuple[str, ...]) -> None:
    os.environ["XDG_CONFIG_HOME"] = str(top / "config")
    playhead.init(log=top / "log", disable=disable)


def _open_and_stat(file: str) -> float:
    began = time.thread_time()
    for _ in range(PASSES):
        with open(file):
            os.stat(file)
    return (time.thread_time() - began) / PASSES


def _on_the_airline_runs(top: Path) -> Row:
    scripts = airline.scripts()
    with airline.model_server() as url, ExitStack() as stack:
        workers = {
            name: stack.enter_context(worker.started(name, url, top / str(place)))
            for place, name in enumerate(["bare", WITHOUT_ISOLATION, "playhead"])
        }
        recorded = peers.in_turns(workers, "record", len(scripts))
    bare, without, whole = (peers.cpu_of(recorded[name]) for name in workers)
    calls = airline.turns(scripts, "assistant")
    detail = f"recording adds {(without - bare) / calls * 1e3:.2f} ms a model call without them"
    added = 100 * (whole - without) / (without - bare)
    return Row("Added to recording's CPU, on the airline runs", added, "%", 10, detail)
