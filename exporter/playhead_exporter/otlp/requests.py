"""Parses the body of an OTLP export request."""

from itertools import islice
from typing import Literal

from google.protobuf.message import DecodeError
from opentelemetry.proto.trace.v1.trace_pb2 import TracesData

from playhead_exporter.errors import PlayheadError
from playhead_exporter.otlp import bounded, json_documents
from playhead_exporter.otlp.protobuf import from_message
from playhead_exporter.otlp.sources import Source, otlp_json
from playhead_exporter.otlp.spans import SpanData

_JSON = Source("OTLP", otlp_json.MARKER, otlp_json.matches, otlp_json.read_request)


class RequestTooLargeError(PlayheadError):
    """The request is within the size limit, but would take too much memory once parsed."""


def spans_in_request(data: bytes, encoding: Literal["protobuf", "json"]) -> list[SpanData]:
    """Return a request's spans, with their ids unchecked. Raises PlayheadError if malformed."""
    try:
        if encoding == "protobuf":
            return list(from_message(bounded.parse(TracesData, data)))
        found = _JSON.spans(json_documents.parse(data), lambda warning: None)
        if len(spans := list(islice(found, bounded.MAX_SPANS + 1))) > bounded.MAX_SPANS:
            raise bounded.TooManyMessagesError
        return spans
    except bounded.TooManyMessagesError as error:
        raise RequestTooLargeError(f"The request is too large: {error}. Send fewer.") from error
    except (DecodeError, ValueError) as error:
        raise PlayheadError(f"The request is not OTLP {encoding}: {error}.") from error
