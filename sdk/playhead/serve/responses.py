"""Turns a recorded exchange into what the server sends."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

import playhead_semconv as semconv
from playhead import dialects
from playhead.boundary.http import Headers, HttpHead, header
from playhead.envelope.node import Node
from playhead.recorder.capture.input import CapturedCall
from playhead_exporter.http_server import Response

_TOKEN = re.compile(r"[!#-'*+.0-9A-Z^-z|~-]+")
_UNSENDABLE = re.compile(r"[^\t -~\xa0-\xff]")
# These headers describe the recorded connection, or the provider's host.
_NOT_SERVED = {
    *("connection", "content-length", "keep-alive", "trailer", "transfer-encoding", "upgrade"),
    *("alt-svc", "date", "server", "set-cookie", "strict-transport-security"),
}


def response(
    head: HttpHead, chunks: list[bytes], base: str, before_hanging_up: Callable[[], object] | None
) -> Response:
    """Return the response for a recorded head and body. `base` is the server's own base path.

    If `before_hanging_up` is given, it is called after the last chunk, and the connection drops.
    """
    headers = _served_headers(head.headers, base)
    content_type = headers.pop("content-type", None)
    if before_hanging_up is not None:
        broken = _then_disconnect(chunks, before_hanging_up)
        return Response(head.status, broken, content_type, headers)
    body = b"".join(chunks) if header(head.headers, "content-length") else iter(chunks)
    return Response(head.status, body, content_type, headers)


def _then_disconnect(chunks: list[bytes], wait: Callable[[], object]) -> Iterator[bytes]:
    yield from chunks
    wait()
    raise ConnectionAbortedError


def _served_headers(recorded: Headers, base: str) -> dict[str, str]:
    names = dict.fromkeys(name.lower() for name, _ in recorded if _TOKEN.fullmatch(name))
    headers = {name: header(recorded, name) for name in names if name not in _NOT_SERVED}
    if location := headers.get("location"):
        # Point a redirect at this server, or the client would reach the real provider.
        parts = urlsplit(location.replace("[", "%5B").replace("]", "%5D"))
        path = parts.path.lstrip("/\\")
        headers["location"] = f"{base}/{path}" + (f"?{parts.query}" if parts.query else "")
    return {name: _UNSENDABLE.sub("?", value) for name, value in headers.items()}


def _form(attributes: Mapping[str, Any]) -> tuple[object, bool]:
    return attributes.get(semconv.DIALECT), bool(attributes.get(semconv.GEN_AI_REQUEST_STREAM))


def in_requested_form(
    node: Node, head: HttpHead, chunks: list[bytes], call: CapturedCall, query: str
) -> tuple[HttpHead, list[bytes], tuple[str, ...]]:
    """Convert a recorded response to the dialect and streaming mode that the new call asks for.

    A client would take a body of the wrong form for an empty answer. Return the head, the chunks,
    and the names of what could not be converted. Raises UnwritableError.
    """
    (old, _), (new, streamed) = forms = _form(node.attributes), _form(call.attributes)
    recorded, asked = dialects.by_name(str(old)), dialects.by_name(str(new))
    if forms[0] == forms[1] or head.status != 200 or not (recorded and asked):
        return head, chunks, ()
    reply = dialects.read_reply(
        recorded, 200, header(head.headers, "content-type"), b"".join(chunks)
    )
    if not (reply.messages and reply.complete) or semconv.ERROR_TYPE in reply.attributes:
        raise dialects.UnwritableError("it is not a whole message")
    written = dialects.write_reply(
        asked, reply, call.data["body"], streamed=streamed, path=call.data["path"], query=query
    )
    head = replace(head, headers=[("content-type", written.content_type)])
    return head, written.chunks, written.left_out
