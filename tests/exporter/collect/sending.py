"""Spans to send, servers to send them to, and what their logs then hold."""

import json
import signal
import subprocess
import sys
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import grpc
import httpx
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)
from opentelemetry.proto.collector.trace.v1.trace_service_pb2_grpc import TraceServiceStub

from playhead_exporter.collect import Collector
from playhead_exporter.http_server import Address
from playhead_exporter.log import Log
from playhead_exporter.log.writer import Writer
from playhead_exporter.otlp import SpanData, decode_span, encode_data

LOG = "collected"
PROTOBUF = {"content-type": "application/x-protobuf"}

client = httpx.Client(trust_env=False, timeout=60, verify=False)


def span(number=1, trace=1, **fields):
    fields = {"name": f"span {number}", "start_ns": number, "end_ns": number + 1, **fields}
    return SpanData(f"{trace:032x}", f"{number:016x}", **fields)


def request(*spans):
    return b"".join(map(encode_data, spans))


class Reachable:
    def __init__(self, http=None, grpc=None, **_):
        self.http, self.grpc = http, grpc

    def post(self, body, headers=PROTOBUF):
        return client.post(f"{self.http}/v1/traces", content=body, headers=headers)

    def send(self, *spans):
        """Gives the partial success."""
        answer = self.post(request(*spans))
        assert answer.status_code == 200, answer.content
        return ExportTraceServiceResponse.FromString(answer.content).partial_success

    def channel(self):
        return grpc.insecure_channel(self.grpc.partition("://")[2])

    def call(self, *spans, **options):
        message = ExportTraceServiceRequest.FromString(request(*spans))
        with self.channel() as channel:
            return TraceServiceStub(channel).Export(message, timeout=60, **options).partial_success

    def counters(self):
        lines = client.get(f"{self.http}/metrics").text.splitlines()
        pairs = (line.rpartition(" ") for line in lines if not line.startswith("#"))
        return {name.removeprefix("playhead_collect_"): int(value) for name, _, value in pairs}


@contextmanager
def collecting(writer=None, **options):
    """A server in this process."""
    writer = writer or Writer(Path(LOG))
    with Collector(writer, http=Address(), grpc=Address(), **options) as collector:
        yield Reachable(**{name: each.url for name, each in collector.listeners.items()})


class Process(Reachable):
    """`playhead collect`, in a process of its own."""

    def __init__(self, *arguments):
        self.process = subprocess.Popen(
            [sys.executable, "-m", "playhead", "collect", "--json", "--log", LOG, *arguments],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        line = self.process.stdout.readline()
        assert line, self.process.stderr.read()
        super().__init__(**json.loads(line))

    def end(self, number=signal.SIGTERM):
        """Gives the exit status and standard error."""
        self.process.send_signal(number)
        said = self.process.communicate(timeout=60)[1]
        return self.process.returncode, said

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process.returncode is None:
            self.end(signal.SIGKILL)


def stored(log=LOG):
    opened = Log.open(log)
    runs = [opened.read(run.id) for run in opened.runs(10**6) if run.status != "erased"]
    return [decode_span(body) for run in runs for body in run.bodies]


def tally(spans):
    return Counter((each.trace_id, each.span_id) for each in spans)
