"""What a read of a clock or a random source costs: plain, hooked outside a run, and recorded.

Each figure is the least CPU time of several loops, in a fresh process. The rows for NumPy come
only where it is installed.
"""

import asyncio
import datetime
import importlib.util
import multiprocessing
import os
import random
import tempfile
import time
import uuid
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from pathlib import Path

import playhead
from benchmarks.rows import Row, Unavailable

LOOPS = 15
READS = 2_000
"""In each loop. It is below the number after which a node stops recording a source."""

CALLS = ("time.time()", "datetime.now()", "loop.time()", "uuid.uuid4()", "random.random()")
NUMPY_CALLS = ("generator.random()", "np.random.rand()")

_LOOP = "def repeat():\n    for _ in range({}):\n        {}"


def measure() -> Iterator[Row]:
    has_numpy = importlib.util.find_spec("numpy") is not None
    calls = CALLS + NUMPY_CALLS if has_numpy else CALLS
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process,
    ):
        plain, hooked, recorded = process.submit(_three_ways, calls, Path(folder)).result()
    for call in calls:
        detail = f"plain {plain[call]:.2f} µs; hooked, outside a run, {hooked[call]:.2f} µs"
        yield Row(f"`{call}`, recorded", recorded[call], "µs", detail=detail)
    if not has_numpy:
        raise Unavailable("NumPy is not installed. `make bench` installs it.")


def _three_ways(calls: tuple[str, ...], folder: Path) -> list[dict[str, float]]:
    os.environ["XDG_CONFIG_HOME"] = str(folder / "config")
    plain = asyncio.run(_microseconds(calls, recorded=False))
    playhead.init(log=folder / "log")
    return [plain, *(asyncio.run(_microseconds(calls, recorded=way)) for way in (False, True))]


async def _microseconds(calls: tuple[str, ...], *, recorded: bool) -> dict[str, float]:
    names = {"__name__": __name__, "time": time, "uuid": uuid, "random": random}
    names |= {"datetime": datetime.datetime, "loop": asyncio.get_running_loop()}
    if set(NUMPY_CALLS) & set(calls):
        import numpy as np

        names |= {"np": np, "generator": np.random.default_rng()}

    def seconds(call: str, reads: int) -> float:
        # Only the application's own reads are recorded, so the loop passes for code of this file.
        exec(compile(_LOOP.format(READS, call), __file__, "exec"), names)
        with playhead.run("reads") if recorded else nullcontext():
            began = time.thread_time()
            names["repeat"]()
            taken = time.thread_time() - began
        if recorded and (kept := _reads_kept()) < reads:
            raise AssertionError(f"{kept} of {READS} calls of {call} were recorded.")
        return taken

    empty = min(seconds("pass", 0) for _ in range(LOOPS))
    return {
        call: (min(seconds(call, READS) for _ in range(LOOPS)) - empty) / READS * 1e6
        for call in calls
    }


def _reads_kept() -> int:
    return sum(len(draws.values) for draws in playhead.load("last").root.entropy)
