"""CPU added by recording when the model takes its time, as a real one does.

Playhead commits while a call is under way, so a process with one run at a time pays for a commit
and an opening entry with each model call. A busy process shares its commits among many.
"""

import statistics
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from benchmarks import airline, peers
from benchmarks.peers import worker
from benchmarks.rows import Row

LATENCY, ROUNDS = 0.25, 3
NAMES = ("bare", "playhead", peers.OPENINFERENCE, "agent-rewind")


def measure() -> Iterator[Row]:
    scripts = airline.scripts()
    peers.labelled(NAMES[1:])
    with ExitStack() as stack:
        top = stack.enter_context(tempfile.TemporaryDirectory(dir=peers.scratch()))
        url = stack.enter_context(airline.model_server(LATENCY))
        workers = {
            name: stack.enter_context(worker.started(name, url, Path(top, name))) for name in NAMES
        }

        def together(numbers: range, threads: int) -> dict[str, float]:
            # They mostly wait, so they can all have their turn at the same time.
            turns = {
                name: process.submit(worker.record_at_once, numbers, threads)
                for name, process in workers.items()
            }
            return {name: turn.result() for name, turn in turns.items()}

        together(range(1, 2), 1)
        for numbers, threads in (range(3), 1), (range(40), 10):
            calls = airline.turns([scripts[number] for number in numbers], "assistant")
            rounds = [together(numbers, threads) for _ in range(ROUNDS)]
            added = {
                name: statistics.median(each[name] - each["bare"] for each in rounds) / calls * 1e3
                for name in NAMES[1:]
            }
            yield Row(
                f"CPU added, {threads} at a time, with {LATENCY * 1e3:.0f} ms for each answer",
                added.pop("playhead"),
                "ms a model call",
                detail="; ".join(f"{name} {ms:.2f} ms" for name, ms in added.items()),
            )
