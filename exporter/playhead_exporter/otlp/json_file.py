"""OTLP/JSON files, a batch a line.

Protobuf's own JSON mapping will not do: OTLP writes ids in hex, and it reads them as base64.
"""

import base64
import json
import math
import re
from collections.abc import Iterator
from typing import Any, BinaryIO

from playhead_exporter.log.text import encoding_of
from playhead_exporter.otlp.json_documents import documents
from playhead_exporter.otlp.protobuf import MAX_DEPTH, decode_span, encode_data
from playhead_exporter.otlp.spans import EventData, LinkData, SpanData, SpanKind, StatusCode

_Object = dict[str, Any]
_HEX = re.compile("[0-9a-fA-F]*")


def recognises(head: bytes) -> bool:
    text = head.decode(encoding_of(head), "ignore").lstrip()
    return text.startswith("{") and '"resourceSpans"' in text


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
        "attributes": _write_pairs(span.attributes),
        "events": [
            {
                "timeUnixNano": str(event.time_ns),
                "name": event.name,
                "attributes": _write_pairs(event.attributes),
            }
            for event in span.events
        ],
        "links": [
            {
                "traceId": link.trace_id,
                "spanId": link.span_id,
                "attributes": _write_pairs(link.attributes),
            }
            for link in span.links
        ],
        "status": {"code": span.status_code, "message": span.status_message},
    }
    scope = {"name": span.scope_name, "version": span.scope_version}
    by_resource = {
        "resource": {"attributes": _write_pairs(span.resource)},
        "scopeSpans": [{"scope": scope, "spans": [fields]}],
    }
    line = json.dumps({"resourceSpans": [by_resource]}, ensure_ascii=False, separators=(",", ":"))
    return line.encode() + b"\n"


def read(file: BinaryIO, name: str) -> Iterator[SpanData]:
    is_otlp = False
    for line, document in documents(file, name):
        try:
            # Batches of logs and metrics may share the file.
            is_otlp |= "resourceSpans" in document
            yield from _read_batch(document)
        except ValueError as error:
            raise ValueError(f"in the batch at line {line}, {error}") from error
        except (AttributeError, TypeError, OverflowError) as error:
            raise ValueError(f"the batch at line {line} does not have OTLP's shape") from error
    if not is_otlp:
        raise ValueError("it is JSON, but no batch starts with resourceSpans")


def _write_pairs(pairs: _Object) -> list[_Object]:
    return [{"key": key, "value": _write_value(value)} for key, value in pairs.items()]


def _write_value(value: object) -> _Object:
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
            return {"arrayValue": {"values": [_write_value(item) for item in value]}}
        case dict():
            return {"kvlistValue": {"values": _write_pairs(value)}}
    return {}


def _read_batch(batch: _Object) -> Iterator[SpanData]:
    for by_resource in batch.get("resourceSpans") or ():
        resource = _attributes(by_resource.get("resource") or {})
        for by_scope in by_resource.get("scopeSpans") or ():
            for span in by_scope.get("spans") or ():
                yield _read_span(span, resource, by_scope.get("scope") or {})


def _read_span(span: _Object, resource: _Object, scope: _Object) -> SpanData:
    status = span.get("status") or {}
    has_parent = _string(span, "parentSpanId").strip("0")
    return SpanData(
        trace_id=_id(span, "traceId", 32),
        span_id=_id(span, "spanId", 16),
        parent_span_id=_id(span, "parentSpanId", 16) if has_parent else None,
        name=_string(span, "name"),
        kind=_enum(span.get("kind"), SpanKind),
        start_ns=int(span.get("startTimeUnixNano") or 0),
        end_ns=int(span.get("endTimeUnixNano") or 0),
        attributes=_attributes(span),
        events=tuple(
            EventData(
                _string(event, "name"), int(event.get("timeUnixNano") or 0), _attributes(event)
            )
            for event in span.get("events") or ()
        ),
        links=tuple(
            LinkData(_id(link, "traceId"), _id(link, "spanId"), _attributes(link))
            for link in span.get("links") or ()
        ),
        status_code=_enum(status.get("code"), StatusCode),
        status_message=_string(status, "message"),
        resource=resource,
        scope_name=_string(scope, "name"),
        scope_version=_string(scope, "version"),
    )


def _string(fields: _Object, key: str) -> str:
    value = fields.get(key) or ""
    if not isinstance(value, str):
        raise ValueError(f"{key} is not a string")
    return value


def _id(fields: _Object, key: str, digits: int | None = None) -> str:
    value = _string(fields, key)
    if not _HEX.fullmatch(value) or len(value) % 2 or digits not in (None, len(value)):
        raise ValueError(f"the {key} {value[:40]!r} is not {digits or 'pairs of'} hex digits")
    return value.lower()


def _enum(value: Any, names: type[SpanKind] | type[StatusCode]) -> int:
    # OTLP asks for numbers, but some writers give names such as SPAN_KIND_CLIENT.
    if isinstance(value, str) and not value.isdigit():
        return int(names.__members__.get(value.rpartition("_")[2], 0))
    if not 0 <= (number := int(value or 0)) < 2**31:
        raise ValueError(f"{number} is no {names.__name__}")
    return number


def _attributes(fields: _Object, key: str = "attributes", depth: int = 0) -> _Object:
    return {
        _string(pair, "key"): _read_value(pair.get("value") or {}, depth)
        for pair in fields.get(key) or ()
    }


def _read_value(value: _Object, depth: int) -> object:
    if depth > MAX_DEPTH:
        raise ValueError("an attribute is nested too deeply")
    match value:
        case {"stringValue": str(text)}:
            return text
        case {"boolValue": bool(flag)}:
            return flag
        case {"intValue": str() | int() | float() as number}:
            return int(number)
        case {"doubleValue": str() | int() | float() as number}:
            return float(number)
        case {"bytesValue": str(text)}:
            return base64.urlsafe_b64decode(text + "==")
        case {"arrayValue": dict(array)}:
            return tuple(_read_value(item, depth + 1) for item in array.get("values") or ())
        case {"kvlistValue": dict(pairs)}:
            return _attributes(pairs, "values", depth + 1)
    return None
