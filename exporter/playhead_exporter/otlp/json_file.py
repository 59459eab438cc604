"""Encodes a span as one line of OTLP/JSON.

Protobuf's own JSON mapping is not used, since it writes ids in base64, and OTLP needs hex.
"""

import base64
import json
import math
from typing import Any

from playhead_exporter.otlp.protobuf import decode_span, encode_data
from playhead_exporter.otlp.spans import SpanData

_Object = dict[str, Any]


def write(span: SpanData) -> bytes:
    # The round trip leaves only what OTLP can hold, so both formats carry the same values.
    span = decode_span(encode_data(span))
    fields = {
        "traceId": span.trace_id,
        "spanId": span.span_id,
        "parentSpanId": span.parent_span_id or "",
        "name": span.name,
        "kind": span.kind,
        "startTimeUnixNano": str(span.start_ns),
        "endTimeUnixNano": str(span.end_ns),
        "attributes": _pairs(span.attributes),
        "events": [
            {"timeUnixNano": str(x.time_ns), "name": x.name, "attributes": _pairs(x.attributes)}
            for x in span.events
        ],
        "links": [
            {"traceId": x.trace_id, "spanId": x.span_id, "attributes": _pairs(x.attributes)}
            for x in span.links
        ],
        "status": {"code": span.status_code, "message": span.status_message},
    }
    scope = {"name": span.scope_name, "version": span.scope_version}
    by_resource = {
        "resource": {"attributes": _pairs(span.resource)},
        "scopeSpans": [{"scope": scope, "spans": [fields]}],
    }
    line = json.dumps({"resourceSpans": [by_resource]}, ensure_ascii=False, separators=(",", ":"))
    return line.encode() + b"\n"


def _pairs(pairs: _Object) -> list[_Object]:
    return [{"key": key, "value": _value(value)} for key, value in pairs.items()]


def _value(value: object) -> _Object:
    match value:
        case str():
            return {"stringValue": value}
        case bool():
            return {"boolValue": value}
        case int():
            return {"intValue": str(value)}
        case float():
            return {"doubleValue": value if math.isfinite(value) else json.dumps(value)}
        case bytes():
            return {"bytesValue": base64.b64encode(value).decode()}
        case tuple():
            return {"arrayValue": {"values": [_value(item) for item in value]}}
        case dict():
            return {"kvlistValue": {"values": _pairs(value)}}
    return {}
