"""Builds the nodes that a fault serves in place of recorded ones."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from http.client import responses

import playhead_semconv as semconv
from playhead import dialects
from playhead.boundary.http import Headers, header
from playhead.envelope import values
from playhead.envelope.node import Node
from playhead.envelope.values import Json
from playhead.recorder.capture.http_response import headers_for_body
from playhead.replayer import http_response
from playhead.replayer.matching.call_matcher import Substitute

_RESPONSE_KEYS = (
    *("gen_ai.response.", "gen_ai.usage.", "gen_ai.output.", "http.response.", "openai.response."),
    *(semconv.HTTP_RESPONSE_HEAD, semconv.ERROR_TYPE),
)


def serve_result(node: Node, data: Json) -> Substitute:
    """Return a substitute for `node` with `data`: an encoded result, or a generator's items."""
    return Substitute(replace(_blank(node), output_data=data))


def serve_error(node: Node, error: BaseException) -> Substitute:
    return then_raise(Substitute(_blank(node)), error)


def then_raise(begun: Substitute, error: BaseException) -> Substitute:
    """Return a substitute that serves the output of `begun`, if any, then raises `error`."""
    failed = replace(
        begun.node,
        state="raised",
        error_data=values.encode_error(error),
        partial=begun.node.output_data is not None,
    )
    return Substitute(failed, error)


def serve_response(
    node: Node, status: int, headers: Headers, chunks: Sequence[bytes], *, chunked: bool = False
) -> Substitute:
    kept = headers_for_body(headers, None, True)
    framed = [pair for pair in kept if pair[0].lower() != "transfer-encoding"]
    length = str(sum(map(len, chunks)))
    framed.append(("transfer-encoding", "chunked") if chunked else ("content-length", length))
    head = {"reason": responses.get(status, ""), "headers": list(map(list, framed))}
    served = http_response.with_head_and_body(_blank(node), status, head, [*filter(None, chunks)])
    dialect = dialects.by_name(node.attributes.get(semconv.DIALECT, ""))
    media_type = header(headers, "content-type")
    return Substitute(http_response.with_reply_attributes(served, dialect, media_type))


def serve_body(node: Node, chunks: Sequence[bytes], *, chunked: bool = False) -> Substitute:
    """Return a substitute with the recorded HTTP status and headers, but another body."""
    head = http_response.response_head(node)
    return serve_response(node, head.status, head.headers, chunks, chunked=chunked)


def content_type(node: Node) -> str:
    return header(http_response.response_head(node).headers, "content-type")


def _blank(node: Node) -> Node:
    """Return a copy of the node without its result, effects or position in the recorded order."""
    return replace(
        node,
        state="returned",
        source="fault",
        output_data=None,
        error_data=None,
        stream={},
        late=False,
        partial=False,
        absorbed_cancel=False,
        start=None,
        chunk_marks=(),
        end=None,
        moments=(),
        entropy=(),
        files=(),
        printed=(),
        remarks=(),
        attributes={k: v for k, v in node.attributes.items() if not k.startswith(_RESPONSE_KEYS)},
    )
