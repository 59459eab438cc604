import enum
import json
import random
import subprocess
import sys

import pytest
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExportResult
from opentelemetry.trace import Link, StatusCode, set_span_in_context

from playhead_exporter import PlayheadError, SigningSpanExporter
from playhead_exporter.log import Gap, Log, verify
from playhead_exporter.otlp import decode_span, encode_span
from tests.exporter.log.making import SHARED, contents

SECRET = "sk-proj-" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7" * 2


@pytest.fixture
def exporter(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.delenv("PLAYHEAD_SIGNING_KEY", raising=False)
    return SigningSpanExporter(tmp_path / "log")


def finished(name="work"):
    span = TracerProvider().get_tracer("test").start_span(name)
    span.end()
    return span


def trace_of(span):
    return f"{span.get_span_context().trace_id:032x}"


def test_any_providers_spans_form_one_signed_run_per_trace(exporter):
    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(exporter))
    tracer = provider.get_tracer("test")
    for name, status in (("first", StatusCode.UNSET), ("second", StatusCode.ERROR)):
        with tracer.start_as_current_span(name) as root:
            tracer.start_span("child \ud800").end()
            root.set_status(status)
    provider.shutdown()
    runs = [(run.name, run.status, run.node_count) for run in Log.open(exporter.path).runs()]
    assert runs == [("second", "error", 2), ("first", "ok", 2)]
    report = verify(exporter.path, [exporter.verifier_key])
    assert (report.intact, report.trusted) == (True, True)


def test_export_redacts_credentials_in_every_part_of_a_span(exporter):
    text = f"use {SECRET} now"
    tracer = TracerProvider(resource=Resource({"r": text})).get_tracer("test")
    link = Link(finished().get_span_context(), {"l": text})
    span = tracer.start_span(text, attributes={"a": text, "list": [text]}, links=[link])
    span.add_event(text, {"e": text})
    span.set_status(StatusCode.ERROR, text)
    span.end()
    assert exporter.export([span]) is SpanExportResult.SUCCESS
    (body,) = Log.open(exporter.path).read(trace_of(span)).bodies
    assert SECRET.encode() not in body
    assert body.count(b"use ") == 8


def test_write_stores_spans_as_they_are_with_their_gaps(exporter):
    span = finished(SECRET)
    exporter.write([span], [Gap(trace_of(span), "queue full")])
    run = Log.open(exporter.path).read(trace_of(span))
    assert (run.bodies, run.gaps) == ((encode_span(span),), ("queue full",))


def test_a_batch_that_export_lost_becomes_one_gap_and_a_failed_write_none(exporter):
    lost, retried = finished(), finished()
    lock = exporter.path / "log.lock"
    lock.unlink()
    lock.mkdir()
    assert exporter.export([lost, lost]) is SpanExportResult.FAILURE
    with pytest.raises(PlayheadError, match="Cannot write the log"):
        exporter.write([retried])
    assert not exporter.force_flush()
    lock.rmdir()
    exporter.write([retried])
    exporter.shutdown()
    log = Log.open(exporter.path)
    (gap,) = log.read(trace_of(lost)).gaps
    assert "could not be written" in gap
    assert log.read(trace_of(retried)).gaps == ()


def test_one_bad_span_does_not_cost_its_batch(exporter):
    good = finished()
    assert exporter.export([None, good]) is SpanExportResult.FAILURE
    assert decode_span(Log.open(exporter.path).read(trace_of(good)).bodies[0]).name == "work"


def test_the_index_reads_an_attributes_name_as_it_is_stored(exporter):
    names = enum.Enum("Names", {"TAGS": "playhead.run.tags"}, type=str)
    span = TracerProvider().get_tracer("test").start_span("work", attributes={names.TAGS: "{}"})
    span.end()
    assert exporter.export([span]) is SpanExportResult.SUCCESS
    assert verify(exporter.path).intact


def test_importing_loads_nothing_heavy():
    script = (
        "import sys; from playhead_exporter import SigningSpanExporter, log, otlp;"
        "log.Gap, otlp.SpanData; print(*sys.modules)"
    )
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    heavy = {"sqlite3", "cryptography", "google.protobuf", "backports.zstd", "compression.zstd"}
    assert not loaded & heavy


@pytest.mark.skipif(not SHARED.is_dir(), reason="the airline runs are absent")
def test_an_airline_run_takes_under_18_kb_with_every_node_written_twice(exporter):
    tracer, generator = TracerProvider().get_tracer("test"), random.Random(0)
    constant = {f"playhead.fact.{number}": f"value {number} " * 4 for number in range(22)}
    for line in (SHARED / "airline-runs.jsonl").read_text("utf-8").splitlines():
        messages, spans = json.loads(line)["messages"], []
        context = set_span_in_context(root := tracer.start_span("agent"))
        for place, message in enumerate(messages):
            if message["role"] in ("assistant", "tool"):
                asked = messages[:place] if message["role"] == "assistant" else message["name"]
                facts = constant | {"playhead.input": json.dumps(asked)}
                span = tracer.start_span(message["role"], context, attributes=facts)
                spans.append(span._readable_span())
                span.set_attribute("playhead.output", json.dumps(message))
                span.set_attribute("gen_ai.response.id", generator.randbytes(12).hex())
                span.end()
                spans.append(span)
        root.end()
        exporter.write([*spans, root])
    assert sum(map(len, contents(exporter.path).values())) < 100 * 18_000
