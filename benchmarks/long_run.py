"""Whether one run's cost grows faster than its nodes: a run of 10,000 against one of 1,000.

One fresh process makes the large run while another makes ten small ones, first recording into a
signed log and then loading and replaying. A figure compares their CPU time, over all threads. The
two share a core where the system allows it: a shared machine's speed drifts by more than the bound
leaves, and so it drifts for both alike.
"""

import gc
import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import playhead
from benchmarks.long_run_shapes import SHAPES
from benchmarks.peers import scratch
from benchmarks.rows import Row

SMALL, LARGE, AT_MOST = 1_000, 10_000, 12
WARM_UP = 20

_agent: Callable[[int], None]


class Cost(NamedTuple):
    """Seconds of CPU for a run."""

    whole: float
    collecting: float
    """The garbage collector's part."""


def measure() -> Iterator[Row]:
    spawn = multiprocessing.get_context("spawn")
    for shape in SHAPES:
        with (
            tempfile.TemporaryDirectory(dir=scratch()) as folder,
            ProcessPoolExecutor(1, spawn) as one,
            ProcessPoolExecutor(1, spawn) as other,
        ):
            sides = {SMALL: one, LARGE: other}
            starts = [sides[size].submit(_start, shape, Path(folder, str(size))) for size in sides]
            for start in starts:
                start.result()
            for title, action in ("Recording", _record), ("Replaying", _replay):
                costs = [process.submit(_cost, action, size) for size, process in sides.items()]
                yield _row(f"{title} {shape}", *(cost.result() for cost in costs))


def _row(title: str, small: Cost, large: Cost) -> Row:
    rest = (large.whole - large.collecting) / (small.whole - small.collecting)
    return Row(
        title,
        large.whole / small.whole,
        f"x for {LARGE // SMALL} times as many",
        AT_MOST,
        f"{small.whole:.3f} and {large.whole:.2f} s of CPU; {rest:.1f} x without GC",
    )


def _start(shape: str, folder: Path) -> None:
    global _agent
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    os.environ["XDG_CONFIG_HOME"] = str(folder / "config")
    playhead.init(log=folder / "log")
    _agent = playhead.agent(SHAPES[shape])
    _record(WARM_UP)
    _replay(WARM_UP)


def _record(size: int) -> None:
    _agent(size)
    if not playhead.flush():
        raise AssertionError("The log lost something.")


def _replay(size: int) -> None:
    with playhead.replay("last") as replay:
        _agent(size)
    if replay.recording.digest is None or replay.result.digest != replay.recording.digest:
        raise AssertionError("A run did not replay to its digest.")


def _cost(action: Callable[[int], None], size: int) -> Cost:
    collecting, runs = 0.0, LARGE // size

    def count(phase: str, _: object) -> None:
        nonlocal collecting
        collecting += time.thread_time() * (-1 if phase == "start" else 1)

    gc.collect()
    gc.callbacks.append(count)
    used = time.process_time()
    for _ in range(runs):
        action(size)
    used = time.process_time() - used
    gc.callbacks.remove(count)
    return Cost(used / runs, collecting / runs)
