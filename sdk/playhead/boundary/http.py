"""An HTTP exchange, as any client's integration describes it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

Headers = Sequence[tuple[str, str]]
Failure = Literal["timeout", "lost"]


class Transport(Protocol):
    """How the client's connection fails, for a fault to do the same."""

    def failure(self, how: Failure) -> Exception:
        """Its error when no reply comes in time, or when a chunked body breaks off."""

    def read_timeout(self) -> float | None:
        """The seconds that it waits for a reply."""


@dataclass(frozen=True, slots=True)
class HttpRequest:
    """The input of an exchange."""

    method: str
    url: str
    headers: Headers
    body: Callable[[], Any]
    """Gives the parsed content, as the value codec stores it."""
    dialect: str | None = None
    transport: Transport | None = None


@dataclass(frozen=True, slots=True)
class HttpHead:
    """The first chunk of an exchange. The rest are the bytes of the body."""

    status: int
    headers: Headers
    reason: str = ""
    version: str = "HTTP/1.1"
    coding: Literal["wire", "decoded", "kept"] = "wire"
    """Whether the client will undo the chunks' `Content-Encoding`, has done so, or never does."""


def header(headers: Headers, name: str) -> str:
    """A header's values, joined. `name` is in lower case."""
    return ", ".join([value for key, value in headers if key.lower() == name])
