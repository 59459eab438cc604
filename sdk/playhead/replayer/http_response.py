"""Reads the HTTP response that a node holds, and builds nodes that hold other responses."""

from __future__ import annotations

import base64
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any

import playhead_semconv as semconv
from playhead import dialects
from playhead.boundary.http import HttpHead, header
from playhead.dialects.fields import Object, as_object
from playhead.envelope import values
from playhead.envelope.node import Node
from playhead.recorder.capture.http_response import headers_for_body, resize_chunks
from playhead.recorder.capture.input import CapturedCall
from playhead.replayer.matching.pseudonym_bindings import PseudonymBindings

if TYPE_CHECKING:
    from playhead.dialects.writers.wire import EncodedReply


def response_head(node: Node) -> HttpHead:
    stored = values.loads(node.attributes.get(semconv.HTTP_RESPONSE_HEAD, "{}"))
    return HttpHead(
        node.output_data["status"],
        [(str(name), str(value)) for name, value in stored.get("headers", ())],
        stored.get("reason", ""),
        stored.get("version", "HTTP/1.1"),
    )


def as_served(node: Node, bindings: PseudonymBindings) -> tuple[HttpHead, list[bytes]]:
    """Return a response's head and chunks, with bound pseudonyms replaced by real values."""
    head, chunks, text = response_head(node), node.chunks, node.output_data.get("body")
    headers, served = bindings.restore((head.headers, text))
    if headers is not head.headers:
        # Clients encode a header as they see fit, and only ASCII is safe in all of them.
        pairs = zip(headers, head.headers, strict=True)
        head = replace(head, headers=[new if new[1].isascii() else old for new, old in pairs])
    if served is text:
        return head, chunks
    old, new = node.body, served.encode("utf-8", "surrogatepass")
    ends = [0, *accumulate(resize_chunks(list(map(len, chunks)), old, new))]
    length = len(new) if header(head.headers, "content-length") == str(len(old)) else None
    head = replace(head, headers=headers_for_body(head.headers, length, decoded=False))
    return head, [new[start:stop] for start, stop in pairwise(ends)]


def with_response(
    node: Node, status: int, content_type: str, chunks: list[bytes], more: Any = ()
) -> Node:
    """Return a copy of `node` that holds this response. `more` are extra headers, as pairs."""
    headers = {"content-type": content_type, **{name.lower(): each for name, each in more}}
    if "stream" not in content_type:
        headers["content-length"] = str(sum(map(len, chunks)))
    return with_head_and_body(node, status, {"headers": list(map(list, headers.items()))}, chunks)


def with_head_and_body(node: Node, status: int, head: Object, chunks: list[bytes]) -> Node:
    """Return a copy of `node` with this response. `head` is a dict of `headers` and `reason`."""
    whole = b"".join(chunks)
    try:
        content = {"body": whole.decode()}
    except UnicodeDecodeError:
        content = {"base64": base64.b64encode(whole).decode()}
    attributes = {
        **node.attributes,
        semconv.HTTP_RESPONSE_STATUS_CODE: status,
        semconv.HTTP_RESPONSE_HEAD: values.dumps(head),
    }
    return replace(
        node,
        state="returned",
        error_data=None,
        output_data={"status": status, **content},
        stream={"sizes": list(map(len, chunks))},
        attributes=attributes,
    )


def with_reply_attributes(node: Node, dialect: dialects.Dialect | None, content_type: str) -> Node:
    """Return `node` with span attributes, such as token usage, parsed from its model reply."""
    if dialect is None:
        return node
    reply = dialects.read_reply(dialect, node.output_data["status"], content_type, node.body)
    attributes = {**node.attributes, **reply.attributes}
    if reply.streamed and reply.messages:
        attributes[semconv.GEN_AI_OUTPUT_MESSAGES] = values.dumps(reply.messages)
    return replace(node, attributes=attributes)


def write_model_reply(
    dialect: dialects.Dialect, reply: dialects.Reply, call: CapturedCall, vectors: list[Any]
) -> EncodedReply:
    """Encode a model's reply, streamed if `call` asks for that. `vectors` are embeddings."""
    query = as_object(call.data.get("query"))
    return dialects.write_reply(
        dialect,
        reply,
        values.plain(call.data["body"]),
        streamed=bool(call.attributes.get(semconv.GEN_AI_REQUEST_STREAM)),
        path=call.data["path"],
        query="&".join(f"{name}={each}" for name, each in query.items()),
        vectors=vectors,
    )
