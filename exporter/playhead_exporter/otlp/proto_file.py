"""Reads and writes the OpenTelemetry Collector's binary files of length-prefixed messages.

A length is four big-endian bytes. A message is protobuf or JSON, and may be compressed separately.
"""

from collections.abc import Iterator
from itertools import count
from typing import BinaryIO

from google.protobuf.message import DecodeError
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from playhead_exporter.log.types import MAX_BODY
from playhead_exporter.otlp import bounded
from playhead_exporter.otlp.decompression import TruncatedFileError, chunks_of, is_compressed
from playhead_exporter.otlp.id_filter import IdFilter
from playhead_exporter.otlp.json_documents import starts_as_json
from playhead_exporter.otlp.protobuf import encode_data, from_message
from playhead_exporter.otlp.spans import SpanData

_RESOURCE_SPANS_TAG = b"\x0a"


def recognises(head: bytes) -> bool:
    """Return whether a file that starts with these bytes is of this format."""
    message = head[4:16]
    return (
        0 < int.from_bytes(head[:4]) <= MAX_BODY
        and (message.startswith((_RESOURCE_SPANS_TAG, b'{"')) or is_compressed(message))
        # Text may start with blank lines, which would pass for a length and a tag.
        and not (head[:1].isspace() and (starts_as_json(head) or head[:4].isspace()))
    )


def write(span: SpanData) -> bytes:
    message = encode_data(span)
    return len(message).to_bytes(4) + message


def messages(stream: BinaryIO, limit: int) -> Iterator[tuple[str, bytes]]:
    """Yield each message's location, such as "message 3", and its bytes. Raises ValueError."""
    limit = min(limit, MAX_BODY)
    after_empty = False
    for number in count(1):
        if not (length := stream.read(4)):
            return
        size = int.from_bytes(length)
        if size > limit:
            raise ValueError(f"message {number} is damaged, or larger than {limit >> 20} MiB")
        if after_empty and not size:
            # After a crash, a file system may leave zeros where a write was to go.
            if any(chunk.strip(b"\0") for chunk in chunks_of(stream)):
                raise ValueError(f"message {number - 1} is overwritten with zeros")
            raise TruncatedFileError(f"message {number - 1} is cut off")
        after_empty = not size
        data = stream.read(size)
        if len(length) < 4 or len(data) < size:
            raise TruncatedFileError(f"message {number} is cut off")
        yield f"message {number}", data


def read(data: bytes, id_filter: IdFilter) -> Iterator[SpanData]:
    """Yield the spans of a protobuf message. A message of metrics or logs yields none."""
    try:
        message = bounded.parse(TracesData, data)
    except DecodeError as error:
        if _is_metrics(data) or _is_logs(data):
            return
        raise ValueError("it is not OTLP, or is nested too deeply") from error
    if data and not message.resource_spans:
        raise ValueError("it is not OTLP")
    if id_filter.rules_out_message(data):
        return
    spans = list(from_message(message))
    # The three signals nest alike, and nothing in the file says which one a message holds.
    if not all(span.start_ns for span in spans) and (_is_metrics(data) or _is_logs(data)):
        return
    for span in spans:
        parent = span.parent_span_id or span.span_id
        if (len(span.trace_id), len(span.span_id), len(parent)) != (32, 16, 16):
            raise ValueError(f"the span {span.name[:40]!r} has an id that is empty or damaged")
        yield span


def _is_metrics(data: bytes) -> bool:
    try:
        batch = bounded.parse(MetricsData, data).resource_metrics
    except DecodeError:
        return False
    metrics = [each for by in batch for scope in by.scope_metrics for each in scope.metrics]
    return bool(metrics) and all(each.name and each.WhichOneof("data") for each in metrics)


def _is_logs(data: bytes) -> bool:
    try:
        batch = bounded.parse(LogsData, data).resource_logs
    except DecodeError:
        return False
    records = [each for by in batch for scope in by.scope_logs for each in scope.log_records]
    return bool(records) and all(
        each.time_unix_nano or each.observed_time_unix_nano or each.body.WhichOneof("value")
        for each in records
    )
