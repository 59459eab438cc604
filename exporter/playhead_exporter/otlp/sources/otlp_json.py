"""Reads OTLP/JSON. Protobuf's own JSON mapping is not used, since it reads hex ids as base64."""

from collections.abc import Iterator
from typing import Any

from playhead_exporter.otlp.protobuf import MAX_DEPTH
from playhead_exporter.otlp.sources import fields
from playhead_exporter.otlp.sources.fields import SPAN, TRACE, Object, Warn, get, items, string
from playhead_exporter.otlp.spans import EventData, LinkData, SpanData, SpanKind, StatusCode

MARKER = r'"resource(Spans|Metrics|Logs|Profiles|_spans)"\s*:\s*\['

# One exporter may write every signal to the same file.
_SIGNALS = ("resourceSpans", "resourceMetrics", "resourceLogs", "resourceProfiles")


def matches(document: Object) -> bool:
    return not document or any(key in document or get(document, key) for key in _SIGNALS)


def read(document: Object, warn: Warn) -> Iterator[SpanData]:
    return read_resources(items(document, "resourceSpans"))


def read_request(document: Object, warn: Warn) -> Iterator[SpanData]:
    """Yield a request's spans. A bad id becomes "", so that a server can reject only that span."""
    return read_resources(items(document, "resourceSpans"), lenient=True)


def read_resources(batch: list[Any], *, lenient: bool = False) -> Iterator[SpanData]:
    for by_resource in batch:
        resource = _attributes(by_resource.get("resource") or {})
        scopes = items(by_resource, "scopeSpans")
        # Before OTLP 0.15 a scope was an instrumentation library.
        for by_scope in scopes or items(by_resource, "instrumentationLibrarySpans"):
            scope = by_scope.get("scope") or get(by_scope, "instrumentationLibrary") or {}
            for span in items(by_scope, "spans"):
                yield read_span(span, resource, scope, lenient=lenient)


def read_span(span: Object, resource: Object, scope: Object, *, lenient: bool = False) -> SpanData:
    try:
        trace_id = fields.hex_id(span, "traceId", TRACE)
        span_id = fields.hex_id(span, "spanId", SPAN)
        parent = fields.parent_id(span, "parentSpanId")
    except ValueError:
        if not lenient:
            raise
        trace_id, span_id, parent = "", "", None
    status = span.get("status") or {}
    return SpanData(
        trace_id=trace_id,
        span_id=span_id,
        parent_span_id=parent,
        name=string(span, "name"),
        kind=fields.enum(span.get("kind"), SpanKind),
        start_ns=fields.nanoseconds(get(span, "startTimeUnixNano")),
        end_ns=fields.nanoseconds(get(span, "endTimeUnixNano")),
        attributes=_attributes(span),
        events=tuple(map(_event, items(span, "events"))),
        links=tuple(map(_link, items(span, "links"))),
        status_code=fields.enum(status.get("code"), StatusCode),
        status_message=string(status, "message"),
        resource=resource,
        scope_name=string(scope, "name"),
        scope_version=string(scope, "version"),
    )


def _event(event: Object) -> EventData:
    time = fields.nanoseconds(get(event, "timeUnixNano"))
    return EventData(string(event, "name"), time, _attributes(event))


def _link(link: Object) -> LinkData:
    ids = fields.optional_id(link, "traceId", TRACE), fields.optional_id(link, "spanId", SPAN)
    return LinkData(*ids, _attributes(link))


def _attributes(owner: Object, key: str = "attributes", depth: int = 0) -> Object:
    pairs = items(owner, key)
    return {string(pair, "key"): _value(pair.get("value") or {}, depth) for pair in pairs}


def _value(value: Object, depth: int) -> object:
    if depth > MAX_DEPTH:
        raise ValueError("an attribute is nested too deeply")
    for kind, content in value.items():
        if content is None:
            continue
        match kind:
            case "stringValue" | "string_value":
                return content if isinstance(content, str) else string(value, kind)
            case "boolValue" | "bool_value":
                return {True: True, False: False, "true": True, "false": False}[content]
            case "intValue" | "int_value":
                return fields.integer(content)
            case "doubleValue" | "double_value":
                return float(content)
            case "bytesValue" | "bytes_value":
                return fields.binary(content)
            case "arrayValue" | "array_value":
                return tuple(_value(item or {}, depth + 1) for item in items(content, "values"))
            case "kvlistValue" | "kvlist_value":
                return _attributes(content, "values", depth + 1)
    return None
