"""One contender in a process of its own, since each hooks the client in its own way."""

import multiprocessing
import os
import time
import uuid
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.airline import Function
from benchmarks.peers.ablated import ABLATED
from benchmarks.peers.contenders import CONTENDERS, Bare

# The first call after any wait is slower, recorded or not. Without a rest before each run, that
# would count against the one contender that waits for its disk, though a real agent always waits.
REST = float(os.environ.get("REST", 0.01))

contender: Bare


@dataclass(frozen=True)
class Turn:
    """What a few runs cost, in seconds."""

    cpu: float
    """Of every thread, user and system, with the flush."""
    calls: list[float]
    """How long each model call and tool call kept its caller, in order."""
    ends: list[float]
    """From each run's last call until the caller could go on."""
    tool_bodies_run: int


@contextmanager
def started(name: str, url: str, folder: Path) -> Iterator[ProcessPoolExecutor]:
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn) as process:
        process.submit(_start, name, url, folder).result()
        yield process


def take_turn(action: str, numbers: Sequence[int], round_number: int) -> Turn:
    agent, act = contender.agent, getattr(contender, action)
    calls: list[float] = []
    ends, last = [], 0.0

    def timed(function: Function) -> Function:
        def call(**arguments: Any) -> Any:
            nonlocal last
            began = _now()
            result = function(**arguments)
            calls.append((last := _now()) - began)
            return result

        return call

    ask, tools, agent.tool_bodies_run = agent.ask, agent.tools, 0
    agent.ask, agent.tools = timed(ask), {name: timed(tool) for name, tool in tools.items()}
    used = time.process_time()
    for number in numbers:
        if action == "record":
            time.sleep(REST)
        act(number, f"{round_number}-{number}")
        ends.append(_now() - last)
    contender.flush()
    used = time.process_time() - used
    agent.ask, agent.tools = ask, tools
    return Turn(used, calls, ends, agent.tool_bodies_run)


def record_at_once(numbers: Sequence[int], threads: int) -> float:
    """The CPU seconds that these runs take, this many at a time."""
    used = time.process_time()
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(lambda number: contender.record(number, uuid.uuid4().hex), numbers))
    contender.flush()
    return time.process_time() - used


def model_calls_stored() -> int | None:
    return contender.model_calls_stored()


def bytes_stored() -> int:
    return contender.bytes_stored()


def _start(name: str, url: str, folder: Path) -> None:
    global contender
    contender = (CONTENDERS | ABLATED)[name](url, folder)


def _now() -> float:
    # Playhead records the application's reads of `perf_counter`, which would be work added here.
    return time.clock_gettime(time.CLOCK_MONOTONIC)
