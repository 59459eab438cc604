"""Repairs the span of an HTTP node after the collector has redacted its body."""

from __future__ import annotations

from dataclasses import replace

import playhead_semconv as semconv
from playhead.envelope import values
from playhead.envelope.node import Node
from playhead.recorder.capture.http_response import headers_for_body, resize_chunks
from playhead.recorder.spans import codec
from playhead_exporter.otlp import SpanData


def repair_response(before: SpanData, after: SpanData) -> SpanData:
    """Return `after` with chunk sizes and headers that fit its new body.

    Without this, a replay or the client would cut the body at its old length.
    """
    if before.attributes.get(semconv.OUTPUT) == after.attributes.get(semconv.OUTPUT):
        return after
    try:
        old, new = _node(before), _node(after)
        if new.shape != "exchange":
            return after
        refitted = {}
        if sizes := old.stream.get("sizes"):
            stream = {**new.stream, "sizes": resize_chunks(sizes, old.body, new.body)}
            refitted[semconv.STREAM] = values.dumps(stream)
        if stated := new.attributes.get(semconv.HTTP_RESPONSE_HEAD):
            head = values.loads(stated)
            length = None if new.partial else len(new.body)
            head["headers"] = headers_for_body(head.get("headers", ()), length, decoded=False)
            refitted[semconv.HTTP_RESPONSE_HEAD] = values.dumps(head)
    except (values.DecodeError, ValueError, TypeError, LookupError, AttributeError):
        return after  # It came malformed, which the reader reports.
    return replace(after, attributes={**after.attributes, **refitted})


def _node(span: SpanData) -> Node:
    # The checksums are computed again after the repair.
    attributes = {k: v for k, v in span.attributes.items() if k != semconv.CONTENT_CHECKS}
    return codec.from_span(replace(span, attributes=attributes), trusted=False)
