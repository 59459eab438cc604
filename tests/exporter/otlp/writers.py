"""Spans, and the bytes that the Collector's file exporter makes of them."""

import gzip
from dataclasses import replace

import zstandard

from playhead_exporter.otlp import EventData, LinkData, SpanData, encode_data, json_file

FIRST = SpanData(
    *("ab" * 16, "cd" * 8, None, "chat \u2028 é", 3, 2**62, 2**62 + 1),
    attributes={"i": -(2**63), "f": float("inf"), "b": b"\xfb\xff", "n": None, "m": {"a": (True,)}},
    events=(EventData("note", 5, {"plan": "look"}),),
    links=(LinkData("12" * 16, "34" * 8, {"why": 0.5}),),
    status_code=2,
    status_message="broke",
    resource={"service.name": "support"},
    scope_name="scope",
    scope_version="1",
)
SPANS = [FIRST, replace(FIRST, span_id="ef" * 8, parent_span_id="cd" * 8)]


def framed(messages):
    return b"".join(len(message).to_bytes(4) + message for message in messages)


def lines(spans):
    return [json_file.write(span) for span in spans]


def protos(spans):
    return [encode_data(span) for span in spans]


def each_packed(messages):
    return [zstandard.compress(message) for message in messages]


# Every batch ends where its bytes do, so a cut inside the last one spares the others.
FRAMINGS = {
    "json": lambda spans: b"".join(lines(spans)),
    "proto": lambda spans: framed(protos(spans)),
    "json, zstd each": lambda spans: framed(each_packed(line.strip() for line in lines(spans))),
    "proto, zstd each": lambda spans: framed(each_packed(protos(spans))),
    "json, zstd stream": lambda spans: b"".join(each_packed(lines(spans))),
    "proto, zstd stream": lambda spans: b"".join(
        each_packed(framed([message]) for message in protos(spans))
    ),
    "json, gzip": lambda spans: gzip.compress(b"".join(lines(spans)), 0, mtime=0),
    "proto, gzip": lambda spans: gzip.compress(framed(protos(spans)), 0, mtime=0),
}
