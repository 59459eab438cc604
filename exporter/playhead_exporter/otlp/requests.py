"""The body of an OTLP export request."""

from itertools import islice
from typing import Literal

from google.protobuf.message import DecodeError
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from playhead_exporter.errors import PlayheadError
from playhead_exporter.otlp import bounded, json_documents
from playhead_exporter.otlp.protobuf import from_message
from playhead_exporter.otlp.sources import Source, otlp_json
from playhead_exporter.otlp.spans import SpanData

_JSON = Source("OTLP", otlp_json.MARK, otlp_json.holds, otlp_json.read_request)


class RequestTooLargeError(PlayheadError):
    """Parsed, it would take too much memory, though its bytes are few enough."""


def spans_in_request(data: bytes, encoding: Literal["protobuf", "json"]) -> list[SpanData]:
    """Raises PlayheadError if the body is malformed. The caller checks each span's ids."""
    try:
        if encoding == "protobuf":
            return list(from_message(bounded.parse(TracesData, data)))
        found = _JSON.spans(json_documents.parse(data), lambda remark: None)
        if len(spans := list(islice(found, bounded.MAX_SPANS + 1))) > bounded.MAX_SPANS:
            raise bounded.TooManyMessagesError
        return spans
    except bounded.TooManyMessagesError as error:
        raise RequestTooLargeError(f"The request is too large: {error}. Send fewer.") from error
    except (DecodeError, ValueError) as error:
        raise PlayheadError(f"The request is not OTLP {encoding}: {error}.") from error
