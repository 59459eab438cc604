"""Faults in which a reply is damaged in transit: it breaks off, or is not valid JSON."""

from __future__ import annotations

import re

import playhead_semconv as semconv
from playhead.dialects import event_stream
from playhead.envelope.node import GENERATOR_SHAPES
from playhead.replayer.faults.injection import serve_body, serve_error, serve_result, then_raise
from playhead.replayer.faults.kind import FaultKind, FaultTarget
from playhead.replayer.matching.call_matcher import Substitute
from playhead_exporter.redact.content.event_stream import Frame, read_frames, write_frame

_EVENT_END = re.compile(rb"\r?\n\r?\n")
# Clients skip a ping unread, so damage to one would go unnoticed.
_DATA = re.compile(rb'^data: ?(?!\{"type": ?"ping")(\{[^\r\n]*)', re.M)


def _is_stream(target: FaultTarget) -> bool:
    if target.model is not None:
        return target.model.streamed and bool(target.node.body)
    if target.is_span:
        return bool(target.node.attributes.get(semconv.GEN_AI_REQUEST_STREAM))
    return target.is_model and target.node.shape in GENERATOR_SHAPES


def _is_over_http(target: FaultTarget) -> bool:
    return target.model is not None or target.is_span


def _lose(target: FaultTarget) -> Substitute:
    node = target.node
    error = target.failure("lost") or ConnectionError("The connection was lost (an injected fault)")
    if target.is_query:
        return serve_error(node, error)
    if not target.is_exchange:
        items = node.output_data or []
        return then_raise(serve_result(node, items[: len(items) // 2]), error)
    body = node.body
    ends = [found.end() for found in _EVENT_END.finditer(body)]
    if len(ends) > 1 and not event_stream.is_event_stream(body):
        arrived = body[: ends[len(ends) // 2 - 1]]
    else:
        arrived = _half(body)
    return then_raise(serve_body(node, [arrived], chunked=True), error)


def _garble(target: FaultTarget) -> Substitute:
    assert target.model is not None
    node, body = target.node, target.node.body
    if event_stream.is_event_stream(body) and (frames := read_frames(body)[0]):
        middle = frames[len(frames) // 2]
        frames[len(frames) // 2] = Frame(middle.headers, _half(middle.payload))
        chunks = list(map(write_frame, frames))
    elif lines := list(_DATA.finditer(body)):
        start, end = lines[len(lines) // 2].span(1)
        chunks = [body[:start], _half(body[start:end]) + body[end:]]
    else:
        chunks = [_half(body.strip()) or b"{"]
    return serve_body(node, chunks, chunked=target.model.streamed)


def _half(data: bytes) -> bytes:
    """Return the first half of the bytes, without splitting a UTF-8 character."""
    end = len(data) // 2
    while end and data[end] & 0xC0 == 0x80:
        end -= 1
    return data[:end]


CONNECTION_LOST = FaultKind(
    "connection_lost",
    "a model call that is streamed, or a query",
    lambda target: target.is_query or _is_stream(target),
    _lose,
)
INVALID_JSON = FaultKind("invalid_json", "a model call over HTTP", _is_over_http, _garble)
