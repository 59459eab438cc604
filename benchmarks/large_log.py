"""What a log of 1,000,000 entries costs, beside one of 100,000.

The two logs take turns, with their files in the page cache. A ratio is of least CPU times, and
of the worst of the cases that its row names. Each command is also called in this process, where
the interpreter's start cannot hide a scan. Whatever writes is given a copy of the log.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from statistics import mean, median
from typing import NamedTuple
from unittest import mock

from benchmarks import large_log_building as building
from benchmarks.large_log_building import SIZES, customer, run_id, session, user
from benchmarks.rows import Row
from playhead_exporter.log import Log, read_bundle
from playhead_exporter.log.writer import Writer
from playhead_exporter.otlp import SpanData, encode_data
from tests.support.commands import command

ROUNDS, PROCESS_ROUNDS = 9, 3
AT_MOST, VERIFY_AT_MOST, MEGABYTES_AT_MOST = 2, 12, 300
UNIT = f"x the time at {SIZES[0]:,}"

# A child's peak memory starts at its parent's, so a small process goes between.
_LAUNCHER = """
import json, resource, subprocess, sys, time
began = time.perf_counter()
output = subprocess.run(sys.argv[1:], stdout=subprocess.PIPE, text=True, check=True).stdout
used = resource.getrusage(resource.RUSAGE_CHILDREN)
peak = used.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print(json.dumps([used.ru_utime + used.ru_stime, time.perf_counter() - began, output, peak]))
"""


class Taken(NamedTuple):
    cpu: float
    wall: float
    output: str = ""
    peak_bytes: int = 0


@dataclass(frozen=True)
class Case:
    """A command's arguments, and a text that it must print."""

    arguments: tuple[object, ...]
    prints: str


Runner = Callable[..., Taken]


def measure() -> Iterator[Row]:
    building.build_missing()
    logs = [building.log_of(size) for size in SIZES]
    with (
        mock.patch.dict(os.environ, building.environment(), clear=True),
        tempfile.TemporaryDirectory(dir=building.FOLDER) as scratch,
    ):
        bundle = Path(scratch, "run.playhead")
        copies = [_copy(log, Path(scratch, log.name)) for log in logs]
        yield from _reading(logs, bundle)
        yield from _appending(copies)
        yield from _erasing(copies)
        yield from _verifying(logs, bundle)


def _reading(logs: list[Path], bundle: Path) -> Iterator[Row]:
    refs = list(map(_references, logs))
    for title, flags in ("show", ["--json"]), ("export", ["-o", bundle]):
        cases = {
            name: [Case((title, each[name][0], *flags), each[name][1][:12]) for each in refs]
            for name in refs[0]
        }
        few = {name: cases[name] for name in ("oldest by id", "middle by prefix", "last")}
        yield _compared(f"`{title}`", logs, few, _as_process, PROCESS_ROUNDS)
        yield _compared(f"`{title}`, in-process", logs, cases)
    _require(read_bundle(bundle).id == refs[-1]["last"][1], "the bundle is not of the last run")

    def both(*arguments: object, prints: str) -> list[Case]:
        return [Case(arguments, prints)] * len(logs)

    runs = {"the newest 50": [Case(("runs",), each["last"][1][:12]) for each in refs]}
    yield _compared("`runs`", logs, runs, _as_process, PROCESS_ROUNDS)
    early = datetime.fromtimestamp(building.start_of(1000) / 1e9, UTC).isoformat()
    runs = {
        "--json": [Case(("runs", "--json"), each["last"][1]) for each in refs],
        "--failed": both("runs", "--json", "--failed", prints='"incomplete"'),
        "--status erased": both("runs", "--json", "--status", "erased", prints="[]"),
        "--until": both("runs", "--json", "--until", early, prints=run_id(999)),
        "--since": both("runs", "--json", "--since", "1s", prints="[]"),
        "a common --tag": both("runs", "--json", "--tag", "region=eu", prints='"eu"'),
    }
    yield _compared("`runs`, in-process", logs, runs)
    tagged = {
        "runs --user": both("runs", "--json", "--user", user(0), prints=run_id(0)),
        "runs --session": both("runs", "--json", "--session", session(0), prints=run_id(0)),
        "runs --tag": both("runs", "--json", "--tag", f"customer={customer(0)}", prints=run_id(0)),
        "runs --user, of nobody": both("runs", "--json", "--user", "nobody", prints="[]"),
        "stats --user": both("stats", "--user", user(0), prints="TimeoutError"),
        "show --session": both("show", "--session", session(0), prints=run_id(0)[:12]),
        "erase --user --dry-run": both(
            "erase", "--user", user(0), "--dry-run", prints="Would erase 20 runs."
        ),
        "erase RUN --dry-run": both("erase", run_id(18), "--dry-run", prints="Would erase 2 runs."),
    }
    one = {"the oldest user": tagged["runs --user"]}
    yield _compared("`runs --user`, in-process", logs, one)
    yield _compared("Finding the oldest user's runs in other ways, in-process", logs, tagged)
    others = {
        "checkpoint": [Case(("checkpoint",), f"\n{size}\n") for size in SIZES],
        "stats --limit 10": both(
            "stats", "--limit", 10, "--status", "error", prints="TimeoutError"
        ),
        "erase --keep-linked --dry-run": both(
            "erase", run_id(0), "--keep-linked", "--dry-run", prints="Would erase 1 run."
        ),
    }
    yield _compared("Other commands, in-process", logs, others)


def _references(log: Path) -> dict[str, tuple[str, str]]:
    """Ways to name a run, and the id that each stands for."""
    last = Log.open(log).resolve("last")
    newest = next(number for number in count() if run_id(number) == last)
    found = {}
    for name, number in ("oldest", 0), ("middle", newest // 2), ("newest", newest):
        found[f"{name} by id"] = run_id(number), run_id(number)
        found[f"{name} by prefix"] = run_id(number)[:12], run_id(number)
    return found | {"last": ("last", last)}


def _appending(copies: list[Path]) -> Iterator[Row]:
    record = Case(("record", "--", sys.executable, "-c", "print('done')"), "done")
    cases = {"`record` of an empty program": [record] * len(copies)}
    yield _compared("One append", copies, cases, _as_process, PROCESS_ROUNDS)
    before = list(map(_size, copies))
    _require(all(map(int.__gt__, before, SIZES)), "`record` added nothing")

    def append(log: Path) -> None:
        now = time.time_ns()
        span = SpanData(os.urandom(16).hex(), "ab" * 8, name="one", start_ns=now, end_ns=now)
        Writer(log).append([encode_data(span)])

    rounds = [[_timed(append, log) for log in copies] for _ in range(5 * ROUNDS)]
    _require([_size(log) - len(rounds) for log in copies] == before, "an append was lost")
    for clock, words in ("cpu", "CPU"), ("wall", "wait"):
        small, large = (
            median(getattr(x, clock) for x in each) for each in zip(*rounds, strict=True)
        )
        title = f"Opening a writer and one append, in-process, median {words}"
        yield Row(title, large / small, UNIT, AT_MOST, _against(large, small))


def _erasing(copies: list[Path]) -> Iterator[Row]:
    """It rewrites the database, so its time grows with the log."""
    case = Case(("erase", run_id(0), "--keep-linked", "--yes"), "Erased 1 run.")
    small, large = (_run(case, log, _in_process) for log in copies)
    detail = f"CPU: {_against(large.cpu, small.cpu)}"
    yield Row("Erasing a run", large.wall, f"s at {SIZES[1]:,}", detail=detail)


def _verifying(logs: list[Path], bundle: Path) -> Iterator[Row]:
    start_up = min(_as_process("verify", bundle).cpu for _ in range(PROCESS_ROUNDS))
    # The small one comes before and after, in case the machine's speed drifts.
    first, large, second = (
        _run(Case(("verify",), f": {SIZES[at]} entries"), logs[at], _as_process) for at in (0, 1, 0)
    )
    small = mean([first.cpu, second.cpu])
    detail = f"{_against(large.cpu, small)}, less {start_up:.2f} s each; {large.wall:.0f} s elapsed"
    ratio = (large.cpu - start_up) / (small - start_up)
    yield Row("`verify`, without its start-up", ratio, UNIT, VERIFY_AT_MOST, detail)
    detail = (
        f"{first.peak_bytes / 1e6:.0f} MB at {SIZES[0]:,}; "
        f"the larger log has {(logs[1] / 'log.db').stat().st_size / 1e6:.0f} MB"
    )
    yield Row("`verify`, peak memory", large.peak_bytes / 1e6, "MB", MEGABYTES_AT_MOST, detail)


def _in_process(*arguments: object) -> Taken:
    def call() -> str:
        status, output = command(*arguments)
        _require(status == 0, f"{arguments} failed: {output}")
        return output

    return _timed(call)


def _as_process(*arguments: object) -> Taken:
    launched = [sys.executable, "-m", "playhead", *map(str, arguments)]
    done = subprocess.run(
        [sys.executable, "-S", "-c", _LAUNCHER, *launched], capture_output=True, text=True
    )
    _require(done.returncode == 0, f"{arguments} failed: {done.stderr}")
    taken = Taken(*json.loads(done.stdout))
    return taken._replace(output=taken.output + done.stderr)


def _compared(
    title: str,
    logs: list[Path],
    cases: dict[str, list[Case]],
    runner: Runner = _in_process,
    rounds: int = ROUNDS,
) -> Row:
    times = {}
    for name, pair in cases.items():
        turns = [
            [_run(case, log, runner).cpu for case, log in zip(pair, logs, strict=True)]
            for _ in range(rounds)
        ]
        times[name] = [min(each) for each in zip(*turns, strict=True)]
    worst = max(times, key=lambda name: times[name][1] / times[name][0])
    small, large = times[worst]
    others = f"; also {', '.join(x for x in cases if x != worst)}" if len(cases) > 1 else ""
    return Row(title, large / small, UNIT, AT_MOST, f"{worst}: {_against(large, small)}{others}")


def _run(case: Case, log: Path, runner: Runner) -> Taken:
    name, *rest = case.arguments
    taken = runner(name, "--log", log, *rest)
    _require(case.prints in taken.output, f"{case} printed {taken.output[:500]!r}")
    return taken


def _timed(work: Callable[..., str | None], *arguments: object) -> Taken:
    cpu, wall = time.process_time(), time.perf_counter()
    output = work(*arguments)
    return Taken(time.process_time() - cpu, time.perf_counter() - wall, output or "")


def _copy(log: Path, to: Path) -> Path:
    shutil.copytree(log, to)
    # Or the first append would wait for the whole copy to reach the disk.
    with open(to / "log.db", "rb") as file:
        os.fsync(file.fileno())
    return to


def _size(log: Path) -> int:
    (head,) = Log.open(log).heads()
    return head.size


def _against(large: float, small: float) -> str:
    scale, unit = (1, "s") if large >= 1 else (1000, "ms")
    return f"{large * scale:.1f} {unit} against {small * scale:.1f}"


def _require(holds: bool, problem: str) -> None:
    if not holds:
        raise AssertionError(problem)
