"""Captures a request to the program's own server."""

from __future__ import annotations

from typing import Any

import playhead_semconv as semconv
from playhead.boundary.inbound import InboundRequest
from playhead.envelope import values
from playhead.envelope.values import Json
from playhead.recorder.capture.http_response import redact_body
from playhead_exporter.redact import Redactor


def capture_request(request: InboundRequest, redactor: Redactor) -> tuple[Json, dict[str, Any]]:
    """Return the redacted input of a request's root, and its attributes."""
    redactor.learn_headers(request.headers)
    path, _, query = redactor.url(f"{request.path}?{request.query}").partition("?")
    binary, text = redact_body(request.body, redactor)
    # A body is measured again when it is replayed, and its old length would hint at its secrets.
    headers = [(k, "" if k == "content-length" else v) for k, v in request.headers]
    data = {
        "method": request.method,
        "path": path,
        "query": query,
        "headers": by_name(redactor.headers(headers)),
        "body": binary if text is None else text,
        "connection": redactor.data(dict(request.connection)),
    }
    return values.encode(data), {semconv.HTTP_REQUEST_METHOD: request.method}


def by_name(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Turn headers, or the pairs of a query or a form, into a dict. A repeated name gets a list."""
    grouped: dict[str, list[Any]] = {}
    for name, value in pairs:
        grouped.setdefault(name, []).append(value)
    return {name: items[0] if len(items) == 1 else items for name, items in grouped.items()}
