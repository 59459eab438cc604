"""Reads what Python's `ConsoleSpanExporter` prints."""

import re
from collections.abc import Iterator

from playhead_exporter.otlp.sources import fields
from playhead_exporter.otlp.sources.fields import SPAN, TRACE, Object, Warn, items, string
from playhead_exporter.otlp.spans import EventData, LinkData, SpanData, SpanKind, StatusCode

MARKER = r'"trace_id"\s*:\s*"0[xX]'

_PRINTED = re.compile(r'^\{\s*\n\s*"name": .*\s*"context": \{\s*"trace_id": "0[xX]', re.MULTILINE)


def is_console_output(text: str) -> bool:
    """Return whether this is a program's output with printed spans, among any other text."""
    return bool(_PRINTED.search(text))


def matches(document: Object) -> bool:
    return _is_log(document) or ("context" in document and "start_time" in document)


def read(span: Object, warn: Warn) -> Iterator[SpanData]:
    if _is_log(span):
        return
    status, resource = span.get("status") or {}, span.get("resource") or {}
    scope = span.get("instrumentation_scope") or {}
    yield SpanData(
        trace_id=fields.hex_id(span["context"], "trace_id", TRACE),
        span_id=fields.hex_id(span["context"], "span_id", SPAN),
        parent_span_id=fields.parent_id(span, "parent_id"),
        name=string(span, "name"),
        kind=fields.enum(span.get("kind"), SpanKind),
        start_ns=fields.iso_time(span, "start_time"),
        end_ns=fields.iso_time(span, "end_time"),
        attributes=fields.plain_attributes(span.get("attributes")),
        events=tuple(map(event, items(span, "events"))),
        links=tuple(map(_link, items(span, "links"))),
        status_code=fields.enum(status.get("status_code"), StatusCode),
        status_message=string(status, "description"),
        # Early versions print the attributes alone.
        resource=fields.plain_attributes(resource.get("attributes", resource)),
        scope_name=string(scope, "name"),
        scope_version=string(scope, "version"),
    )


def event(record: Object) -> EventData:
    attributes = fields.plain_attributes(record.get("attributes"))
    return EventData(string(record, "name"), fields.iso_time(record, "timestamp"), attributes)


def _link(link: Object) -> LinkData:
    return LinkData(
        fields.hex_id(link["context"], "trace_id", TRACE),
        fields.hex_id(link["context"], "span_id", SPAN),
        fields.plain_attributes(link.get("attributes")),
    )


def _is_log(document: Object) -> bool:
    return "severity_number" in document and "body" in document
