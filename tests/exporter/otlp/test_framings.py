"""Compression, cut ends, damage, other signals and hints, in each framing."""

import base64
import gzip
import json
import random
import warnings
from dataclasses import replace

import pytest
import zstandard
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData

from playhead_exporter.errors import PlayheadError
from playhead_exporter.otlp import SpanData, spans_in_request
from tests.exporter.otlp.writers import FIRST, FRAMINGS, SPANS, framed, lines, protos

each_framing = pytest.mark.parametrize("write", FRAMINGS.values(), ids=FRAMINGS)
pytestmark = pytest.mark.filterwarnings("error")


@each_framing
def test_each_framing_is_read_and_may_be_gzipped_afterwards(read, write):
    data = write(SPANS)
    assert read(data) == SPANS
    if not data.startswith((b"\x1f\x8b", b"\x28\xb5")):
        assert read(gzip.compress(data)) == SPANS


@each_framing
def test_a_cut_anywhere_in_the_last_batch_gives_the_others_and_a_warning(read, write):
    data = write(SPANS)
    for end in range(len(write([FIRST])) + 1, len(data) - 1, 7):
        with pytest.warns(UserWarning, match=r"(line|message) [12] is cut off"):
            assert read(data[:end]) in ([FIRST], SPANS)


@pytest.mark.parametrize("framing", ["json", "proto"])
def test_zeros_are_a_cut_at_the_end_and_damage_in_the_middle(read, framing):
    one = FRAMINGS[framing]([FIRST])
    with pytest.warns(UserWarning, match="2 is cut off"):
        assert read(one + bytes(4096)) == [FIRST]
    with pytest.raises(PlayheadError, match=r"(line|message) 2 "):
        read(one + bytes(4096) + one)


@pytest.mark.parametrize("containing", [None, "99" * 16])
@pytest.mark.parametrize("joint", [b"", b"\n"])
def test_a_line_that_was_cut_in_the_middle_is_named(read, containing, joint):
    (line,) = lines([FIRST])
    for end in range(1, len(line) - 1, 5):
        with pytest.raises(PlayheadError, match=r"line 2\)? is not JSON"):
            read(line + line[:end] + joint + line * 2, containing=containing)


def test_a_whole_last_line_that_is_malformed_is_not_called_cut(read):
    (line,) = lines([FIRST])
    with pytest.raises(PlayheadError, match="line 2 is not JSON"):
        read(line + line.replace(b"]}\n", b"],}\n"))


@pytest.mark.parametrize("framing", ["json, gzip", "json, zstd stream", "proto, zstd each"])
def test_damaged_compression_is_named(read, framing):
    data = bytearray(FRAMINGS[framing](SPANS))
    data[14:40] = b"\xff" * 26
    with pytest.raises(PlayheadError, match="compressed data is damaged"):
        read(data)


def test_json_of_another_kind_among_the_batches_is_reported(read):
    first, second = lines(SPANS)
    with pytest.warns(UserWarning, match="line 2 is no batch of spans"):
        assert read(first + b'{"resourceSpanz": []}\n' + second) == SPANS


def test_metrics_and_logs_are_passed_over(read):
    metrics, logs = MetricsData(), LogsData()
    scope = metrics.resource_metrics.add().scope_metrics.add()
    # Its name and description are as long as a trace id and a span id.
    scope.metrics.add(name="m" * 16, description="d" * 8).sum.data_points.add(as_int=3)
    record = logs.resource_logs.add().scope_logs.add().log_records.add(time_unix_nano=5)
    record.body.string_value, record.trace_id = "hello", b"\xab" * 16
    others = [metrics.SerializeToString(), logs.SerializeToString()]

    assert read(framed(others + protos(SPANS) + others)) == SPANS
    other_lines = b'{"resourceMetrics":[{}]}\n{"resourceLogs":[{}]}\n{}\n' * 2000
    assert read(other_lines + FRAMINGS["json"](SPANS)) == SPANS


def test_joined_files_are_read_as_one(read):
    pretty = [json.dumps(json.loads(line), indent=0).encode() for line in lines(SPANS)]
    assert read(b"\xef\xbb\xbf".join([b"", *pretty, *lines(SPANS)])) == SPANS * 2
    assert read(b"[" + b",".join(pretty) + b"]") == SPANS
    assert read(b"\n".join(pretty * 60)) == SPANS * 60
    assert read(zstandard.compress(b"".join(lines(SPANS)).decode().encode("utf-16"))) == SPANS


@each_framing
def test_a_hint_keeps_the_spans_of_a_trace_or_a_run_and_drops_others(read, write):
    wanted = "0123456789abcdef" * 2
    by_trace = SpanData(wanted, "01" * 8, start_ns=1)
    by_run = replace(FIRST, attributes={"playhead.run.id": wanted.upper()})
    data = write([FIRST, by_trace, FIRST, by_run])

    assert read(data, containing=wanted) == [by_trace, by_run]
    for length in range(1, 32, 2):
        found = read(data, containing=wanted[:length])
        assert [span for span in found if span != FIRST] == [by_trace, by_run]


@pytest.mark.parametrize("encode", [base64.b64encode, base64.urlsafe_b64encode])
def test_a_hint_finds_an_id_in_base64(read, encode):
    chance = random.Random(1)
    for length in range(1, 33):
        raw = chance.randbytes(16)
        line = lines([FIRST])[0].replace(b"ab" * 16, encode(raw).replace(b"/", b"\\/"))
        assert read(line, containing=raw.hex()[:length]) == [replace(FIRST, trace_id=raw.hex())]


@each_framing
def test_mangled_bytes_give_spans_or_a_message(read, write):
    chance, clean = random.Random(6), write(SPANS)
    refused = 0
    for _ in range(120):
        data = bytearray(clean)
        for _ in range(chance.randint(1, 3)):
            at = chance.randrange(len(data))
            data[at : at + chance.choice([0, 1, 1, 9])] = chance.randbytes(chance.randint(0, 2))
        with warnings.catch_warnings(action="ignore"):
            try:
                protos(read(data))
            except PlayheadError:
                refused += 1
    assert refused > 30


def test_a_request_is_read_in_both_encodings():
    assert spans_in_request(protos([FIRST])[0], "protobuf") == [FIRST]
    assert spans_in_request(lines([FIRST])[0], "json") == [FIRST]
    assert spans_in_request(b"{}", "json") == spans_in_request(b"", "protobuf") == []


def test_a_request_with_a_bad_id_leaves_the_refusal_to_the_server():
    (span,) = spans_in_request(lines([FIRST])[0].replace(b"cd" * 8, b"xyz"), "json")
    assert (span.span_id, span.name) == ("", FIRST.name)


@pytest.mark.parametrize("encoding", ["json", "protobuf"])
@pytest.mark.parametrize("body", [b"[]", b"\xff", b"[" * 9999, b'{"resourceSpans": 5}'], ids=len)
@pytest.mark.usefixtures("full_stack")
def test_a_malformed_request_is_refused(body, encoding):
    with pytest.raises(PlayheadError, match="not OTLP"):
        spans_in_request(body, encoding)
