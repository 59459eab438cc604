"""Makes the node that is served in a recorded one's place."""

from __future__ import annotations

import base64
from collections.abc import Sequence
from dataclasses import replace
from http.client import responses
from typing import Any

import playhead_semconv as semconv
from playhead import dialects
from playhead.boundary.http import Headers, header
from playhead.envelope import values
from playhead.envelope.node import Node
from playhead.envelope.values import Json
from playhead.recorder.capture.http_response import fitted
from playhead.replayer.faults.kind import Injection
from playhead.replayer.stubs.http_response import head_of

_OF_THE_ANSWER = (
    *("gen_ai.response.", "gen_ai.usage.", "gen_ai.output.", "http.response.", "openai.response."),
    *(semconv.HTTP_RESPONSE_HEAD, semconv.ERROR_TYPE),
)


def returning(node: Node, data: Json) -> Injection:
    """`data` is a function's stored result, or the list of a generator's items."""
    return Injection(replace(_blank(node), output_data=data))


def raising(node: Node, error: BaseException) -> Injection:
    return then_raising(Injection(_blank(node)), error)


def then_raising(begun: Injection, error: BaseException) -> Injection:
    """A stream that fails after what it has given."""
    failed = replace(
        begun.node,
        state="raised",
        error_data=values.encode_error(error),
        partial=begun.node.output_data is not None,
    )
    return Injection(failed, error)


def responding(
    node: Node, status: int, headers: Headers, chunks: Sequence[bytes], *, chunked: bool = False
) -> Injection:
    body = b"".join(chunks)
    framed = [
        pair for pair in fitted(headers, None, True) if pair[0].lower() != "transfer-encoding"
    ]
    framed.append(
        ("transfer-encoding", "chunked") if chunked else ("content-length", str(len(body)))
    )
    head = {"reason": responses.get(status, ""), "headers": list(map(list, framed))}
    blank = _blank(node)
    attributes: dict[str, Any] = {
        **blank.attributes,
        semconv.HTTP_RESPONSE_STATUS_CODE: status,
        semconv.HTTP_RESPONSE_HEAD: values.dumps(head),
    }
    if dialect := dialects.by_name(node.attributes.get(semconv.DIALECT, "")):
        reply = dialects.read_reply(dialect, status, header(headers, "content-type"), body)
        attributes.update(reply.attributes)
        if reply.streamed and reply.messages:
            attributes[semconv.GEN_AI_OUTPUT_MESSAGES] = values.dumps(reply.messages)
    try:
        content = {"body": body.decode()}
    except UnicodeDecodeError:
        content = {"base64": base64.b64encode(body).decode()}
    output, sizes = {"status": status, **content}, [len(chunk) for chunk in chunks if chunk]
    return Injection(
        replace(blank, output_data=output, stream={"sizes": sizes}, attributes=attributes)
    )


def with_body(node: Node, chunks: Sequence[bytes], *, chunked: bool = False) -> Injection:
    """The recorded status and headers, over another body."""
    head = head_of(node)
    return responding(node, head.status, head.headers, chunks, chunked=chunked)


def content_type(node: Node) -> str:
    return header(head_of(node).headers, "content-type")


def _blank(node: Node) -> Node:
    """The same call, with no answer and no place in the recorded order."""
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
        attributes={k: v for k, v in node.attributes.items() if not k.startswith(_OF_THE_ANSWER)},
    )
