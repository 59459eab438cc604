"""The body of an OTLP export request."""

from typing import Literal

from google.protobuf.message import DecodeError
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from playhead_exporter.errors import PlayheadError
from playhead_exporter.otlp import json_documents
from playhead_exporter.otlp.protobuf import from_message
from playhead_exporter.otlp.sources import Source, otlp_json
from playhead_exporter.otlp.spans import SpanData

_JSON = Source("OTLP", otlp_json.MARK, otlp_json.holds, otlp_json.read_request)


def spans_in_request(data: bytes, encoding: Literal["protobuf", "json"]) -> list[SpanData]:
    """Raises PlayheadError if the body is malformed. The caller checks each span's ids."""
    try:
        if encoding == "protobuf":
            return list(from_message(TracesData.FromString(data)))
        return list(_JSON.spans(json_documents.parse(data), lambda remark: None))
    except (DecodeError, ValueError) as error:
        raise PlayheadError(f"The request is not OTLP {encoding}: {error}.") from error
