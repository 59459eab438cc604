"""Accepts connections, gives each a thread, and stops without dropping a request."""

import logging
import select
import selectors
import socket
import ssl
import threading
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from typing import Any, Self

from playhead_exporter.http_server import bodies
from playhead_exporter.http_server.addresses import Address, is_for_loopback, listening_socket
from playhead_exporter.http_server.messages import Request, RequestRefusedError, Response

_logger = logging.getLogger("playhead")

_MAX_CONNECTIONS = 512
# Longer than clients keep an idle connection (Go: 90 s), so that they are the ones to close it.
_SILENCE_SECONDS = 120.0
_LINGER_SECONDS = 5.0


def _as_text(request: Request, refusal: RequestRefusedError) -> Response:
    body = f"{refusal}\n".encode(errors="backslashreplace")
    return Response(refusal.status, body, headers=refusal.headers)


class Server:
    """Binds when it is made, and serves from `start()` to `stop()`, or inside a `with` block.

    `handle` answers each request, on its connection's thread. `refuse` words each Refusal, whether
    `handle` raised it or the server did. On loopback, `Host` must name loopback or be one of
    `hosts`. Elsewhere the server cannot know its names, so `handle` has to ask for a secret.
    An `Origin` must be the server's own.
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
        self._handle, self._refuse, self._tls = handle, refuse, tls
        self._listener = listening_socket(address)
        self.address = Address(*self._listener.getsockname()[:2])
        self._checks_host = self.address.is_loopback
        self._hosts = {address.host.lower(), *(host.lower() for host in hosts)}
        self._woken, self._wake = socket.socketpair()
        self._changed = threading.Condition()
        # For each connection, whether it is in the middle of a request. The longest idle is first.
        self._busy: dict[socket.socket, bool] = {}
        self._stopping = False
        self._thread = threading.Thread(target=self._accept, name="playhead-http", daemon=True)

    @property
    def url(self) -> str:
        return f"{'https' if self._tls else 'http'}://{self.address}"

    def start(self) -> None:
        self._thread.start()

    def stop(self, patience: float = 5.0) -> None:
        """Take no more requests, and give those under way this many seconds to finish."""
        with self._changed:
            self._stopping = True
            self._changed.notify_all()
        self._wake.close()
        if self._thread.is_alive():
            self._thread.join()
        self._listener.close()
        self._woken.close()
        with self._changed:
            self._changed.wait_for(lambda: not any(self._busy.values()), patience)
            for connection in self._busy:
                _hang_up(connection)

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def _accept(self) -> None:
        self._listener.setblocking(False)
        with selectors.DefaultSelector() as selector:
            selector.register(self._listener, selectors.EVENT_READ)
            selector.register(self._woken, selectors.EVENT_READ)
            while selector.select() and self._make_room():
                try:
                    self._take(self._listener.accept()[0])
                except (OSError, RuntimeError):
                    time.sleep(0.05)  # Descriptors or threads have run out, or the client left.

    def _make_room(self) -> bool:
        with self._changed:
            while len(self._busy) >= _MAX_CONNECTIONS and not self._stopping:
                if idle := next((each for each, busy in self._busy.items() if not busy), None):
                    _hang_up(idle)
                self._changed.wait()
            return not self._stopping

    def _take(self, connection: socket.socket) -> None:
        try:
            connection.settimeout(_SILENCE_SECONDS)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            if self._tls:
                connection = self._tls.wrap_socket(
                    connection, server_side=True, do_handshake_on_connect=False
                )
            self._mark(connection, False)
            threading.Thread(target=self._converse, args=(connection,), daemon=True).start()
        except BaseException:
            self._forget(connection)
            raise

    def _converse(self, connection: socket.socket) -> None:
        try:
            with suppress(OSError):
                if isinstance(connection, ssl.SSLSocket):
                    connection.do_handshake()
                _Conversation(connection, self)
        finally:
            self._forget(connection)

    def _mark(self, connection: socket.socket, busy: bool) -> None:
        with self._changed:
            self._busy.pop(connection, None)
            self._busy[connection] = busy
            self._changed.notify_all()

    def _forget(self, connection: socket.socket) -> None:
        with self._changed:
            self._busy.pop(connection, None)
            connection.close()
            self._changed.notify_all()

    def _answer(self, request: Request) -> Response:
        try:
            self._check_sender(request)
            return self._handle(request)
        except RequestRefusedError as refusal:
            return self._refuse(request, refusal)
        except (ConnectionError, ssl.SSLError):
            raise
        except Exception as error:
            # The message could quote the request.
            fault = f"Playhead failed on a request ({type(error).__name__}). Please report this."
            _logger.error(fault, exc_info=_logger.isEnabledFor(logging.DEBUG))
            return self._refuse(request, RequestRefusedError(500, fault))

    def _check_sender(self, request: Request) -> None:
        host = ",".join(map(str, request.headers.get_all("host", ()))).strip().lower()
        if self._checks_host and not is_for_loopback(host, self._hosts):
            raise RequestRefusedError(
                403, f"The Host {host[:100]!r} is not this server. Use {self.url}."
            )
        for origin in request.headers.get_all("origin", ()):
            if str(origin).strip().lower() not in (f"http://{host}", f"https://{host}"):
                raise RequestRefusedError(
                    403, "This server takes no requests from web pages of other origins."
                )


def _hang_up(connection: socket.socket) -> None:
    with suppress(OSError):
        # An SSLSocket's own method would take its state away from the thread that is reading.
        socket.socket.shutdown(connection, socket.SHUT_RDWR)


class _Conversation(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    error_content_type = "text/plain; charset=utf-8"
    error_message_format = "%(message)s\n"
    timeout = _SILENCE_SECONDS

    def __init__(self, connection: socket.socket, owner: Server) -> None:
        self._owner, self._unread = owner, False
        super().__init__(connection, ("", 0), owner)  # type: ignore[arg-type]

    def version_string(self) -> str:
        return "playhead"

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def _serve(self) -> None:
        self._owner._mark(self.connection, True)
        self._unread = bodies.has_body(self.headers)
        path, _, query = self.path.partition("?")
        request = Request(self.command, path, query, self.headers, self._read, self._is_gone)
        response = self._owner._answer(request)
        self.close_connection |= self._unread or self._owner._stopping
        self._send(response)
        if self._unread:
            self._linger()
        self._owner._mark(self.connection, False)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_OPTIONS = _serve

    def _read(self, limit: int) -> bytes:
        body = bodies.read_body(self.rfile, self.headers, limit)
        self._unread = False
        return body

    def _is_gone(self) -> bool:
        try:
            poll = select.poll()
            poll.register(self.connection, select.POLLIN)
            return bool(poll.poll(0)) and not socket.socket.recv(
                self.connection, 1, socket.MSG_PEEK
            )
        except (OSError, ValueError):
            return True

    def _send(self, response: Response) -> None:
        body, has_body = response.body, response.status not in (204, 304)
        chunked = not isinstance(body, bytes) and self.request_version != "HTTP/1.0"
        self.send_response(response.status)
        if response.content_type:
            self.send_header("Content-Type", response.content_type)
        for name, value in response.headers.items():
            self.send_header(name, value)
        if isinstance(body, bytes):
            if has_body:
                self.send_header("Content-Length", str(len(body)))
        elif not chunked:
            self.close_connection = True
        elif has_body:
            self.send_header("Transfer-Encoding", "chunked")
        if self.close_connection:
            self.send_header("Connection", "close")
        self.end_headers()
        if self.command == "HEAD" or not has_body:
            return
        try:
            for piece in filter(None, [body] if isinstance(body, bytes) else body):
                self.wfile.write(b"%x\r\n%b\r\n" % (len(piece), piece) if chunked else piece)
        except Exception as error:
            raise ConnectionAbortedError from error
        if chunked:
            self.wfile.write(b"0\r\n\r\n")

    def _linger(self) -> None:
        """Closing with input unread resets the connection, and the client misses the answer."""
        deadline = time.monotonic() + _LINGER_SECONDS
        self._owner._mark(self.connection, False)
        socket.socket.shutdown(self.connection, socket.SHUT_WR)
        while (left := deadline - time.monotonic()) > 0:
            self.connection.settimeout(left)
            if not self.connection.recv(1 << 16):
                break
