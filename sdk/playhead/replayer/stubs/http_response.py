"""The response of a recorded exchange, as its caller is to get it."""

from __future__ import annotations

import base64
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any

import playhead_semconv as semconv
from playhead.boundary.http import HttpHead, header
from playhead.envelope import values
from playhead.envelope.node import Node
from playhead.recorder.capture.http_response import fitted, resized
from playhead.replayer.matching.pseudonym_bindings import Bindings


def head_of(node: Node) -> HttpHead:
    stored = values.loads(node.attributes.get(semconv.HTTP_RESPONSE_HEAD, "{}"))
    return HttpHead(
        node.output_data["status"],
        [(str(name), str(value)) for name, value in stored.get("headers", ())],
        stored.get("reason", ""),
        stored.get("version", "HTTP/1.1"),
    )


def as_served(node: Node, bindings: Bindings) -> tuple[HttpHead, list[bytes]]:
    """The head and the chunks, with the program's own values in place of their pseudonyms."""
    head, chunks, text = head_of(node), node.chunks, node.output_data.get("body")
    headers, served = bindings.restore((head.headers, text))
    if headers is not head.headers:
        # Clients encode a header as they see fit, and only ASCII is safe in all of them.
        pairs = zip(headers, head.headers, strict=True)
        head = replace(head, headers=[new if new[1].isascii() else old for new, old in pairs])
    if served is text:
        return head, chunks
    old, new = node.body, served.encode("utf-8", "surrogatepass")
    ends = [0, *accumulate(resized(list(map(len, chunks)), old, new))]
    length = len(new) if header(head.headers, "content-length") == str(len(old)) else None
    head = replace(head, headers=fitted(head.headers, length, decoded=False))
    return head, [new[start:stop] for start, stop in pairwise(ends)]


def answered(
    node: Node, status: int, content_type: str, chunks: list[bytes], more: Any = ()
) -> Node:
    """The node with this response. `more` are headers, as pairs."""
    headers = {"content-type": content_type, **{name.lower(): each for name, each in more}}
    whole = b"".join(chunks)
    if "stream" not in content_type:
        headers["content-length"] = str(len(whole))
    try:
        content = {"body": whole.decode()}
    except UnicodeDecodeError:
        content = {"base64": base64.b64encode(whole).decode()}
    head = {
        semconv.HTTP_RESPONSE_STATUS_CODE: status,
        semconv.HTTP_RESPONSE_HEAD: values.dumps({"headers": list(map(list, headers.items()))}),
    }
    return replace(
        node,
        state="returned",
        error_data=None,
        output_data={"status": status, **content},
        stream={"sizes": list(map(len, chunks))},
        attributes={**node.attributes, **head},
    )
