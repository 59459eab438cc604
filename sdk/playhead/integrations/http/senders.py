"""What the integration of an HTTP client provides for each request."""

from __future__ import annotations

from typing import Protocol, TypeVar

from playhead.boundary.http import Headers, HttpHead, Transport
from playhead.integrations.http.request_body import Tee
from playhead.integrations.http.response_body import Body, Observer

R = TypeVar("R")


class Request(Transport, Protocol[R]):
    """`R` is the client's own type of response."""

    method: str
    url: str
    headers: Headers
    body: bytes | None
    """None if it is streamed."""

    def tee(self, tee: Tee) -> None:
        """Arrange for a streamed body to pass through `tee` as it is sent."""

    def head(self, response: R) -> HttpHead: ...

    def observe(self, response: R, observer: Observer) -> R:
        """Arrange for the body to pass through `observer` as the caller reads it."""

    def rebuild(self, head: HttpHead, body: Body) -> R:
        """Make the response that the client would have made."""


class Sender(Request[R], Protocol):
    def drain(self) -> bytes:
        """Read a streamed body whole, leaving the request fit to be sent."""

    def send(self) -> R:
        """Send the request, and return once the head of the response is in."""


class AsyncSender(Request[R], Protocol):
    async def drain(self) -> bytes: ...

    async def send(self) -> R: ...


def absolute_url(scheme: str, host: str, port: int | None, target: str) -> str:
    """The URL of a request, from its connection's address and its request line's target."""
    if "://" in target and not target.startswith("/"):  # As a proxy is asked.
        return target
    host = f"[{host}]" if ":" in host and not host.startswith("[") else host
    suffix = "" if port in (None, 443 if scheme == "https" else 80) else f":{port}"
    return f"{scheme}://{host}{suffix}{target}"
