"""Spans as plain data, as OTLP bytes, and as files.

Start at `spans.SpanData`. `protobuf` encodes and decodes it, and `requests` parses the body of an
export request. `files` is the entry point for span files. It reads each through `span_file`, which
uses `decompression`, then `proto_file` or `json_documents` to split it, then `sources`.
"""

from typing import TYPE_CHECKING

from playhead_exporter.lazy import lazy_getattr
from playhead_exporter.otlp.spans import (
    EventData,
    LinkData,
    SpanData,
    SpanKind,
    StatusCode,
    run_id_of,
    span_data,
    storable,
)

if TYPE_CHECKING:
    from playhead_exporter.otlp.files import is_span_file, is_span_folder, read_spans, write_spans
    from playhead_exporter.otlp.protobuf import decode_span, encode_data, encode_span
    from playhead_exporter.otlp.requests import spans_in_request

__all__ = [
    "EventData",
    "LinkData",
    "SpanData",
    "SpanKind",
    "StatusCode",
    "decode_span",
    "encode_data",
    "encode_span",
    "is_span_file",
    "is_span_folder",
    "read_spans",
    "run_id_of",
    "span_data",
    "spans_in_request",
    "storable",
    "write_spans",
]

# These need protobuf, so they load on first use.
_MODULE_OF = {
    "decode_span": "protobuf",
    "encode_data": "protobuf",
    "encode_span": "protobuf",
    "is_span_file": "files",
    "is_span_folder": "files",
    "read_spans": "files",
    "spans_in_request": "requests",
    "write_spans": "files",
}

if not TYPE_CHECKING:
    __getattr__ = lazy_getattr(globals(), _MODULE_OF)
