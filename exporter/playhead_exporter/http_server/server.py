"""The server: it checks each request's `Host` and `Origin`, and turns errors into responses."""

import logging
import ssl
from collections.abc import Callable, Collection
from typing import Self

from playhead_exporter.http_server.addresses import Address, is_loopback_host, listening_socket
from playhead_exporter.http_server.messages import Request, RequestRefusedError, Response

_logger = logging.getLogger("playhead")


def _as_text(request: Request, refusal: RequestRefusedError) -> Response:
    body = f"{refusal}\n".encode(errors="backslashreplace")
    return Response(refusal.status, body, headers=refusal.headers)


class Server:
    """An HTTP server that binds when it is created, and serves inside a `with` block.

    `handle` answers each request, on its connection's thread; it raises `ConnectionError` to drop
    the connection. `refuse` builds the response for a `RequestRefusedError`, whether `handle` or
    the server raised it. Cross-origin requests are refused. On loopback, `Host` must name loopback
    or be one of `hosts`. On other addresses `Host` is not checked, so `handle` must authenticate.
    """

    def __init__(
        self,
        address: Address,
        handle: Callable[[Request], Response],
        *,
        refuse: Callable[[Request, RequestRefusedError], Response] = _as_text,
        tls: ssl.SSLContext | None = None,
        hosts: Collection[str] = (),
    ) -> None:
        # Commands that import this package and serve nothing should not pay for cheroot.
        from playhead_exporter.http_server.engine import Engine

        self._handle, self._refuse = handle, refuse
        self._engine = Engine(listening_socket(address), self._respond, tls)
        self.address = Address(*self._engine.bind_addr)
        self.url = f"{'https' if tls else 'http'}://{self.address}"
        self._checks_host = self.address.is_loopback
        self._hosts = {address.host.lower(), *(host.lower() for host in hosts)}

    def start(self) -> None:
        self._engine.start()

    def stop(self, timeout: float = 5.0) -> None:
        """Take no more requests, and give those under way `timeout` seconds to finish."""
        self._engine.drain(timeout)

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _respond(self, request: Request) -> Response:
        try:
            self._check_sender(request)
            return self._handle(request)
        except RequestRefusedError as refusal:
            return self._refuse(request, refusal)
        except (ConnectionError, ssl.SSLError):
            raise
        except Exception as error:
            return self._refuse(request, internal_error(error))

    def _check_sender(self, request: Request) -> None:
        host = request.headers.get("host", "").lower()
        if self._checks_host and not is_loopback_host(host, self._hosts):
            raise RequestRefusedError(
                403, f"The Host {host[:100]!r} is not this server. Use {self.url}."
            )
        origin = request.headers.get("origin")
        if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}"):
            raise RequestRefusedError(
                403, "This server takes no requests from web pages of other origins."
            )


def internal_error(error: Exception) -> RequestRefusedError:
    """Log an unexpected error, and return a 500. Its message is omitted: it may quote a request."""
    message = f"Playhead failed on a request ({type(error).__name__}). Please report this."
    _logger.error(message, exc_info=_logger.isEnabledFor(logging.DEBUG))
    return RequestRefusedError(500, message)
