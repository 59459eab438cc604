"""Spans as plain data, as OTLP bytes, and as files.

Start at `spans.SpanData`. `protobuf` encodes and decodes it, and `requests` parses the body of an
export request. `files` is the entry point for span files. It reads each through `span_file`, which
uses `decompression`, then `proto_file` or `json_documents` to split it, then `sources`.
"""

from typing import TYPE_CHECKING

from playhead_exporter.lazy import lazy_getattr
from playhead_exporter.otlp.spans import EventData as EventData
from playhead_exporter.otlp.spans import LinkData as LinkData
from playhead_exporter.otlp.spans import SpanData as SpanData
from playhead_exporter.otlp.spans import SpanKind as SpanKind
from playhead_exporter.otlp.spans import StatusCode as StatusCode
from playhead_exporter.otlp.spans import run_id_of as run_id_of
from playhead_exporter.otlp.spans import span_data as span_data
from playhead_exporter.otlp.spans import storable as storable

if TYPE_CHECKING:
    from playhead_exporter.otlp.files import is_span_file as is_span_file
    from playhead_exporter.otlp.files import is_span_folder as is_span_folder
    from playhead_exporter.otlp.files import read_spans as read_spans
    from playhead_exporter.otlp.files import write_spans as write_spans
    from playhead_exporter.otlp.protobuf import decode_span as decode_span
    from playhead_exporter.otlp.protobuf import encode_data as encode_data
    from playhead_exporter.otlp.protobuf import encode_span as encode_span
    from playhead_exporter.otlp.requests import spans_in_request as spans_in_request
else:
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
    __getattr__ = lazy_getattr(globals(), _MODULE_OF)
