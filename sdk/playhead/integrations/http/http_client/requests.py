"""Collects the pieces of an `http.client` request, and records or replays it as an exchange."""

from __future__ import annotations

import socket
import ssl
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from http.client import HTTPS_PORT, HTTPResponse, IncompleteRead
from types import SimpleNamespace
from typing import Any

from playhead.boundary.http import Headers, HttpHead, TransportFailure, header
from playhead.boundary.scope import NULL_SCOPE, active_node, active_scope
from playhead.integrations.http import trace_context
from playhead.integrations.http.exchange import Exchange, unobserved
from playhead.integrations.http.http_client.body import ObservedFile, Unchunker
from playhead.integrations.http.http_client.sockets import UnopenedSocket, seconds_of
from playhead.integrations.http.recorded_socket import RecordedSocket
from playhead.integrations.http.request_body import Tee, Upload
from playhead.integrations.http.response_body import BodyObserver, BodyReader
from playhead.integrations.http.senders import absolute_url

# `urlopen` wraps an error in `URLError` only if it happens while sending. So such an error is
# recorded with this mark, which is removed before the program sees it.
_IN_SENDING = "_playhead_in_sending"
_ONLY_IN_SENDING = (ConnectionRefusedError, socket.gaierror, ssl.SSLCertVerificationError)

pending: weakref.WeakKeyDictionary[Any, PendingRequest] = weakref.WeakKeyDictionary()
"""For each connection, the request whose response has not been fetched yet."""


class _BaseRequest:
    """The parts of the `ClientRequest` protocol that depend only on the connection."""

    method: str
    headers: Headers = ()
    body: bytes | None = b""

    def __init__(self, connection: Any, target: str) -> None:
        self._connection = weakref.ref(connection)
        host, port = connection.host, connection.port
        if connection._tunnel_host:
            host, port = connection._tunnel_host, connection._tunnel_port
        scheme = "https" if connection.default_port == HTTPS_PORT else "http"
        self.url = absolute_url(scheme, str(host), port, target)

    @property
    def connection(self) -> Any:
        return self._connection()

    def tee(self, tee: Tee) -> None:
        """Do nothing: `PendingRequest.write` collects the body as the program sends it."""

    def read_timeout(self) -> float | None:
        sock = self.connection.sock
        return seconds_of(self.connection.timeout if sock is None else sock.gettimeout())

    def failure(self, how: TransportFailure) -> Exception:
        if how == "lost":
            return IncompleteRead(b"")
        secure = self.connection.default_port == HTTPS_PORT
        return TimeoutError("The read operation timed out" if secure else "timed out")


class ConnectRequest(_BaseRequest):
    """Represents opening a connection as a `CONNECT` exchange with an empty response."""

    method = "CONNECT"

    def __init__(self, connection: Any) -> None:
        super().__init__(connection, "/")

    def head(self, response: None) -> HttpHead:
        return HttpHead(200, (), "Connected")

    def observe(self, response: None, observer: BodyObserver) -> None:
        observer.finish()

    def rebuild(self, head: HttpHead, body: BodyReader) -> None:
        while body.read():
            pass
        self.connection.sock = self.connection.sock or UnopenedSocket(self.connection)


class PendingRequest(_BaseRequest):
    """An `http.client` request, from just before its headers go out until `getresponse()`."""

    def __init__(self, connection: Any) -> None:
        first, *lines = (line.decode("latin-1") for line in connection._buffer or [b""])
        self.method, _, rest = first.partition(" ")
        target = rest.rpartition(" ")[0]
        super().__init__(connection, target if "://" in target else "/" + target.removeprefix("/"))
        self.headers = [(name, value) for name, _, value in (x.partition(": ") for x in lines)]
        self.body = None
        self.busy = False
        self._upload = Upload(self.headers)
        length = header(self.headers, "content-length").strip()
        self._length = int(length) if length.isdecimal() else 0
        is_chunked = "chunked" in header(self.headers, "transfer-encoding").lower()
        self._chunks = Unchunker() if is_chunked else None
        self._is_whole = self._is_head_written = False
        self._offline = (active_scope() or NULL_SCOPE).offline
        self._buffered: list[Callable[[], None]] = []
        self._exchange: Exchange[HTTPResponse] | None = None
        self._fetch: Callable[[], HTTPResponse] | None = None

    def add_trace_headers(self) -> None:
        """Add trace context to the head that is about to go out, but not to `headers`."""
        if added := trace_context.headers_for(active_node(), self.url, self.headers):
            lines, names = self.connection._buffer, [name.encode() for name in added]
            lines[1:] = [x for x in lines[1:] if x.partition(b":")[0].lower() not in names]
            lines += (f"{name}: {value}".encode() for name, value in added.items())

    def expect(self, body: Any, *, is_content: bool) -> None:
        """Store `body` if it is complete. `is_content` says that it is not yet chunk-encoded."""
        data = b"" if body is None else as_bytes(body)
        if data is None:
            return
        if self._chunks is None:
            self._is_whole = len(data) >= self._length
        else:
            self._is_whole = is_content and body is not None
        if self._is_whole:
            self.body = data

    def write(self, data: bytes, send: Callable[[bytes], None]) -> None:
        if self._is_head_written and not self._is_whole:
            self._collect(data)
        self._is_head_written = True
        self._buffered.append(partial(send, data))
        if self._exchange is None and (self._is_whole or self._failed_here_when_recorded()):
            self._begin()
        self._flush()

    def response(self, fetch: Callable[[], HTTPResponse]) -> HTTPResponse:
        if self._exchange is None:
            self._is_whole = True  # No more of the body will come.
            self._finish_upload()
        exchange = self._exchange or self._begin()
        self._flush()
        connection, self._fetch = self.connection, fetch
        del pending[connection]
        self._exchange = None
        try:
            return exchange.response(fetch)
        except ConnectionError:
            connection.close()  # As `getresponse` does.
            raise
        finally:
            self._fetch = None

    def abandon(self) -> None:
        """End the node of a request whose response the program will never fetch."""
        pending.pop(self.connection, None)
        self.__del__()

    def __del__(self) -> None:
        exchange = vars(self).get("_exchange")
        if exchange is not None and exchange.call_scope is not None:
            exchange.call_scope.closed()

    def _collect(self, data: bytes) -> None:
        if self._chunks is None:
            self._upload.add(data)
            self._is_whole = 0 < self._length <= self._upload.size
        else:
            try:
                self._upload.add(self._chunks.feed(data))
                self._is_whole = self._chunks.complete
            except ValueError:  # Leave it to the server to reject the malformed chunk.
                self._chunks, self._length = None, 0
                self._upload.add(data)
        if self._is_whole:
            self._finish_upload()

    def _finish_upload(self) -> None:
        self._upload.finish()
        self.body = self._upload.whole()

    def _failed_here_when_recorded(self) -> bool:
        """Return whether this request failed when recorded, so must not wait for its body."""
        is_head = self._offline and len(self._buffered) == 1
        return is_head and Exchange(self, self._upload).failed_when_recorded()

    def _begin(self) -> Exchange[HTTPResponse]:
        self._exchange = exchange = Exchange(self, self._upload)
        exchange.begin()
        stub = None if exchange.call_scope is None else exchange.call_scope.stub
        error = None if stub is None else stub.first_error()
        is_marked = error is not None and _IN_SENDING in vars(error)
        if is_marked or isinstance(error, _ONLY_IN_SENDING):
            del pending[self.connection]
            try:
                exchange.response(_never)
            except BaseException as served:
                vars(served).pop(_IN_SENDING, None)
                raise
        if exchange.is_answered and self.connection.sock is None:
            self.connection.sock = UnopenedSocket(self.connection)
        return exchange

    def _flush(self) -> None:
        """Send the buffered writes, or drop them if stubbed. Keep them while that is undecided."""
        exchange = self._exchange
        if exchange is None and self._offline:
            return
        held, self._buffered = self._buffered, []
        if exchange is not None and exchange.is_answered:
            return
        with self._sending(), unobserved() if exchange is None else exchange.real_request():
            for send in held:
                send()

    @contextmanager
    def _sending(self) -> Iterator[None]:
        self.busy = True
        try:
            yield
        except BaseException as error:
            if self._exchange is None:
                self._exchange = Exchange(self, self._upload)
                self._exchange.begin()
            vars(error)[_IN_SENDING] = True
            self._exchange.failed(error)
            del vars(error)[_IN_SENDING]
            pending.pop(self.connection, None)
            raise
        finally:
            self.busy = False

    def head(self, response: HTTPResponse) -> HttpHead:
        version = "HTTP/1.0" if response.version == 10 else "HTTP/1.1"
        return HttpHead(response.status, response.getheaders(), response.reason, version, "kept")

    def observe(self, response: HTTPResponse, observer: BodyObserver) -> HTTPResponse:
        if response.length == 0:
            observer.finish()
        else:
            vars(response)["fp"] = ObservedFile(response, observer)
        return response

    def rebuild(self, head: HttpHead, body: BodyReader) -> HTTPResponse:
        """Build a recorded response with the real `getresponse`, which updates the connection."""
        assert self._fetch is not None
        connection, wire = self.connection, RecordedSocket(head, body)
        # Closing this temporary socket must leave the body open, as it does with a real one.
        served = SimpleNamespace(makefile=lambda *_, **__: wire, close=lambda: None)
        sock, connection.sock = connection.sock, served
        try:
            response = self._fetch()
        finally:
            if connection.sock is not None:
                connection.sock = sock
            elif sock is not None:
                sock.close()
        wire.begin_body(response.length, chunked=bool(response.chunked))
        return response


def _never() -> HTTPResponse:
    raise AssertionError("a stub needs no server")


def as_bytes(data: Any) -> bytes | None:
    try:
        return data if type(data) is bytes else bytes(memoryview(data))
    except TypeError:
        return None
