import gzip
import json
import time
import zlib

import grpc
import pytest
from google.rpc.status_pb2 import Status
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter as OverGrpc
from opentelemetry.exporter.otlp.proto.http import Compression
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter as OverHttp
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor, SpanExportResult
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from playhead_exporter.log import Log, verify
from playhead_exporter.otlp import SpanData, bounded, span_data
from tests.exporter.collect.sending import LOG, PROTOBUF, client, collecting, request, span, stored

JSON = {"content-type": "application/json; charset=utf-8"}


def traced():
    provider, memory = TracerProvider(shutdown_on_exit=False), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(memory))
    tracer = provider.get_tracer("shop", "1.0")
    with tracer.start_as_current_span("checkout", attributes={"items": (1, 2), "note": "naïve"}):
        tracer.start_span("charge", attributes={"amount": 4.5}).end()
    return memory.get_finished_spans()


def in_json(*spans):
    return json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}).encode()


@pytest.mark.parametrize(
    "exporter",
    [
        lambda to: OverHttp(f"{to.http}/v1/traces"),
        lambda to: OverHttp(f"{to.http}/v1/traces", compression=Compression.Gzip),
        lambda to: OverGrpc(to.grpc),
        lambda to: OverGrpc(to.grpc, compression=grpc.Compression.Gzip),
    ],
    ids=["http", "http-gzip", "grpc", "grpc-gzip"],
)
def test_what_a_stock_exporter_sends_is_signed_as_received(exporter):
    spans = traced()
    with collecting() as server:
        sender = exporter(server)
        assert sender.export(spans) is SpanExportResult.SUCCESS
        assert stored() == list(map(span_data, spans))
        sender.shutdown()
    log = Log.open(LOG)
    [run] = log.runs(9)
    assert (run.name, run.status, log.read(run.id).origin) == ("checkout", "ok", "received")
    assert verify(LOG).intact


def test_json_is_read_with_hex_ids_and_answered_in_json():
    sent = {"traceId": "AB" * 16, "spanId": "CD" * 8, "name": "x", "kind": 2, "future": 1}
    body = gzip.compress(in_json({**sent, "startTimeUnixNano": "5", "endTimeUnixNano": 6}))
    with collecting() as server:
        answer = server.post(iter([body[:9], body[9:]]), {**JSON, "content-encoding": "gzip"})
    assert (answer.status_code, answer.headers["content-type"]) == (200, "application/json")
    assert answer.json() == {}
    assert stored() == [SpanData("ab" * 16, "cd" * 8, None, "x", 2, 5, 6)]


def test_an_empty_request_succeeds():
    with collecting() as server:
        assert server.post(b"").status_code == server.post(b"{}", JSON).status_code == 200
        assert server.call().rejected_spans == 0


def test_spans_that_can_never_be_stored_are_a_partial_success():
    bad = [span(0), span(2, trace=0), SpanData("ab", "cd" * 8), span(3, parent_span_id="abcd")]
    with collecting() as server:
        for result in server.send(span(1), *bad), server.call(span(4), *bad):
            assert result.rejected_spans == 4
            assert "2 rejected: the span has no valid trace id" in result.error_message
        good = {"traceId": f"{1:032x}", "spanId": f"{5:016x}", "name": "span 5"}
        answer = server.post(in_json(good, {"traceId": "", "spanId": "zz"}), JSON)
        assert answer.json()["partialSuccess"]["rejectedSpans"] == "1"
        assert server.counters()["spans_rejected_total"] == 9
    assert [each.name for each in stored()] == ["span 1", "span 4", "span 5"]


@pytest.mark.parametrize(
    ("body", "headers", "status"),
    [
        (b"\xff\xff", PROTOBUF, 400),
        (b"{", JSON, 400),
        (b"[1]", JSON, 400),
        (b"[" * 5000, JSON, 400),
        (b"plain", {**PROTOBUF, "content-encoding": "gzip"}, 400),
        (gzip.compress(request(span()))[:-4], {**PROTOBUF, "content-encoding": "gzip"}, 400),
        (b"x", {**JSON, "content-encoding": "br"}, 415),
        (b"{}", {"content-type": "text/plain"}, 415),
        (bytes(1 << 20), PROTOBUF, 413),
        (zlib.compress(bytes(1 << 20)), {**PROTOBUF, "content-encoding": "deflate"}, 413),
        (request(span()), {**PROTOBUF, "host": "shop.example"}, 403),
        (request(span()), {**PROTOBUF, "origin": "https://shop.example"}, 403),
    ],
    ids=range(12),
)
@pytest.mark.usefixtures("full_stack")
def test_a_bad_request_gets_a_status_in_its_own_content_type(body, headers, status):
    with collecting(max_size=10_000) as server:
        answer = server.post(body, headers)
        assert answer.status_code == status
        if headers["content-type"] == PROTOBUF["content-type"]:
            assert Status.FromString(answer.content).message
        else:
            assert answer.json()["message"]
        server.send(span(7))
    assert stored() == [span(7)]


def test_grpc_limits_the_size_after_decompression_and_refuses_what_is_not_otlp():
    large = span(attributes={"text": "a" * 20_000})
    with collecting(max_size=10_000) as server:
        for compression in grpc.Compression.NoCompression, grpc.Compression.Gzip:
            with pytest.raises(grpc.RpcError) as refused:
                server.call(large, compression=compression)
            assert refused.value.code() is grpc.StatusCode.RESOURCE_EXHAUSTED
        # gRPC answers by itself, and so before the request is counted.
        while sum(n for name, n in server.counters().items() if "requests_total" in name) < 2:
            time.sleep(0.01)
        assert server.counters()['requests_total{transport="grpc",status="413"}'] == 2
        with server.channel() as channel, pytest.raises(grpc.RpcError) as refused:
            channel.unary_unary("/opentelemetry.proto.collector.trace.v1.TraceService/Export")(
                b"\xff\xff"
            )
        assert refused.value.code() is grpc.StatusCode.INVALID_ARGUMENT
    assert stored() == []


def test_grpc_takes_more_than_its_default_of_four_megabytes():
    large = span(attributes={"text": "word " * 1_000_000})
    with collecting() as server:
        server.call(large)
    assert stored() == [large]


def test_health_counters_and_other_routes():
    with collecting() as server:
        server.send(span(1), span(1))
        server.call(span(2))
        assert client.get(f"{server.http}/healthz").status_code == 200
        assert client.get(f"{server.http}/v1/traces").status_code == 405
        assert client.post(f"{server.http}/v1/logs", json={}).status_code == 404
        with server.channel() as channel:
            assert channel.unary_unary("/grpc.health.v1.Health/Check")(b"") == b"\x08\x01"
        counted = {name: value for name, value in server.counters().items() if value}
    assert counted == {
        'requests_total{transport="grpc",status="200"}': 1,
        'requests_total{transport="http",status="200"}': 1,
        'requests_total{transport="http",status="405"}': 1,
        "spans_stored_total": 2,
        "spans_duplicate_total": 1,
        "commits_total": 2,
    }


def test_a_request_of_too_many_spans_is_too_large(monkeypatch):
    monkeypatch.setattr(bounded, "MAX_SPANS", 10)
    monkeypatch.setattr(bounded, "MAX_VALUES", 320)
    empty = json.dumps({"resourceSpans": [{"scopeSpans": [{"spans": [{}] * 11}]}]})
    with collecting() as server:
        assert server.post(empty, {"content-type": "application/json"}).status_code == 413
        assert server.post(request(*map(span, range(1, 12)))).status_code == 413
    assert stored() == []
