"""Playhead beside its peers on the airline runs: CPU, disk, and delay on the caller's thread.

The contenders take turns at a few runs each, in rotating order, so that the machine's moods fall
on all alike. A figure adds up the median, over the rounds, of each such batch.
"""

import os
import statistics
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import ExitStack
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from benchmarks import airline
from benchmarks.peers import worker
from benchmarks.peers.contenders import CONTENDERS
from benchmarks.peers.worker import Turn
from benchmarks.rows import Row, Unavailable

RUNS = int(os.environ.get("RUNS", 100))
ROUNDS = int(os.environ.get("ROUNDS", 5))
BATCH = 10
OPENINFERENCE = "openinference-instrumentation-openai"
PEERS = os.environ.get("PEERS", "").split() or [OPENINFERENCE, "agent-rewind", "cassetter", "vcrpy"]

Rounds = list[list[Turn]]
"""For each batch, its turn in each round."""


def measure() -> Iterator[Row]:
    scripts = airline.scripts()[:RUNS]
    calls, tool_calls = airline.turns(scripts, "assistant"), airline.turns(scripts, "tool")
    labels = labelled(["playhead", *PEERS])
    with tempfile.TemporaryDirectory(dir=scratch()) as top, ExitStack() as stack:
        with airline.model_server() as url:
            workers = {
                name: stack.enter_context(worker.started(name, url, Path(top, name)))
                for name in ["bare", *labels]
            }
            recorded = in_turns(workers, "record", len(scripts))
        # The server is gone, so no replay can go live.
        replaying = {name: workers[name] for name in labels if name != OPENINFERENCE}
        replayed = in_turns(replaying, "replay", len(scripts))
        for name, process in workers.items():
            stored = process.submit(worker.model_calls_stored).result()
            if stored not in (None, calls * (ROUNDS + 1)):
                raise AssertionError(f"{name} stored {stored} model calls.")
        runs = len(scripts) * (ROUNDS + 1)
        disk = {name: workers[name].submit(worker.bytes_stored).result() / runs for name in labels}
    if any(turn.tool_bodies_run for batch in replayed["playhead"] for turn in batch):
        raise AssertionError("A tool ran in a replay.")

    bare = cpu_of(recorded["bare"]) / calls
    added = {name: cpu_of(recorded[name]) / calls - bare for name in labels}
    replay = {name: cpu_of(rounds) / calls for name, rounds in replayed.items()}
    load = f"{len(scripts)} runs, {calls:,} model calls, {tool_calls} tool calls, {ROUNDS} rounds"
    yield Row("CPU of a model call with no recorder", bare * 1e3, "ms", detail=load)
    for name, label in labels.items():
        yield Row(f"CPU added by {label}", added[name] * 1e3, "ms a model call")
    for name, seconds in replay.items():
        yield Row(f"CPU of a replay by {labels[name]}", seconds * 1e3, "ms a model call")
    for name, label in labels.items():
        yield Row(f"Disk used by {label}", disk[name] / 1e3, "KB a run")
    smallest = min(PEERS, key=disk.__getitem__)
    for measured, figures, peer, bound in (
        ("CPU added by recording", added, OPENINFERENCE, 0.4),
        ("CPU added by recording", added, "agent-rewind", 0.7),
        ("CPU of a replay", replay, "cassetter", 0.7),
        ("Disk", disk, smallest, 0.12),
    ):
        if peer in figures:
            yield Row(measured, figures["playhead"] / figures[peer], f"x {peer}", bound)
    yield from _delays(recorded["playhead"], recorded["bare"])


def labelled(names: Sequence[str]) -> dict[str, str]:
    if unknown := set(names) - set(CONTENDERS):
        raise Unavailable(f"There is no peer called {unknown.pop()}.")
    try:
        return {name: f"{name} {version(name)}" for name in names}
    except PackageNotFoundError as error:
        raise Unavailable(f"{error.name} is not installed. `make bench` installs it.") from None


def in_turns(workers: Mapping[str, Executor], action: str, runs: int) -> dict[str, Rounds]:
    """The first round only warms up."""
    batches = [range(at, min(at + BATCH, runs)) for at in range(0, runs, BATCH)]
    names = list(workers)
    turns: dict[str, Rounds] = {name: [[] for _ in batches] for name in names}
    for round_number in range(ROUNDS + 1):
        for place, batch in enumerate(batches):
            names.append(names.pop(0))
            for name in names:
                turn = workers[name].submit(worker.take_turn, action, batch, round_number).result()
                if round_number:
                    turns[name][place].append(turn)
    return turns


def cpu_of(rounds: Rounds) -> float:
    return sum(statistics.median(turn.cpu for turn in batch) for batch in rounds)


def _delays(recorded: Rounds, bare: Rounds) -> Iterator[Row]:
    """Each call of each round is set against the median time of the same call with no recorder."""
    added, noise = [], []
    for turns, bare_turns in zip(recorded, bare, strict=True):
        usual = list(map(statistics.median, zip(*(each.calls for each in bare_turns), strict=True)))
        for delays, of in (added, turns), (noise, bare_turns):
            for turn in of:
                delays += (took - then for took, then in zip(turn.calls, usual, strict=True))
    ends = [seconds for batch in recorded for turn in batch for seconds in turn.ends]
    yield Row(
        "Delay added to a node, 99th percentile",
        _percentile_ms(added, 99),
        "ms",
        1,
        f"median {_percentile_ms(added, 50):.2f} ms; with no recorder, the 99th percentile of the "
        f"same difference is {_percentile_ms(noise, 99):.2f} ms",
    )
    yield Row(
        "Wait at a run's end, median",
        _percentile_ms(ends, 50),
        "ms",
        detail=f"99th percentile {_percentile_ms(ends, 99):.1f} ms",
    )


def _percentile_ms(seconds: Sequence[float], percent: int) -> float:
    return statistics.quantiles(seconds, n=100)[percent - 1] * 1e3


def scratch() -> Path:
    """Not the temporary folder, which may be in memory, where fsync is free."""
    folder = airline.REPOSITORY / ".components" / "bench"
    folder.mkdir(parents=True, exist_ok=True)
    return folder
