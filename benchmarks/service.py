"""What `--per-request` costs a request that makes one query and calls no model.

Each service runs twice on one PostgreSQL, with and without `playhead record`. The two take turns,
so that the machine's moods fall on both alike. CPU is that of the serving process, on all threads.
"""

import contextlib
import http.client
import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import psycopg
import pytest

from benchmarks.airline import REPOSITORY
from benchmarks.peers import scratch
from benchmarks.rows import Row, Unavailable
from playhead_exporter.log import Log, is_log
from tests.support import postgres

# Two processes of the same program can differ by several points, so each service gets a few pairs.
PAIRS, ROUNDS, REQUESTS = 5, int(os.environ.get("ROUNDS", 10)), 100
FEW, MANY = 5_000, 50_000
UVICORN = "uvicorn", "--no-access-log", "--log-level", "warning", "--port", "{port}", "--factory"
GUNICORN = "gunicorn", "--log-level", "warning", "--threads", "2", "--bind", "127.0.0.1:{port}"
SERVICES = {
    "FastAPI, SQLAlchemy and psycopg": (*UVICORN, "benchmarks.service_apps:with_sqlalchemy"),
    "FastAPI and a psycopg pool": (*UVICORN, "benchmarks.service_apps:with_psycopg"),
    "FastAPI and an asyncpg pool": (*UVICORN, "benchmarks.service_apps:with_asyncpg"),
    "Django and psycopg": (*GUNICORN, "benchmarks.service_apps:with_django()"),
}


def measure() -> Iterator[Row]:
    try:
        yield from _measure()
    except pytest.skip.Exception as reason:
        raise Unavailable(f"{reason}.") from None


def _measure() -> Iterator[Row]:
    with postgres.running() as database, tempfile.TemporaryDirectory(dir=scratch()) as top:
        with psycopg.connect(database.url) as connection:
            connection.execute("CREATE TABLE orders (id int PRIMARY KEY, item text, cents int)")
            connection.execute(
                "INSERT INTO orders SELECT n, 'lamp', n FROM generate_series(1, 99) n"
            )
        env = {"DATABASE_URL": database.url, "XDG_CONFIG_HOME": top, "PLAYHEAD_LOG": f"{top}/log"}
        for name, command in SERVICES.items():
            turns = [turn for _ in range(PAIRS) for turn in _take_turns(command, env)]
            added = statistics.median(after / before - 1 for before, after in turns)
            before = statistics.median(before for before, _ in turns) * 1e6
            detail = f"{before * added:.0f} µs on {before:.0f} µs"
            yield Row(f"CPU added to a request: {name}", 100 * added, "%", 20, detail)
        with _serving(next(iter(SERVICES.values())), env, True) as recorded:
            sizes = [_get(recorded, FEW)["resident"] for _ in range(MANY // FEW)]
        detail = f"MB after each {FEW:,}: {', '.join(f'{size / 1e6:.1f}' for size in sizes)}"
        unit = f"x that after {FEW:,}"
        yield Row(f"Memory after {MANY:,} requests", sizes[-1] / sizes[0], unit, 1.05, detail)
        log = Path(top, "log")
        stored = len(Log.open(log).runs(None)) if is_log(log) else 0
        yield Row("Stored for all those requests", stored, "runs", 0)


def _take_turns(command: tuple[str, ...], env: dict[str, str]) -> list[tuple[float, float]]:
    """Start a pair of servers, and return the CPU of a request in each, for each round."""
    with _serving(command, env, False) as plain, _serving(command, env, True) as recorded:
        return [(_cpu(plain), _cpu(recorded)) for _ in range(ROUNDS + 3)][3:]


@contextlib.contextmanager
def _serving(
    command: tuple[str, ...], env: dict[str, str], is_recorded: bool
) -> Iterator[http.client.HTTPConnection]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    record = [sys.executable, "-m", "playhead", "record", "--per-request", "--"] * is_recorded
    words = [*record, sys.executable, "-m", *(each.format(port=port) for each in command)]
    with subprocess.Popen(words, cwd=REPOSITORY, env={**os.environ, **env}) as process:
        try:
            client = http.client.HTTPConnection("127.0.0.1", port)
            while True:
                with contextlib.suppress(ConnectionRefusedError):
                    client.connect()
                    break
                if process.poll() is not None:
                    raise AssertionError(f"{command[0]} ended as it started.")
                time.sleep(0.1)
            with contextlib.closing(client):
                yield client
        finally:
            process.terminate()


def _get(client: http.client.HTTPConnection, requests: int) -> Any:
    """Make that many requests, and return the server's use of CPU and memory after them."""
    for path in (*(f"/orders/{1 + n % 99}" for n in range(requests)), "/usage"):
        client.request("GET", path, headers={"Accept": "application/json", "User-Agent": "bench"})
        response = client.getresponse()
        body = response.read()
        if response.status != 200:
            raise AssertionError(f"{path} answered {response.status}.")
    return json.loads(body)


def _cpu(client: http.client.HTTPConnection) -> float:
    client.close()  # The server may have closed it while it was idle.
    began = _get(client, 1)["cpu"]
    return float(_get(client, REQUESTS)["cpu"] - began) / REQUESTS
