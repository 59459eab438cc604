"""One request and its response, whether they pass through ASGI or WSGI."""

from __future__ import annotations

import contextlib
import json
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from playhead.boundary.http import Headers, HttpHead, header
from playhead.boundary.inbound import MAX_REQUEST_BYTES, InboundRequest
from playhead.boundary.scope import Call, CallScope
from playhead.envelope.node import Node, Shape
from playhead.integrations.servers import applications

_MAX_HELD_BYTES = 1 << 20
_SCALARS = (str, int, float, bool, type(None))


class Exchange(ABC):
    """An `Inbound` for a request. Set `app` and `_body` first, and `root` once it is open."""

    form = "request"
    shape: Shape = "exchange"
    protocol: str
    app: object
    root: CallScope
    pattern: str | None = None
    """The pattern that the path matched, once it is known. `route` is asked until then."""
    has_client_left = False
    _body: list[bytes]
    _size = 0
    _headers: Sequence[Any] = ()

    @abstractmethod
    def request(self, body: bytes) -> InboundRequest: ...

    @abstractmethod
    def route(self) -> str | None:
        """Return the pattern that the path matched, such as `/orders/{id}`, if it is known."""

    def describe(self) -> Call:
        request = self.request(b"".join(self._body))
        return Call(
            "agent",
            f"{request.method} {self.pattern or self.route() or request.path}",
            request,
            "exchange",
        )

    def entry_point(self) -> Mapping[str, str]:
        return applications.entry_point_of(self.app)

    def carrier(self) -> Mapping[str, str]:
        return dict(self.request(b"").headers)

    def add_to_body(self, data: bytes) -> None:
        self._size += len(data)
        if self._size <= MAX_REQUEST_BYTES:
            self._body.append(data)
        elif self._size - len(data) <= MAX_REQUEST_BYTES:
            self._body.clear()
            self.root.unsupported(f"a request body of over {MAX_REQUEST_BYTES >> 20} MB")

    def respond(self, status: int, headers: Sequence[Any]) -> None:
        self._headers = headers
        self.root.hold_chunk(lambda: HttpHead(status, self.as_text(headers)))

    def add_chunk(self, data: bytes) -> None:
        if type(data) is bytes and len(data) < _MAX_HELD_BYTES:
            self.root.hold_chunk(lambda: data)
        else:
            self.root.chunk(data)

    @staticmethod
    def as_text(headers: Sequence[Any]) -> Headers:
        """Convert headers from the protocol's form."""
        return headers

    def is_keep_alive(self, chunk: bytes) -> bool:
        """Return whether a chunk is only a comment in an event stream, which clients ignore."""
        is_stream = "text/event-stream" in header(self.as_text(self._headers), "content-type")
        return is_stream and all(line.startswith(b":") for line in chunk.splitlines() if line)

    def end(self, error: BaseException | None = None) -> None:
        """End the run, once the tasks and threads that the request started have ended."""
        root = self.root
        if self.has_client_left and _is_due_to_the_client(error):
            root.after_background(root.closed)
        elif error is None:
            root.after_background(partial(root.returned, None))
        else:
            root.after_background(partial(root.raised, error))


def _is_due_to_the_client(error: BaseException | None) -> bool:
    """Frameworks turn a lost connection into one of these errors, a cancellation, or nothing."""
    is_lost = isinstance(error, OSError) or type(error).__name__ == "ClientDisconnect"
    return is_lost or not isinstance(error, Exception)


def added_by_middleware(added: Mapping[str, Any]) -> dict[str, Any]:
    """Return a copy of the plain values that middleware around the application has given it.

    Any other container may be one that all requests share, with other users' data in it.
    """
    copied = {}
    for name, value in added.items():
        if type(value) in _SCALARS:
            copied[name] = value
        elif name in ("session", "user", "auth") and isinstance(value, dict | list):
            with contextlib.suppress(TypeError, ValueError, RecursionError):
                copied[name] = json.loads(json.dumps(value))
    return copied


def recorded_request(root: Node) -> InboundRequest:
    """Return the request that a run's root holds."""
    stored: dict[str, Any] = root.input
    body = b"".join(
        piece.encode("utf-8", "surrogatepass") if isinstance(piece, str) else piece
        for piece in _as_list(stored["body"])
    )
    headers = [
        (name, str(len(body)) if name == "content-length" else value)
        for name, value in _pairs(stored["headers"])
    ]
    if cookies := _pairs(stored.get("cookies", {})):
        headers.append(("cookie", "; ".join(f"{k}={v}" if k else v for k, v in cookies)))
    return InboundRequest(
        stored["method"], stored["path"], stored["query"], headers, body, stored["connection"]
    )


def _pairs(by_name: Mapping[str, Any]) -> list[tuple[str, str]]:
    return [(name, value) for name, values in by_name.items() for value in _as_list(values)]


def _as_list(stored: Any) -> list[Any]:
    return stored if isinstance(stored, list) else [stored]
