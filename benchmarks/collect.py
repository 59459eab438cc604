"""What `playhead collect` takes in, beside the OpenTelemetry Collector with its file exporter.

Sixteen senders post the same requests over HTTP to a fresh server of each kind in turn. A figure is
the best of a few tries. CPU is that of the server's whole life, less that of one which got nothing.
The Collector runs `collector-config/archive.yaml`: it compresses and appends, and neither redacts,
signs, indexes nor syncs to disk.
"""

import http.client
import math
import os
import resource
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from benchmarks import airline, collect_loads
from benchmarks.peers import scratch
from benchmarks.rows import Row, Unavailable
from playhead_exporter.otlp import spans_in_request

SENDERS, TRIES = 16, 2
RUNS_A_DAY, PEAK, BUSY = 1_000_000, 3, 0.5
"""The fleet's busiest hour has `PEAK` times its mean rate, and keeps a process `BUSY` at most."""

OURS, THEIRS = "`playhead collect`", "The Collector"
OTELCOL = Path(".components/otelcol/otelcol")
_STARTING_SECONDS = 60

Command = Callable[[int], tuple[list[str], dict[str, str]]]
"""For a port, the arguments and environment of a server that keeps its spans in `./spans`."""


class Cost(NamedTuple):
    seconds: float
    cpu: float
    disk: int


def measure() -> Iterator[Row]:
    scripts = airline.scripts()
    nodes = len(scripts) + airline.turns(scripts, "assistant") + airline.turns(scripts, "tool")
    with tempfile.TemporaryDirectory(dir=scratch()) as folder:
        batched = collect_loads.airline_requests(Path(folder))
    if (sent := _count(batched)) != nodes:
        raise AssertionError(f"Playhead sent {sent} spans for {nodes} nodes.")
    servers: dict[str, Command] = {OURS: _collect}
    if (airline.REPOSITORY / OTELCOL).is_file():
        servers[THEIRS] = _collector
    idle = {name: min(_serve(each, []).cpu for _ in range(TRIES)) for name, each in servers.items()}

    def compared(load: str, bodies: Sequence[bytes]) -> Iterator[Row]:
        spans = _count(bodies)
        size = sum(map(len, bodies)) / spans / 1e3
        tries = [[_serve(each, bodies) for each in servers.values()] for _ in range(TRIES)]
        for name, costs in zip(servers, zip(*tries, strict=True), strict=True):
            best = Cost(*map(min, zip(*costs, strict=True)))
            yield Row(
                f"{name}, {load}",
                spans / best.seconds,
                "spans a second",
                detail=f"{(best.cpu - idle[name]) / spans * 1e6:,.0f} µs of CPU and "
                f"{best.disk / spans / 1e3:.2f} KB of disk a span; {spans:,} spans of "
                f"{size:.1f} KB in {len(bodies):,} requests",
            )

    rates = []
    for load, bodies in (
        ("airline runs in batches", batched),
        ("airline runs, a span a request", list(collect_loads.one_by_one(batched))),
    ):
        yield from (rows := list(compared(load, bodies)))
        rates.append(rows[0].value)
    yield from compared("small spans in batches", collect_loads.small_spans())
    yield _fleet(nodes / len(scripts), min(rates))
    if THEIRS not in servers:
        raise Unavailable(f"The Collector is not built. `make {OTELCOL}` builds it, with Go.")


def _fleet(nodes_a_run: float, rate: float) -> Row:
    mean = RUNS_A_DAY * nodes_a_run / (24 * 3600)
    return Row(
        f"A fleet of {RUNS_A_DAY:,} airline runs a day needs",
        math.ceil(PEAK * mean / (BUSY * rate)),
        "`collect` processes",
        detail=f"{nodes_a_run:.1f} spans a run are {mean:.0f} a second, and {PEAK} times that at "
        f"the peak; each process has a core, and takes {BUSY:.0%} of the slower rate, {rate:,.0f}",
    )


def _collect(port: int) -> tuple[list[str], dict[str, str]]:
    command = [sys.executable, "-m", "playhead", "collect", "--log", "spans", "--http", str(port)]
    return command, {}


def _collector(port: int) -> tuple[list[str], dict[str, str]]:
    config = airline.REPOSITORY / "collector-config" / "archive.yaml"
    return [str(airline.REPOSITORY / OTELCOL), "--config", str(config)], {
        "OTLP_HTTP_LISTEN": f"127.0.0.1:{port}",
        "OTLP_GRPC_LISTEN": "127.0.0.1:0",
        "ARCHIVE_FILE": "spans/spans.otlp",
    }


def _serve(command: Command, bodies: Sequence[bytes]) -> Cost:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (arguments, environment), used = command(port), _children_seconds()
    with tempfile.TemporaryDirectory(dir=scratch()) as folder:
        environment["XDG_CONFIG_HOME"] = os.path.join(folder, "config")
        said = Path(folder, "output")
        with (
            said.open("w") as output,
            subprocess.Popen(
                arguments, cwd=folder, env=environment, stdout=output, stderr=output
            ) as server,
        ):
            try:
                if not _comes_up(server, port):
                    raise AssertionError(f"{arguments[0]} did not start: {said.read_text()}")
                began = time.perf_counter()
                with ThreadPoolExecutor(SENDERS) as senders:
                    shares = [bodies[first::SENDERS] for first in range(SENDERS)]
                    list(senders.map(lambda share: _post(port, share), shares))
                seconds = time.perf_counter() - began
            finally:
                server.terminate()
        disk = sum(file.stat().st_size for file in Path(folder, "spans").rglob("*"))
    return Cost(seconds, _children_seconds() - used, disk)


def _comes_up(server: subprocess.Popen[bytes], port: int) -> bool:
    deadline = time.monotonic() + _STARTING_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        try:
            _post(port, [b""])
        except ConnectionError:
            time.sleep(0.05)
        else:
            return True
    return False


def _post(port: int, bodies: Sequence[bytes]) -> None:
    connection = http.client.HTTPConnection("127.0.0.1", port)
    for body in bodies:
        connection.request("POST", "/v1/traces", body, {"Content-Type": "application/x-protobuf"})
        answer = connection.getresponse()
        receipt = answer.read()
        if answer.status != 200:
            raise AssertionError(f"A request got the status {answer.status}: {receipt!r}")
        if (partial := ExportTraceServiceResponse.FromString(receipt).partial_success).ByteSize():
            raise AssertionError(f"A request was not wholly taken: {partial.error_message}")
    connection.close()


def _count(bodies: Sequence[bytes]) -> int:
    return sum(len(spans_in_request(body, "protobuf")) for body in bodies)


def _children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
