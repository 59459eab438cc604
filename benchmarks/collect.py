"""Spans a second that `playhead collect` acknowledges, and its CPU time for each span.

Four senders post batches of 256 spans over HTTP, in runs of 8. Each span has 12 attributes, one
of them 1 KB of chat messages that no other span has.
"""

import http.client
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from playhead_exporter.otlp import SpanData, encode_data

BATCHES, BATCH, RUN, SENDERS = 80, 256, 8, 4
WORDS = "the order was late and a refund of 40 euros went to her card on Monday".split()  # noqa: SIM905


def batch(number: int) -> bytes:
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


def post(address: str, body: bytes) -> None:
    connection = http.client.HTTPConnection(address)
    connection.request("POST", "/v1/traces", body, {"Content-Type": "application/x-protobuf"})
    answer = connection.getresponse()
    if (answer.status, answer.read()) != (200, b""):
        raise SystemExit(f"A batch was not wholly acknowledged: status {answer.status}.")
    connection.close()


def serve(bodies: list[bytes]) -> tuple[float, float]:
    """The seconds taken to acknowledge them, and the CPU seconds of the server's whole life."""
    with tempfile.TemporaryDirectory() as folder:
        server = subprocess.Popen(
            [sys.executable, "-m", "playhead", "collect", "--http", "0", "--json"],
            cwd=folder,
            env={"XDG_CONFIG_HOME": f"{folder}/config"},
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        try:
            address = json.loads(server.stdout.readline())["http"].removeprefix("http://")
            began = time.perf_counter()
            with ThreadPoolExecutor(SENDERS) as senders:
                list(senders.map(lambda body: post(address, body), bodies))
            took = time.perf_counter() - began
        finally:
            server.terminate()
            usage = os.wait4(server.pid, 0)[2]
    return took, usage.ru_utime + usage.ru_stime


if __name__ == "__main__":
    _, idle = serve([])
    seconds, cpu = serve([batch(number) for number in range(BATCHES)])
    spans = BATCHES * BATCH
    print(f"{spans / seconds:,.0f} spans/s, {(cpu - idle) / spans * 1e6:.0f} µs of CPU a span")
