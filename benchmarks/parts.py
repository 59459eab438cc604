"""Where the CPU of recording goes: Playhead with one more part of its work in each process."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path

from benchmarks import airline, peers
from benchmarks.peers import worker
from benchmarks.peers.ablated import STAGES
from benchmarks.rows import Row

RUNS = 50


def measure() -> Iterator[Row]:
    scripts = airline.scripts()[:RUNS]
    with ExitStack() as stack:
        top = stack.enter_context(tempfile.TemporaryDirectory(dir=peers.scratch()))
        url = stack.enter_context(airline.model_server())
        workers = {
            name: stack.enter_context(worker.started(name, url, Path(top, str(place))))
            for place, name in enumerate(["bare", *STAGES])
        }
        recorded = peers.in_turns(workers, "record", len(scripts))
    cpu = {name: peers.cpu_of(recorded[name]) for name in workers}
    added = cpu[[*STAGES][-1]] - cpu["bare"]
    for before, name in pairwise(cpu):
        yield Row(name, 100 * (cpu[name] - cpu[before]) / added, "%")
    yield Row("In all", added / airline.turns(scripts, "assistant") * 1e3, "ms a model call")
