"""The protocols that a hook on an HTTP client implements, and what those hooks share."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Protocol, TypeVar

from playhead.boundary.http import Headers, HttpHead, Transport
from playhead.integrations.http.request_body import Tee
from playhead.integrations.http.response_body import BodyObserver, BodyReader

R = TypeVar("R")


class ClientRequest(Transport, Protocol[R]):
    """An adapter for one request of an HTTP client. `R` is the client's response type."""

    method: str
    url: str
    headers: Headers
    body: bytes | None
    """The request body, or None if it is streamed."""

    def tee(self, tee: Tee) -> None:
        """Arrange for a streamed body to pass through `tee` as it is sent."""

    def head(self, response: R) -> HttpHead: ...

    def observe(self, response: R, observer: BodyObserver) -> R:
        """Return `response`, changed so that `observer` records its body as it is read."""

    def rebuild(self, head: HttpHead, body: BodyReader) -> R:
        """Build the client's own response object from a recorded head and body."""


class Sender(ClientRequest[R], Protocol):
    def drain(self) -> bytes:
        """Read and return a whole streamed body, leaving the request ready to be sent."""

    def send(self, added: dict[str, str]) -> R:
        """Send the request with these headers too. Return once the response's have arrived."""


class AsyncSender(ClientRequest[R], Protocol):
    async def drain(self) -> bytes: ...

    async def send(self, added: dict[str, str]) -> R: ...


def absolute_url(scheme: str, host: str, port: int | None, target: str) -> str:
    """Build a request's URL from its connection's address and its request line's target."""
    if "://" in target and not target.startswith("/"):  # A request to a proxy has the full URL.
        return target
    host = f"[{host}]" if ":" in host and not host.startswith("[") else host
    suffix = "" if port in (None, 443 if scheme == "https" else 80) else f":{port}"
    return f"{scheme}://{host}{suffix}{target}"


def decode_headers(raw: Iterable[tuple[bytes, bytes]]) -> list[tuple[str, str]]:
    return [(name.decode("latin-1"), value.decode("latin-1")) for name, value in raw]


def latin_1(text: str) -> bytes:
    return text.encode("latin-1", "replace")
