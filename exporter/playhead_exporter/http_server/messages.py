"""The request that a server's handler receives, and the response or error that it answers with."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field


class RequestRefusedError(Exception):
    """Raised by a handler to answer with this status, message and headers."""

    def __init__(self, status: int, message: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(message)
        self.status, self.headers = status, dict(headers or {})


@dataclass(frozen=True, slots=True)
class Request:
    method: str
    path: str
    """The URL's path, still percent-encoded."""
    query: str
    headers: Mapping[str, str]
    """The headers, by lower-case name. The values of a repeated one are joined with commas."""
    read: Callable[[int], bytes]
    """Call once, with a size limit, to get the decompressed body. Raises RequestRefusedError."""
    is_gone: Callable[[], bool] = lambda: False
    """Returns, without waiting, whether the client has disconnected. Read the body first."""

    @property
    def media_type(self) -> str:
        """The content type, in lower case and without its parameters."""
        return self.headers.get("content-type", "").partition(";")[0].strip().lower()


@dataclass(frozen=True, slots=True)
class Response:
    status: int = 200
    body: bytes | Iterable[bytes] = b""
    """An iterable is sent chunk by chunk. If it raises, the client sees the connection drop."""
    content_type: str | None = "text/plain; charset=utf-8"
    headers: Mapping[str, str] = field(default_factory=dict)
