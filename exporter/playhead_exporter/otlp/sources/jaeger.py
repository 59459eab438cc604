"""Reads Jaeger's downloads and the responses of its query API."""

from collections.abc import Iterator
from typing import Any

import playhead_semconv as semconv
from playhead_exporter.otlp.sources import fields, otlp_json, retyping
from playhead_exporter.otlp.sources.fields import SPAN, TRACE, Object, Warn, items, string
from playhead_exporter.otlp.spans import EventData, LinkData, SpanData, SpanKind, StatusCode

MARKER = r'"(spanID|processID)"\s*:'

_MICROSECOND = 1000
_ADDED_BY_JAEGER = ("internal.span.format", "w3c.tracestate", "@jaeger@warnings")


def matches(document: Object) -> bool:
    trace = fields.first_row(document)
    if "spans" in trace and ("traceID" in trace or "processes" in trace):
        return True
    return _is_version_3(document) or {"data", "total", "errors"} <= document.keys()


def read(document: Object, warn: Warn) -> Iterator[SpanData]:
    if _is_version_3(document):
        yield from otlp_json.read(document["result"], warn)
        return
    for error in items(document, "errors"):
        warn(f"Jaeger reported an error: {string(error, 'msg')[:200]!r}.")
    for trace in fields.rows(document):
        processes = {key: _resource(each) for key, each in (trace.get("processes") or {}).items()}
        for span in items(trace, "spans"):
            own = span.get("process")
            yield _span(span, _resource(own) if own else processes.get(span.get("processID"), {}))


def _is_version_3(document: Object) -> bool:
    return isinstance(result := document.get("result"), dict) and "resourceSpans" in result


def _span(span: Object, resource: Object) -> SpanData:
    trace_id = _id(span, "traceID", TRACE)
    parent, links = _parent_and_links(span, trace_id)
    tags = _tags(span, "tags")
    for key in _ADDED_BY_JAEGER:
        tags.pop(key, None)
    if semconv.NODE_KIND in tags and "http.status_code" in tags:
        # The Collector's translation to Jaeger's model gives it this older name.
        tags.setdefault(semconv.HTTP_RESPONSE_STATUS_CODE, tags.pop("http.status_code"))
    status = fields.enum(tags.pop("otel.status_code", 0), StatusCode)
    if tags.get("error") in (True, "true"):
        del tags["error"]
        status = StatusCode.ERROR.value
    resource = dict(resource)
    scope_name, scope_version = (_scope(tags, resource, part) for part in ("name", "version"))
    start = fields.nanoseconds(span.get("startTime"), _MICROSECOND)
    return SpanData(
        trace_id=trace_id,
        span_id=_id(span, "spanID", SPAN),
        parent_span_id=parent,
        name=string(span, "operationName"),
        kind=fields.enum(tags.pop("span.kind", 0), SpanKind),
        start_ns=start,
        end_ns=start + fields.nanoseconds(span.get("duration"), _MICROSECOND),
        events=tuple(map(_event, items(span, "logs"))),
        links=links,
        status_code=status,
        status_message=str(tags.pop("otel.status_description", "")),
        attributes=tags,
        resource=resource,
        scope_name=scope_name,
        scope_version=scope_version,
    )


def _parent_and_links(span: Object, trace_id: str) -> tuple[str | None, tuple[LinkData, ...]]:
    """Return a span's parent id and links. Without a `CHILD_OF`, a `FOLLOWS_FROM` is the parent."""
    references = sorted(items(span, "references"), key=lambda x: x.get("refType") != "CHILD_OF")
    links = [LinkData(_id(x, "traceID", TRACE), _id(x, "spanID", SPAN)) for x in references]
    if string(span, "parentSpanID").strip("0"):
        links.insert(0, LinkData(trace_id, _id(span, "parentSpanID", SPAN)))
    links = [link for link in links if link.span_id.strip("0")]
    parent = next((link for link in links if link.trace_id == trace_id), None)
    return parent.span_id if parent else None, tuple(link for link in links if link != parent)


def _id(owner: Object, key: str, digits: int) -> str:
    # Jaeger leaves out leading zeros.
    text = string(owner, key)
    return fields.hex_id({key: text.zfill(digits) if text.isalnum() else text}, key, digits)


def _scope(tags: Object, resource: Object, part: str) -> str:
    # Some versions move these tags to the process.
    keys = f"otel.scope.{part}", f"otel.library.{part}"
    found = [holder.pop(key) for holder in (tags, resource) for key in keys if key in holder]
    return str(found[0]) if found else ""


def _resource(process: Object) -> Object:
    name = string(process, "serviceName")
    named = name and name != "OTLPResourceNoServiceName"
    return ({"service.name": name} if named else {}) | _tags(process, "tags")


def _event(log: Object) -> EventData:
    attributes = _tags(log, "fields")
    time = fields.nanoseconds(log.get("timestamp"), _MICROSECOND)
    return EventData(str(attributes.pop("event", "")), time, attributes)


def _tags(owner: Object, key: str) -> Object:
    return retyping.with_arrays({string(tag, "key"): _value(tag) for tag in items(owner, key)})


def _value(tag: Object) -> Any:
    value = tag.get("value")
    match string(tag, "type").lower():
        case _ if value is None:
            return None
        case "int64":
            return fields.integer(value)
        case "float64":
            return float(value)
        case "bool":
            return value in (True, "true")
        case "binary":
            return fields.binary(value)
    return fields.plain(value)
