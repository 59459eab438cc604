"""Spans to and from OTLP protobuf.

Messages are filled in place. OpenTelemetry's own encoder is not used: it takes only the SDK's span
objects, is several times as slow since it copies each message, and cannot encode a lone surrogate.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, cast

from google.protobuf.internal.containers import RepeatedCompositeFieldContainer
from google.protobuf.message import DecodeError
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status, TracesData

from playhead_exporter.errors import PlayheadError
from playhead_exporter.log.format import index
from playhead_exporter.otlp.spans import EventData, LinkData, SpanData, span_data, storable

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import ReadableSpan

# A level of a map is three levels of messages, and protobuf parsers stop at 100.
MAX_DEPTH = 30

_cached: tuple[object, object, bytes] = (None, None, b"")


def encode_span(span: "ReadableSpan") -> bytes:
    """Encode an SDK span as the body of a log entry: a `TracesData` message of one span."""
    return encode_data(span_data(span))


def encode_data(span: SpanData) -> bytes:
    """Encode a `SpanData` as the body of a log entry: a `TracesData` message of one span."""
    return to_message(span).SerializeToString()


def encode_entry(span: SpanData) -> index.EncodedSpan | bytes:
    """Encode a span together with the fields that the log indexes, so the log need not parse it.

    If those fields are invalid, return plain bytes, which the log will refuse.
    """
    message = to_message(span)
    body = message.SerializeToString()
    try:
        return index.EncodedSpan(body, index.message_facts(message, span.attributes))
    except ValueError:
        return body


def decode_span(body: bytes) -> SpanData:
    """Decode the body of a log entry. Raises PlayheadError unless it is exactly one span."""
    try:
        (span,) = from_message(TracesData.FromString(body))
    except (DecodeError, ValueError) as error:
        raise PlayheadError(
            "An entry's body is not one span in OTLP protobuf. Run `playhead verify` on its source."
        ) from error
    return span


def to_message(span: SpanData) -> TracesData:
    message = TracesData.FromString(_resource_and_scope(span))
    target = message.resource_spans[0].scope_spans[0].spans.add()
    target.trace_id = bytes.fromhex(span.trace_id)
    target.span_id = bytes.fromhex(span.span_id)
    target.parent_span_id = bytes.fromhex(span.parent_span_id or "")
    target.name = storable(span.name)
    target.kind = cast("Span.SpanKind.ValueType", span.kind)
    target.start_time_unix_nano = _time(span.start_ns)
    target.end_time_unix_nano = _time(span.end_ns)
    _fill_pairs(target.attributes, span.attributes)
    for event in span.events:
        added = target.events.add(name=storable(event.name), time_unix_nano=_time(event.time_ns))
        _fill_pairs(added.attributes, event.attributes)
    for link in span.links:
        linked = target.links.add(
            trace_id=bytes.fromhex(link.trace_id), span_id=bytes.fromhex(link.span_id)
        )
        _fill_pairs(linked.attributes, link.attributes)
    if span.status_code or span.status_message:
        target.status.code = cast("Status.StatusCode.ValueType", span.status_code)
        target.status.message = storable(span.status_message)
    return message


def _resource_and_scope(span: SpanData) -> bytes:
    """Encode a message with only the span's resource and scope. The last one is cached."""
    global _cached
    resource, scope, encoded = _cached
    if span.resource is not resource or (span.scope_name, span.scope_version) != scope:
        message = TracesData()
        by_resource = message.resource_spans.add()
        _fill_pairs(by_resource.resource.attributes, span.resource)
        by_scope = by_resource.scope_spans.add()
        by_scope.scope.name = storable(span.scope_name)
        by_scope.scope.version = storable(span.scope_version)
        encoded = message.SerializeToString()
        _cached = span.resource, (span.scope_name, span.scope_version), encoded
    return encoded


def from_message(message: TracesData) -> Iterator[SpanData]:
    for by_resource in message.resource_spans:
        resource = _pairs(by_resource.resource.attributes)
        for by_scope in by_resource.scope_spans:
            for span in by_scope.spans:
                yield SpanData(
                    trace_id=span.trace_id.hex(),
                    span_id=span.span_id.hex(),
                    parent_span_id=span.parent_span_id.hex() if any(span.parent_span_id) else None,
                    name=span.name,
                    kind=span.kind,
                    start_ns=span.start_time_unix_nano,
                    end_ns=span.end_time_unix_nano,
                    attributes=_pairs(span.attributes),
                    events=tuple(
                        EventData(event.name, event.time_unix_nano, _pairs(event.attributes))
                        for event in span.events
                    ),
                    links=tuple(
                        LinkData(link.trace_id.hex(), link.span_id.hex(), _pairs(link.attributes))
                        for link in span.links
                    ),
                    status_code=span.status.code,
                    status_message=span.status.message,
                    resource=resource,
                    scope_name=by_scope.scope.name,
                    scope_version=by_scope.scope.version,
                )


def _time(nanoseconds: int) -> int:
    return min(max(nanoseconds, 0), 2**64 - 1)


def _fill_pairs(
    target: RepeatedCompositeFieldContainer[KeyValue],
    pairs: Mapping[Any, object],
    ancestors: tuple[int, ...] = (),
) -> None:
    add = target.add
    for key, value in pairs.items():
        pair = add()
        pair.key = key if type(key) is str and key.isascii() else storable(str(key))
        if type(value) is str and value.isascii():
            pair.value.string_value = value
        else:
            _fill_value(pair.value, value, ancestors)


def _fill_value(target: AnyValue, value: object, ancestors: tuple[int, ...]) -> None:
    if isinstance(value, str):
        target.string_value = storable(value)
    elif isinstance(value, bool):
        target.bool_value = value
    elif isinstance(value, int):
        if -(2**63) <= value < 2**63:
            target.int_value = value
        else:
            # Python refuses to write thousands of decimal digits.
            target.string_value = f"{value:d}" if value.bit_length() < 2000 else hex(value)
    elif isinstance(value, float):
        target.double_value = value
    elif isinstance(value, bytes | bytearray):
        target.bytes_value = bytes(value)
    elif value is None:
        target.SetInParent()
    elif len(ancestors) >= MAX_DEPTH or id(value) in ancestors:
        target.string_value = "<nested too deeply>"
    elif isinstance(value, Mapping):
        target.kvlist_value.SetInParent()
        _fill_pairs(target.kvlist_value.values, value, (*ancestors, id(value)))
    elif isinstance(value, list | tuple):
        target.array_value.SetInParent()
        for item in value:
            _fill_value(target.array_value.values.add(), item, (*ancestors, id(value)))
    else:
        # Not its repr, which could run a database query, or hold a secret that redaction never saw.
        target.string_value = f"<{storable(type(value).__qualname__)}>"


def _pairs(pairs: Iterable[KeyValue]) -> dict[str, Any]:
    return {pair.key: pair.value.string_value or _value(pair.value) for pair in pairs}


def _value(value: AnyValue) -> object:
    field = value.WhichOneof("value")
    if field == "array_value":
        return tuple(_value(item) for item in value.array_value.values)
    if field == "kvlist_value":
        return _pairs(value.kvlist_value.values)
    return None if field is None else getattr(value, field)
