"""What each tool does in a replay, and while a run is under way."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from benchmarks import airline, peers
from benchmarks.peers import probes, worker
from benchmarks.rows import Row


def measure() -> Iterator[Row]:
    scripts = airline.scripts()[: peers.RUNS]
    numbers, labels = range(len(scripts)), peers.labelled(["playhead", *peers.PEERS])
    with tempfile.TemporaryDirectory(dir=peers.scratch()) as top, ExitStack() as stack:
        with airline.model_server() as url:
            workers = {
                name: stack.enter_context(worker.started(name, url, Path(top, name)))
                for name in labels
            }
            for name, process in workers.items():
                process.submit(worker.take_turn, "record", numbers, 0).result()
                if name == peers.OPENINFERENCE:
                    cut = process.submit(probes.model_calls_cut).result()
                    unit = f"of {airline.turns(scripts, 'assistant'):,}"
                    yield Row(f"Model calls at the attribute limit in {labels[name]}", cut, unit)
            for name, process in workers.items():
                written = process.submit(probes.written_before_the_end, 0).result()
                title = f"Written by {labels[name]} of a run that has yet to end"
                yield Row(title, written, "bytes")
        # The server is gone, so no replay can go live.
        workers.pop(peers.OPENINFERENCE, None)
        for name, process in workers.items():
            ran = process.submit(worker.take_turn, "replay", numbers, 0).result().tool_bodies_run
            unit = f"of {airline.turns(scripts, 'tool')}"
            yield Row(f"Tools that run in a replay by {labels[name]}", ran, unit)
        for name, process in workers.items():
            errors = process.submit(probes.errors_with_a_word_changed, numbers, 0).result()
            title = f"Replays with one word changed that {labels[name]} stops"
            yield Row(title, len(errors), f"of {len(scripts)}", detail=" ".join({*errors}))
