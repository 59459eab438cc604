"""The requests that `collect` and the Collector are measured with, as OTLP protobuf."""

import json
import multiprocessing
import os
import random
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from opentelemetry.proto.trace.v1.trace_pb2 import ResourceSpans, ScopeSpans, TracesData

import playhead
from benchmarks import airline
from playhead_exporter.otlp import SpanData, encode_data

BATCHES, BATCH, RUN = 40, 256, 8
WORDS = "the order was late and a refund of 40 euros went to her card on Monday".split()  # noqa: SIM905


def airline_requests(folder: Path) -> list[bytes]:
    """What Playhead sends, with content, as it records the airline runs one after another."""
    bodies: list[bytes] = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            bodies.append(self.rfile.read(int(self.headers["content-length"])))
            self.send_response(200)
            self.send_header("content-length", "0")
            self.end_headers()

        def log_message(self, *_: object) -> None:
            pass

    with (
        ThreadingHTTPServer(("127.0.0.1", 0), Handler) as backend,
        airline.model_server() as url,
        ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process,
    ):
        threading.Thread(target=backend.serve_forever).start()
        try:
            process.submit(_record, url, backend.server_port, folder).result()
        finally:
            backend.shutdown()
    return bodies


def _record(url: str, port: int, folder: Path) -> None:
    for name in [name for name in os.environ if name.startswith(("OTEL_", "PLAYHEAD_"))]:
        del os.environ[name]
    os.environ["XDG_CONFIG_HOME"] = str(folder / "config")
    os.environ["OTEL_EXPORTER_OTLP_ENDPOINT"] = f"http://127.0.0.1:{port}"
    playhead.init(log=folder / "log", export_content=True)
    agent = airline.Agent(url, lambda name, function: playhead.tool(name=name)(function))
    for number in range(len(agent.scripts)):
        with playhead.run("airline"):
            agent.converse(number)
    playhead.flush()


def one_by_one(bodies: Iterable[bytes]) -> Iterator[bytes]:
    """Each span in a request of its own, as from a process whose model takes its time."""
    for body in bodies:
        for source in TracesData.FromString(body).resource_spans:
            for scope in source.scope_spans:
                for span in scope.spans:
                    alone = ScopeSpans(scope=scope.scope, spans=[span])
                    sent = ResourceSpans(resource=source.resource, scope_spans=[alone])
                    yield TracesData(resource_spans=[sent]).SerializeToString()


def small_spans() -> list[bytes]:
    """As of other instrumentation: 12 attributes, one of them 1 KB of messages that none shares."""
    return [_batch(number) for number in range(BATCHES)]


def _batch(number: int) -> bytes:
    generator, message = random.Random(number), TracesData()
    for serial in range(number * BATCH, (number + 1) * BATCH):
        text = " ".join(generator.choices(WORDS, k=220))
        messages = [{"role": "user", "parts": [{"type": "text", "content": text}]}]
        first = serial - serial % RUN
        span = SpanData(
            trace_id=f"{first + 1:032x}",
            span_id=f"{serial + 1:016x}",
            parent_span_id=None if serial == first + RUN - 1 else f"{first + RUN:016x}",
            name="chat gpt-4o",
            attributes={
                "gen_ai.operation.name": "chat",
                "gen_ai.provider.name": "openai",
                "gen_ai.request.model": "gpt-4o",
                "gen_ai.request.temperature": 0.2,
                "gen_ai.response.id": f"chatcmpl-{serial}",
                "gen_ai.response.model": "gpt-4o-2024-08-06",
                "gen_ai.response.finish_reasons": ("stop",),
                "gen_ai.usage.input_tokens": generator.randrange(2000),
                "gen_ai.usage.output_tokens": generator.randrange(200),
                "gen_ai.input.messages": json.dumps(messages),
                "server.address": "models.example",
                "server.port": 443,
            },
            resource={"service.name": "support", "telemetry.sdk.language": "python"},
        )
        alone = TracesData.FromString(encode_data(span)).resource_spans
        if message.resource_spans:
            message.resource_spans[0].scope_spans[0].spans.extend(alone[0].scope_spans[0].spans)
        else:
            message.resource_spans.extend(alone)
    return message.SerializeToString()
