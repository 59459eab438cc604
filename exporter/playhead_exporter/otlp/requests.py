"""The body of an OTLP export request."""

import json
from typing import Literal

from google.protobuf.message import DecodeError
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from playhead_exporter.errors import PlayheadError
from playhead_exporter.otlp.json_file import _read_batch
from playhead_exporter.otlp.protobuf import from_message
from playhead_exporter.otlp.spans import SpanData


def spans_in_request(data: bytes, encoding: Literal["protobuf", "json"]) -> list[SpanData]:
    """Raises PlayheadError if the body is malformed."""
    try:
        if encoding == "protobuf":
            return list(from_message(TracesData.FromString(data)))
        return list(_read_batch(json.loads(data)))
    except (DecodeError, ValueError, AttributeError, TypeError, OverflowError, RecursionError) as e:
        raise PlayheadError(f"The request is not OTLP {encoding}: {e}.") from e
