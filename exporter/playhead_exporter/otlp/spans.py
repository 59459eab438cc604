"""A span as plain data, whichever process or file it came from."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import TYPE_CHECKING, Any

from playhead_exporter.log.types import choose_run_id
from playhead_semconv import RUN_ID

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import ReadableSpan


class SpanKind(IntEnum):
    """A span's kind, as OTLP numbers it: each value is 1 more than in the OpenTelemetry API."""

    UNSPECIFIED = 0
    INTERNAL = 1
    SERVER = 2
    CLIENT = 3
    PRODUCER = 4
    CONSUMER = 5


class StatusCode(IntEnum):
    UNSET = 0
    OK = 1
    ERROR = 2


@dataclass(frozen=True, slots=True)
class EventData:
    name: str
    time_ns: int
    attributes: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class LinkData:
    trace_id: str
    span_id: str
    attributes: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class SpanData:
    """A span with its resource and scope. Ids are lower-case hex, and arrays are tuples."""

    trace_id: str
    span_id: str
    parent_span_id: str | None = None
    name: str = ""
    kind: int = SpanKind.INTERNAL
    start_ns: int = 0
    end_ns: int = 0
    attributes: dict[str, Any] = field(default_factory=dict)
    events: tuple[EventData, ...] = ()
    links: tuple[LinkData, ...] = ()
    status_code: int = StatusCode.UNSET
    status_message: str = ""
    resource: dict[str, Any] = field(default_factory=dict)
    scope_name: str = ""
    scope_version: str = ""


def run_id_of(span: SpanData) -> str:
    """Return the id of the span's run, or its trace id if it names no run."""
    return choose_run_id(span.attributes.get(RUN_ID), span.trace_id)


def span_data(span: "ReadableSpan") -> SpanData:
    """Copy a span of the OpenTelemetry SDK. One that has not ended gets the end time 0."""
    context, parent, scope = span.context, span.parent, span.instrumentation_scope
    return SpanData(
        trace_id=f"{context.trace_id if context else 0:032x}",
        span_id=f"{context.span_id if context else 0:016x}",
        parent_span_id=f"{parent.span_id:016x}" if parent and parent.span_id else None,
        name=str(span.name),
        kind=span.kind.value + 1,
        start_ns=int(span.start_time or 0),
        end_ns=int(span.end_time or 0),
        attributes=dict(span.attributes or {}),
        events=tuple(
            EventData(str(event.name), int(event.timestamp), dict(event.attributes or {}))
            for event in span.events
        ),
        links=tuple(
            LinkData(
                f"{link.context.trace_id:032x}",
                f"{link.context.span_id:016x}",
                dict(link.attributes or {}),
            )
            for link in span.links
        ),
        status_code=span.status.status_code.value,
        status_message=span.status.description or "",
        resource=dict(span.resource.attributes),
        scope_name=scope.name if scope else "",
        scope_version=(scope.version or "") if scope else "",
    )


def storable(text: str) -> str:
    """Return the text with any lone surrogate escaped, since protobuf refuses those."""
    # `\ud800` is also JSON's spelling of that surrogate, so a JSON payload loses nothing.
    return text if text.isascii() else text.encode("utf-8", "backslashreplace").decode()
