"""Converts a node to the span that the log stores, and back."""

from __future__ import annotations

from typing import Any, get_args

import playhead_semconv as semconv
from playhead.envelope import values
from playhead.envelope.files import FileState
from playhead.envelope.node import KINDS, Draws, Mark, Moment, Node, Printed, Shape, Source, State
from playhead.envelope.remarks import Remark, RemarkKind
from playhead.envelope.values import dumps
from playhead.recorder.constants import VERSION
from playhead.recorder.spans import db_attributes, genai_content
from playhead_exporter.client import integrity
from playhead_exporter.otlp import EventData, SpanData, SpanKind, StatusCode, storable

_PAYLOADS = {
    semconv.INPUT: "input_data",
    semconv.OUTPUT: "output_data",
    semconv.ERROR: "error_data",
}

_STRUCTURED = {
    semconv.NODE_MOMENTS: "moments",
    semconv.ENTROPY: "entropy",
    semconv.STREAM: "stream",
    semconv.FILES: "files",
    semconv.VARIABLES: "variables",
    semconv.PRINTED: "printed",
}

# Each is left out of a span while it has its default, given here.
_SIMPLE: dict[str, tuple[str, Any]] = {
    semconv.NODE_PARENT: ("parent_id", None),
    semconv.NODE_SHAPE: ("shape", "value"),
    semconv.NODE_SOURCE: ("source", "recorded"),
    semconv.NODE_LATE: ("late", False),
    semconv.NODE_PARTIAL: ("partial", False),
    semconv.NODE_ABSORBED_CANCEL: ("absorbed_cancel", False),
    semconv.NODE_SITE: ("site", ""),
    semconv.NODE_LANE: ("lane", ""),
}

_CHOICES = {
    "kind": KINDS,
    "state": get_args(State),
    "shape": get_args(Shape),
    "source": get_args(Source),
}

_EVENTS: dict[str, RemarkKind] = {"playhead.note": "note", "playhead.check": "check"}

SCOPE = "playhead"

PAYLOAD_NAMES = (
    *_PAYLOADS,
    *(semconv.STREAM, semconv.ENTROPY, semconv.NODE_ORDER, semconv.NODE_MOMENTS),
    *(semconv.HTTP_RESPONSE_HEAD, semconv.RUN_TAGS),
    *(semconv.FILES, semconv.VARIABLES, semconv.PRINTED),
)
"""The attributes that can be long and that replay needs. Export adds a checksum of each."""


class WithheldContentError(ValueError):
    """The span was exported with its metadata alone, so no node can be rebuilt from it."""


def to_span(run_id: str, node: Node, resource: dict[str, Any] | None = None) -> SpanData:
    attributes: dict[str, Any] = {
        semconv.RUN_ID: run_id,
        semconv.NODE_KIND: node.kind,
        semconv.NODE_NAME: node.name,
        semconv.NODE_STATE: node.state,
        **node.attributes,
    }
    fields = vars(node)
    for key, (name, default) in _SIMPLE.items():
        if fields[name] != default:
            attributes[key] = fields[name]
    if marks := [*filter(None, (node.start, *node.chunk_marks, node.end))]:
        attributes[semconv.NODE_ORDER] = dumps(marks)
    for key, name in _STRUCTURED.items():
        if data := fields[name]:
            attributes[key] = dumps([x.as_data() for x in data] if name == "files" else data)
    for key, name in _PAYLOADS.items():
        if (data := fields[name]) is not None or key == semconv.INPUT:
            attributes[key] = dumps(data)
    return SpanData(
        trace_id=node.trace_id,
        span_id=node.id,
        parent_span_id=node.span_parent_id,
        name=_span_name(node),
        kind=_span_kind(node),
        start_ns=node.start_ns,
        end_ns=node.end_ns or node.start_ns,
        attributes=attributes,
        events=tuple(map(_event, node.remarks)),
        status_code=StatusCode.ERROR if node.failed else StatusCode.UNSET,
        status_message=storable(node.error_text[:500]),
        resource=resource or {},
        scope_name=SCOPE,
        scope_version=VERSION,
    )


def is_node(span: SpanData) -> bool:
    return semconv.NODE_KIND in span.attributes


def from_span(span: SpanData, *, trusted: bool) -> Node:
    """Rebuild a node. Raises `ValueError`, naming the attribute, if the span is malformed."""
    attributes = _as_stored(span)

    def take(key: str, build: Any, default: str | None = "null") -> Any:
        text = attributes.pop(key, default)
        if text is None:
            raise ValueError(f"{key} is missing")
        try:
            return build(values.loads(text))
        except (values.DecodeError, TypeError, ValueError, LookupError) as error:
            raise ValueError(f"{key} is cut off or malformed") from error

    attributes.pop(semconv.RUN_ID, None)
    fields = {name: attributes.pop(key, default) for key, (name, default) in _SIMPLE.items()}
    fields["kind"] = attributes.pop(semconv.NODE_KIND)
    fields["state"] = attributes.pop(semconv.NODE_STATE, None)
    fields["name"] = str(attributes.pop(semconv.NODE_NAME, span.name))
    for name, choices in _CHOICES.items():
        if fields[name] not in choices:
            raise ValueError(f"its {name} is {fields[name]!r}, which this version does not know")
    marks = take(semconv.NODE_ORDER, lambda data: [_mark(mark) for mark in data], "[]")
    ended = fields["state"] != "open"
    reply = _reply if fields["shape"] == "exchange" else _same
    return Node(
        id=span.span_id,
        input_data=take(semconv.INPUT, _same, None),
        output_data=take(semconv.OUTPUT, reply),
        error_data=take(semconv.ERROR, lambda data: data and dict(data)),
        stream=take(semconv.STREAM, dict, "{}"),
        start=marks[0] if marks else None,
        chunk_marks=tuple(marks[1:-1] if ended else marks[1:]),
        end=marks[-1] if ended and len(marks) > 1 else None,
        moments=take(semconv.NODE_MOMENTS, lambda data: tuple(map(_moment, data)), "[]"),
        entropy=take(semconv.ENTROPY, lambda data: tuple(map(_draws, data)), "[]"),
        files=take(semconv.FILES, lambda data: tuple(map(FileState.from_data, data)), "[]"),
        variables=take(semconv.VARIABLES, _variables, "{}"),
        printed=take(semconv.PRINTED, lambda data: tuple(map(_printed, data)), "[]"),
        remarks=tuple(_remark(event) for event in span.events if event.name in _EVENTS),
        attributes=attributes,
        trace_id=span.trace_id,
        span_parent_id=span.parent_span_id,
        start_ns=span.start_ns,
        end_ns=span.end_ns if ended else None,
        trusted=trusted,
        **fields,
    )


def _as_stored(span: SpanData) -> dict[str, Any]:
    """Return a span's attributes without those added on export, which no checksum covers."""
    attributes = dict(span.attributes)
    if (reason := attributes.get(semconv.CONTENT_WITHHELD)) == "size":
        raise WithheldContentError(
            "it was sent without its content, which was too large for the receiver"
        )
    if reason is not None:
        raise WithheldContentError(
            "it was sent without its content. Set PLAYHEAD_EXPORT_CONTENT=true"
        )
    if semconv.CONTENT_CHECKS not in attributes:
        return attributes
    if (damage := integrity.find_damage(span)) is not None:
        raise ValueError(damage)
    added = {semconv.CONTENT_CHECKS, *genai_content.NAMES, *db_attributes.NAMES}.difference(
        integrity.read_checksums(span)
    )
    return {key: value for key, value in attributes.items() if key not in added}


def _span_kind(node: Node) -> SpanKind:
    if node.shape == "exchange" and node.kind == "agent":
        return SpanKind.SERVER
    return SpanKind.CLIENT if node.shape == "exchange" or node.kind == "db" else SpanKind.INTERNAL


def _span_name(node: Node) -> str:
    attributes = node.attributes
    if node.kind == "db":
        return node.name
    if node.kind == "llm":
        return f"{node.name} {attributes.get(semconv.GEN_AI_REQUEST_MODEL, '')}".rstrip()
    if node.kind == "http":
        return str(attributes.get(semconv.HTTP_REQUEST_METHOD, node.name))
    subject = attributes.get(semconv.GEN_AI_DATA_SOURCE_ID, node.name)
    return f"{attributes.get(semconv.GEN_AI_OPERATION_NAME, node.kind)} {subject}"


def _event(remark: Remark) -> EventData:
    attributes = {
        semconv.REMARK_NAME: remark.name,
        semconv.REMARK_VALUE: dumps(remark.data),
        semconv.NODE_LANE: remark.lane,
        semconv.NODE_SITE: remark.site,
    }
    stated = {key: text for key, text in attributes.items() if text}
    return EventData(f"playhead.{remark.kind}", remark.time_ns, stated)


def _remark(event: EventData) -> Remark:
    stated = event.attributes
    try:
        name, data = str(stated[semconv.REMARK_NAME]), values.loads(stated[semconv.REMARK_VALUE])
    except (values.DecodeError, TypeError, ValueError, LookupError) as error:
        raise ValueError(f"its event {event.name} is cut off or malformed") from error
    lane, site = (str(stated.get(key, "")) for key in (semconv.NODE_LANE, semconv.NODE_SITE))
    return Remark(_EVENTS[event.name], name, data, lane, site, event.time_ns)


def _same(data: Any) -> Any:
    return data


def _reply(data: Any) -> Any:
    if data is not None and not (
        isinstance(data["status"], int) and isinstance(data.get("body", data.get("base64")), str)
    ):
        raise TypeError
    return data


def _mark(data: Any) -> Mark:
    return Mark(*map(int, data))


def _moment(data: Any) -> Moment:
    kind, owner, lane, site, delay, mark = data
    return Moment(kind, str(owner), str(lane), str(site), float(delay), _mark(mark))


def _variables(data: Any) -> dict[str, str | None]:
    return {name: None if value is None else str(value) for name, value in dict(data).items()}


def _printed(data: Any) -> Printed:
    order, place, lane, text, how = data
    return Printed(int(order), int(place), str(lane), str(text), how)


def _draws(data: Any) -> Draws:
    source, function, owner, lane, read = data
    return Draws(str(source), str(function), str(owner), str(lane), tuple(read))
