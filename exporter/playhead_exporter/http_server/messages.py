"""What a server's handler takes and gives."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from email.message import Message


class RequestRefusedError(Exception):
    """Raise it in a handler to answer with this status."""

    def __init__(self, status: int, message: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(message)
        self.status, self.headers = status, dict(headers or {})


@dataclass(frozen=True, slots=True)
class Request:
    method: str
    path: str
    """As it was sent: still percent-encoded."""
    query: str
    headers: Message
    read: Callable[[int], bytes]
    """Gives the body, decompressed, given the most bytes to take. Call it once. Raises Refusal."""
    is_gone: Callable[[], bool] = lambda: False
    """Whether the client has hung up, once its body has been read. It never waits."""

    @property
    def media_type(self) -> str:
        """The content type, in lower case and without its parameters."""
        return str(self.headers.get("content-type", "")).partition(";")[0].strip().lower()


@dataclass(frozen=True, slots=True)
class Response:
    status: int = 200
    body: bytes | Iterable[bytes] = b""
    """An iterable is sent chunk by chunk. If it raises, the client sees the connection drop."""
    content_type: str | None = "text/plain; charset=utf-8"
    headers: Mapping[str, str] = field(default_factory=dict)
