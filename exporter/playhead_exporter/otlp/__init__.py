"""Spans as plain data, as OTLP bytes, and as files."""

from importlib import import_module
from typing import TYPE_CHECKING

from playhead_exporter.otlp.spans import (
    EventData,
    LinkData,
    SpanData,
    SpanKind,
    StatusCode,
    run_id_of,
    span_data,
)

if TYPE_CHECKING:
    from playhead_exporter.otlp.files import read_spans, write_spans
    from playhead_exporter.otlp.protobuf import decode_span, encode_data, encode_span

__all__ = [
    "EventData",
    "LinkData",
    "SpanData",
    "SpanKind",
    "StatusCode",
    "decode_span",
    "encode_data",
    "encode_span",
    "read_spans",
    "run_id_of",
    "span_data",
    "write_spans",
]

# These need protobuf, so they load on first use.
_MODULE_OF = {
    "decode_span": "protobuf",
    "encode_data": "protobuf",
    "encode_span": "protobuf",
    "read_spans": "files",
    "write_spans": "files",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULE_OF:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
        return globals()[name]
