"""Observes a request to a WSGI application, and hands it a recorded one."""

from __future__ import annotations

import io
import os
import sys
import weakref
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from typing import Any
from urllib.parse import quote, unquote

from playhead.boundary import inbound
from playhead.boundary.http import Headers
from playhead.boundary.inbound import InboundReplay, InboundRequest
from playhead.boundary.scope import CallEvent, run_in
from playhead.boundary.waits import wait_turn
from playhead.integrations.servers.exchange import Exchange, added_by_middleware, recorded_request

Environ = dict[str, Any]
App = Callable[[Environ, Callable[..., Any]], Iterable[bytes]]

_CONNECTION = (
    *("wsgi.url_scheme", "SCRIPT_NAME", "SERVER_NAME", "SERVER_PORT", "SERVER_PROTOCOL"),
    *("REMOTE_ADDR", "REMOTE_USER"),
)
_BARE_HEADERS = ("CONTENT_TYPE", "CONTENT_LENGTH")
_SERVERS = ("wsgi.", "werkzeug.", "gunicorn.", "waitress.", "uwsgi.", "mod_wsgi.", "apache.")


def observed(method: Callable[..., Iterable[bytes]]) -> Callable[..., Iterable[bytes]]:
    """Wrap an application's `__call__`, so that a request may become a run."""

    def call(app: object, environ: Environ, start_response: Any) -> Iterable[bytes]:
        exchange = _WsgiExchange(app, environ, start_response)
        if (root := inbound.begin(exchange)) is None:
            return method(app, environ, start_response)
        exchange.root = root
        return exchange.run(partial(method, app))

    return call


class _WsgiExchange(Exchange):
    protocol = "wsgi"
    _head: tuple[int, Headers] | None = None

    def __init__(self, app: object, environ: Environ, start_response: Any) -> None:
        self.app, self._environ, self._start_response = app, environ, start_response
        self._as_sent, self._body = environ.copy(), []  # Middleware changes `environ`.

    def request(self, body: bytes) -> InboundRequest:
        environ = self._as_sent
        headers = [
            (key.removeprefix("HTTP_").replace("_", "-").lower(), str(value))
            for key, value in environ.items()
            if key.startswith("HTTP_") or (key in _BARE_HEADERS and value)
        ]
        return InboundRequest(
            environ["REQUEST_METHOD"],
            quote(environ.get("PATH_INFO", ""), "/:@!$&'()*+,;=", "latin-1", "replace"),
            environ.get("QUERY_STRING", ""),
            headers,
            body,
            {name: str(environ[name]) for name in _CONNECTION if name in environ}
            | added_by_middleware({k: v for k, v in environ.items() if _is_custom(k)}),
        )

    def route(self) -> str | None:
        # Flask removes the request from the environment as it ends.
        rule = getattr(self._environ.get("werkzeug.request"), "url_rule", None)
        self.pattern = rule and str(rule)
        return self.pattern

    def run(self, handle: App) -> Iterable[bytes]:
        environ = self._environ
        if "wsgi.input" in environ:
            environ["wsgi.input"] = _RequestBody(environ["wsgi.input"], self)
        try:
            body: Iterable[bytes] = run_in(self.root, handle, environ, self.start_response)
        except BaseException as error:
            self.end(error)
            raise
        if type(body) is environ.get("wsgi.file_wrapper") and not self.root.is_stored:
            self.end()  # The server sends a file faster if it gets its own wrapper back.
            return body
        return _ResponseBody(self, body)

    def start_response(self, status: str, headers: Headers, *more: Any, **named: Any) -> Any:
        write = run_in(None, self._start_response, status, headers, *more, **named)
        # It may be called again, with an error, until the first chunk.
        self._head = int(status[:3]) if status[:3].isdigit() else 0, list(headers)

        def observed_write(data: bytes) -> Any:
            self.note_sent(data)
            return write(data)

        return observed_write

    def note_sent(self, data: bytes | None) -> None:
        """Record a chunk of the response, after its head. None stands for the end."""
        root = self.root
        if (head := self._head) is not None:
            self._head = None
            if turn := root.turn(CallEvent.CHUNK):
                wait_turn(root, turn)
            self.respond(*head)
        if isinstance(data, bytes):
            if turn := root.turn(CallEvent.CHUNK):
                wait_turn(root, turn)
            self.add_chunk(b"" if data[:1] == b":" and self.is_keep_alive(data) else data)


def _is_custom(key: str) -> bool:
    """Whether middleware has set a key. Some servers copy the process's environment in too."""
    return not (key.isupper() or key.startswith(_SERVERS) or key in os.environ)


class _RequestBody:
    """Wraps `wsgi.input`, and passes all that is read from it to the exchange."""

    def __init__(self, stream: Any, exchange: Exchange) -> None:
        # A strong reference would make a cycle, which only the garbage collector frees.
        self._stream, self._exchange = stream, weakref.ref(exchange)

    def _on_read(self, data: bytes) -> None:
        if (exchange := self._exchange()) is not None:
            exchange.add_to_body(data)

    def read(self, *size: Any) -> Any:
        self._on_read(data := self._stream.read(*size))
        return data

    def readline(self, *size: Any) -> Any:
        self._on_read(data := self._stream.readline(*size))
        return data

    def readlines(self, *hint: Any) -> Any:
        self._on_read(b"".join(lines := self._stream.readlines(*hint)))
        return lines

    def __iter__(self) -> Iterator[bytes]:
        return iter(self.readline, b"")

    def __getattr__(self, name: str) -> Any:
        if name.startswith(("read", "_")):  # Callers fall back on `read`.
            raise AttributeError(name)
        return getattr(self._stream, name)


class _ResponseBody:
    """Wraps what the application returned. Closing it ends the run."""

    _is_closed = False

    def __init__(self, exchange: _WsgiExchange, body: Iterable[bytes]) -> None:
        self._exchange, self._body = exchange, body
        self._chunks: Iterator[bytes] | None = None
        self._error: BaseException | None = None
        self._is_read = False

    def __iter__(self) -> _ResponseBody:
        return self

    def __next__(self) -> bytes:
        exchange = self._exchange
        try:
            if self._chunks is None:
                self._chunks = run_in(exchange.root, iter, self._body)
            chunk: bytes | None = run_in(exchange.root, next, self._chunks, None)
        except BaseException as error:
            self._error = error
            raise
        exchange.note_sent(chunk)
        if chunk is None:
            self._is_read = True
            raise StopIteration
        return chunk

    def close(self) -> None:
        exchange, error, self._error = self._exchange, self._error, None
        exchange.has_client_left, self._is_closed = not (self._is_read or error), True
        try:
            run_in(exchange.root, getattr(self._body, "close", bool))
        except BaseException as raised:
            error = error or raised
            raise
        finally:
            exchange.end(error)

    def __del__(self) -> None:
        # Some adapters, such as uvicorn's for WSGI, and some middleware never close it.
        if not self._is_closed and (self._is_read or self._error):
            self._exchange.end(self._error)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._body, name)


def replay(app: App, recorded: InboundReplay) -> None:
    """Hand the application the recorded request, and read its response as far as was recorded."""
    root = recorded.nodes[0]
    request = recorded_request(root)
    environ: Environ = {
        "wsgi.version": (1, 0),
        "wsgi.input": io.BytesIO(request.body),
        "wsgi.input_terminated": True,
        "wsgi.errors": sys.stderr,
        **dict.fromkeys(("wsgi.multithread", "wsgi.multiprocess", "wsgi.run_once"), False),
        **request.connection,
        "REQUEST_METHOD": request.method,
        "PATH_INFO": unquote(request.path, "latin-1"),
        "QUERY_STRING": request.query,
    }
    for name, value in request.headers:
        key = name.upper().replace("-", "_")
        environ[key if key in _BARE_HEADERS else f"HTTP_{key}"] = value
    exchange = _WsgiExchange(app, environ, lambda *args, **kwargs: len)
    exchange.root = recorded.begin()
    try:
        body: Any = exchange.run(app)
        try:
            read = max(len(root.chunk_marks) - 1, 0) if root.state == "closed" else None
            for _ in islice(body, read):
                pass
        finally:
            body.close()
    finally:
        recorded.run_end.wait()
