"""Descriptions of HTTP requests and responses that do not depend on the client library."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

Headers = Sequence[tuple[str, str]]
TransportFailure = Literal["timeout", "lost"]


class Transport(Protocol):
    """Describes how a client's connection fails, so that an injected fault can imitate it."""

    def failure(self, how: TransportFailure) -> Exception:
        """Return the error that the client raises on a timeout, or when a chunked body is cut."""

    def read_timeout(self) -> float | None:
        """Return the client's read timeout in seconds."""


@dataclass(frozen=True, slots=True)
class HttpRequest:
    """The request of an HTTP exchange, as the `input` of a `Call`."""

    method: str
    url: str
    headers: Headers
    body: Callable[[], Any]
    """Returns the parsed body, encoded as JSON data by `envelope.values`."""
    dialect: str | None = None
    transport: Transport | None = None


@dataclass(frozen=True, slots=True)
class HttpHead:
    """A response's status and headers. It is an exchange's first chunk; body bytes follow."""

    status: int
    headers: Headers
    reason: str = ""
    version: str = "HTTP/1.1"
    coding: Literal["wire", "decoded", "kept"] = "wire"
    """Who decompresses the body: the client later (`wire`) or earlier (`decoded`), or nobody."""


def header(headers: Headers, name: str) -> str:
    """Return a header's values, joined by commas. `name` must be in lower case."""
    return ", ".join([value for key, value in headers if key.lower() == name])
