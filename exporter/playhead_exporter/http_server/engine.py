"""Adapts cheroot, which accepts connections, parses requests and writes responses.

Two of its defaults are replaced, since each lets a few slow clients block all others. Each
connection gets its own thread, instead of one from a fixed pool. The TLS handshake runs on that
thread, instead of on the one that accepts connections.
"""

import logging
import os
import select
import socket
import ssl
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from http.client import responses as reason_phrases
from types import SimpleNamespace
from typing import Any

from cheroot import server as cheroot

from playhead_exporter.http_server import bodies
from playhead_exporter.http_server.messages import Request, Response

_logger = logging.getLogger("playhead")

_MAX_CONNECTIONS = 512
_LINGER_SECONDS = 5.0


class _Headers(dict[bytes, bytes]):
    """Joins the values of a repeated header, where cheroot would keep only the last `Host`, say."""

    def __setitem__(self, name: bytes, value: bytes) -> None:
        already_joined = cheroot.comma_separated_headers  # type: ignore[attr-defined]
        if name in self and name not in already_joined:
            value = b"%b, %b" % (self[name], value)
        super().__setitem__(name, value)


class _HttpRequest(cheroot.HTTPRequest):
    def __init__(self, server: "Engine", connection: "_Connection") -> None:
        # Strict mode refuses `//v1/traces`, which a client makes of a base URL that ends in `/`.
        super().__init__(server, connection, strict_mode=False)
        self.inheaders = _Headers()


class _Connection(cheroot.HTTPConnection):
    RequestHandlerClass = _HttpRequest

    def __init__(self, server: "Engine", sock: socket.socket, makefile: Any) -> None:
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if server.tls:
            sock = server.tls.wrap_socket(sock, server_side=True, do_handshake_on_connect=False)
        super().__init__(server, sock, makefile)
        # cheroot's writer copies all that is left of a large body after each partial send.
        self.wfile = SimpleNamespace(write=sock.sendall)

    def serve(self) -> None:
        try:
            with suppress(OSError):
                if isinstance(self.socket, ssl.SSLSocket):
                    self.socket.do_handshake()
                while self.communicate():  # type: ignore[no-untyped-call]
                    pass
        finally:
            self.server.discard(self)

    def hang_up(self, how: int = socket.SHUT_RDWR) -> None:
        with suppress(OSError):
            # An SSLSocket's own method would take its state away from the thread that is reading.
            socket.socket.shutdown(self.socket, how)

    def has_disconnected(self) -> bool:
        try:
            poll = select.poll()
            poll.register(self.socket, select.POLLIN)
            return bool(poll.poll(0)) and not socket.socket.recv(self.socket, 1, socket.MSG_PEEK)
        except (OSError, ValueError):
            return True

    def discard_input(self) -> None:
        """Drain the input: closing with unread data sends a TCP reset, which loses the response."""
        deadline = time.monotonic() + _LINGER_SECONDS
        self.hang_up(socket.SHUT_WR)
        with suppress(OSError):
            while (left := deadline - time.monotonic()) > 0:
                self.socket.settimeout(left)
                if not self.socket.recv(1 << 16):
                    break


class _Gateway(cheroot.Gateway):
    """Passes one of cheroot's requests to the handler, and its response back."""

    def respond(self) -> None:
        req, connection = self.req, self.req.conn
        req.server.mark(connection, busy=True)
        self._headers = {
            name.decode("latin-1").lower(): value.decode("latin-1")
            for name, value in req.inheaders.items()
        }
        self._unread = bodies.has_body(self._headers)
        path, _, query = req.uri.decode("latin-1").partition("?")
        path = f"/{path.lstrip('/')}" if path.startswith("/") else path
        method, is_gone = req.method.decode("latin-1"), connection.has_disconnected
        try:
            request = Request(method, path, query, self._headers, self._read, is_gone)
            self._send(req.server.handle(request))
        except Exception:
            # Drop the connection, and keep cheroot from finishing the response or sending a 500.
            req.close_connection, req.sent_headers, req.chunked_write = True, True, False
            return
        req.server.mark(connection, busy=False)
        if self._unread:
            connection.discard_input()

    def _read(self, limit: int) -> bytes:
        # cheroot's own reader of chunks holds a whole chunk, or line, before it checks any limit.
        stream = self.req.conn.rfile if self.req.chunked_read else self.req.rfile
        body = bodies.read_body(stream, self._headers, limit)
        self._unread = False
        return body

    def _send(self, response: Response) -> None:
        req, status, body = self.req, response.status, response.body
        if status in (205, 413) and not isinstance(body, bytes):
            body = b"".join(body)  # cheroot does not send these in chunks.
        has_body = status not in (204, 304)
        headers = {"Content-Type": response.content_type} if response.content_type else {}
        if has_body and isinstance(body, bytes):
            headers["Content-Length"] = str(len(body))
        req.status = f"{status} {reason_phrases.get(status, '')}".encode()
        for name, value in (*headers.items(), *response.headers.items()):
            req.outheaders.append((name.encode("latin-1"), value.encode("latin-1")))
        req.close_connection |= self._unread
        req.ensure_headers_sent()
        if has_body and req.method != b"HEAD":
            for piece in filter(None, [body] if isinstance(body, bytes) else body):
                req.write(piece)
        if req.chunked_write:  # Ended here, while the connection still counts as busy.
            req.chunked_write = False
            req.write(b"0\r\n\r\n")


class Engine(cheroot.HTTPServer):
    """Serves a listening socket. If `handle` raises, the client's connection is dropped."""

    ConnectionClass = _Connection
    request_queue_size = socket.SOMAXCONN
    max_request_header_size = 128 << 10
    # Longer than clients keep an idle connection (Go: 90 s), so that they are the ones to close it.
    timeout = 120
    # How often the accepting thread checks whether to stop.
    expiration_interval = 0.05

    def __init__(
        self,
        listener: socket.socket,
        handle: Callable[[Request], Response],
        tls: ssl.SSLContext | None,
    ) -> None:
        super().__init__(listener.getsockname()[:2], _Gateway, server_name="playhead")
        self.requests.min = 0  # The pool is not used.
        self._listener, self.handle, self.tls = listener, handle, tls
        self._changed = threading.Condition()
        # For each connection, whether it is in the middle of a request. The longest idle is first.
        self._busy: dict[_Connection, bool] = {}

    def start(self) -> None:
        # With this variable of systemd's set, cheroot would serve descriptor 3, whatever that is.
        activation = os.environ.pop("LISTEN_PID", None)
        try:
            self.prepare()
        finally:
            if activation is not None:
                os.environ["LISTEN_PID"] = activation
        threading.Thread(target=self.serve, name="playhead-http", daemon=True).start()

    def drain(self, timeout: float) -> None:
        """Stop listening, wait up to `timeout` for active requests, then close all connections."""
        self.stop()
        self._listener.close()
        with self._changed:
            self._changed.wait_for(lambda: not any(self._busy.values()), timeout)
            for connection in self._busy:
                connection.hang_up()

    def bind(self, family: int, type: int, proto: int = 0) -> None:
        self.socket = self._listener

    def process_conn(self, conn: _Connection) -> None:
        """Serve a connection on a new thread. If too many are open, close the longest idle one."""
        with self._changed:
            while len(self._busy) >= _MAX_CONNECTIONS and self.ready:
                if idle := next((each for each, busy in self._busy.items() if not busy), None):
                    idle.hang_up()
                self._changed.wait(self.expiration_interval)
            self._busy[conn] = False
        try:
            threading.Thread(target=conn.serve, daemon=True).start()
        except RuntimeError:
            self.discard(conn)
            raise

    def mark(self, connection: _Connection, *, busy: bool) -> None:
        with self._changed:
            del self._busy[connection]
            self._busy[connection] = busy
            self._changed.notify_all()

    def discard(self, connection: _Connection) -> None:
        with self._changed:
            del self._busy[connection]
            with suppress(OSError), connection.socket:
                connection.close()
            self._changed.notify_all()

    def error_log(self, msg: str = "", level: int = 0, traceback: bool = False) -> None:
        _logger.debug("cheroot: %s", msg, exc_info=traceback)  # It could quote a request.
        # When descriptors or threads have run out, cheroot would accept again without a pause.
        time.sleep(self.expiration_interval)
