"""Whether a process that records run after run grows: memory after 20,000 against after 2,000.

Signing and fsync are on, and so is redaction of personal data. Each run asks a model on loopback
and calls a tool, with a prompt, an API key, an address, a tag and field names that no other run
has. Eight threads make the runs. Some answers are streamed, and some runs fail or use a task.
"""

import asyncio
import contextlib
import multiprocessing
import os
import random
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import httpx2

import playhead
from benchmarks.airline import REPOSITORY
from benchmarks.peers import scratch
from benchmarks.rows import Row
from playhead.runtime.sources.load import list_runs

FEW, MANY, AT_MOST = 2_000, 20_000, 1.2
THREADS = 8
RULES = ("email", "phone", "card", "field:passport")
WORDS = "the order was late and a refund of 40 euros went to her card on Monday".split()  # noqa: SIM905


def measure() -> Iterator[Row]:
    command = [sys.executable, "-m", "benchmarks.many_runs_server"]
    with (
        tempfile.TemporaryDirectory(dir=scratch()) as folder,
        subprocess.Popen(command, cwd=REPOSITORY, stdout=subprocess.PIPE) as server,
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process,
    ):
        try:
            assert server.stdout is not None
            url = f"http://127.0.0.1:{int(server.stdout.readline())}/v1"
            sizes = process.submit(_record, url, Path(folder)).result()
        finally:
            server.terminate()
        ended = [run.status for run in list_runs(Path(folder, "log"), None)]
    if len(ended) != MANY or set(ended) != {"ok", "error"}:
        raise AssertionError(f"The log has {len(ended)} runs, which are {set(ended)}.")
    yield Row(
        f"Resident memory after {MANY:,} runs",
        sizes[-1] / sizes[0],
        f"x that after {FEW:,}",
        AT_MOST,
        f"MB after each {FEW:,}: {', '.join(f'{size / 1e6:.1f}' for size in sizes)}",
    )


def _record(url: str, folder: Path) -> list[int]:
    os.environ["XDG_CONFIG_HOME"] = str(folder / "config")
    playhead.init(log=folder / "log", redact=RULES)
    sizes = []
    with httpx2.Client(base_url=url) as client, ThreadPoolExecutor(THREADS) as threads:

        def share(numbers: range) -> None:
            for number in numbers:
                with contextlib.suppress(LookupError):
                    _run(client, number)

        for first in range(0, MANY, FEW):
            shares = [range(first + at, first + FEW, THREADS) for at in range(THREADS)]
            list(threads.map(share, shares))
            if not playhead.flush():
                raise AssertionError("The log lost something.")
            sizes.append(_resident_bytes())
    return sizes


@playhead.tool
def look_up(customer: dict[str, str], missing: bool) -> dict[str, str]:
    if missing:
        raise LookupError(f"There is no {customer}.")
    return {**customer, "standing": "good"}


def _run(client: httpx2.Client, number: int) -> None:
    own, address = os.urandom(24).hex(), f"customer{number}@example.com"
    prompt = f"I am {address}, order {own[:8]}. " + " ".join(
        random.Random(number).choices(WORDS, k=400)
    )
    with playhead.run("support", tags={"ticket": number}):
        client.post(
            "/chat/completions",
            headers={"authorization": f"Bearer sk-{own[8:]}"},
            json={
                "model": "gpt-4o",
                "messages": [{"role": "user", "content": prompt}],
                "stream": number % 5 == 0,
            },
        ).raise_for_status()
        customer = {"email": address, "passport": f"P{number:08}", f"order_{own[:8]}": "late"}
        if number % 25 == 1:
            asyncio.run(asyncio.to_thread(look_up, customer, False))
        else:
            look_up(customer, number % 25 == 2)


def _resident_bytes() -> int:
    if (pages := Path("/proc/self/statm")).exists():
        return int(pages.read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    return 1024 * int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(os.getpid())]))
