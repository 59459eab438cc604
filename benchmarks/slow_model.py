"""What recording costs when the model takes its time, as a real one does.

A process with one run at a time pays for each sync and commit alone. A busy one shares them.
"""

import statistics
import tempfile
from collections.abc import Iterator, Mapping
from concurrent.futures import Executor
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from benchmarks import airline, peers
from benchmarks.peers import worker
from benchmarks.peers.contenders import RELEASE
from benchmarks.rows import Row

LATENCY, ROUNDS = 0.25, 5
ALONE, AT_ONCE, THREADS = range(4), range(40), 10
PEERS = (peers.OPENINFERENCE, "agent-rewind")
NAMES = ("bare", "playhead", RELEASE, *PEERS)


def measure() -> Iterator[Row]:
    peers.labelled(PEERS)
    with ExitStack() as stack:
        top = stack.enter_context(tempfile.TemporaryDirectory(dir=peers.scratch()))
        url = stack.enter_context(airline.model_server(LATENCY))
        workers = {
            name: stack.enter_context(worker.started(name, url, Path(top, name))) for name in NAMES
        }
        _together(workers, worker.record_at_once, range(1, 2), 1)
        alone = [_together(workers, worker.take_turn, "record", ALONE, n) for n in range(ROUNDS)]
        busy = [_together(workers, worker.record_at_once, AT_ONCE, THREADS) for _ in range(ROUNDS)]
    added = _added([{name: turn.cpu for name, turn in each.items()} for each in alone], ALONE)
    for how, figures in ("one", added), ("ten", _added(busy, AT_ONCE)):
        yield Row(
            f"CPU added, {how} at a time, with {LATENCY * 1e3:.0f} ms for each answer",
            figures["playhead"],
            "ms a model call",
            detail="; ".join(f"{name} {figures[name]:.2f} ms" for name in NAMES[2:]),
        )
    yield Row("CPU added, one at a time", added["playhead"] / added[RELEASE], f"x {RELEASE}", 0.5)
    now, before = (
        1e3 * statistics.median(end for each in alone for end in each[name].ends)
        for name in ("playhead", RELEASE)
    )
    detail = f"{now:.2f} ms against {before:.2f} ms"
    yield Row("Wait at a run's end, median", now / before, f"x {RELEASE}", 0.2, detail)


def _together(workers: Mapping[str, Executor], *job: Any) -> dict[str, Any]:
    # They mostly wait, so they can all have their turn at the same time.
    turns = {name: process.submit(*job) for name, process in workers.items()}
    return {name: turn.result() for name, turn in turns.items()}


def _added(rounds: list[dict[str, float]], numbers: range) -> dict[str, float]:
    """Milliseconds of CPU for each model call, over those of no recorder."""
    scripts = airline.scripts()
    calls = airline.turns([scripts[number] for number in numbers], "assistant")
    return {
        name: statistics.median(each[name] - each["bare"] for each in rounds) / calls * 1e3
        for name in NAMES[1:]
    }
