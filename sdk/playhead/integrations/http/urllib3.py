"""Hooks `urllib3`, and with it `requests` and `botocore`.

The hook wraps a single attempt. Retries, redirects and error mapping happen outside it, so each
library still does those itself in a replay.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

from playhead.boundary.http import HttpHead, TransportFailure
from playhead.boundary.patches import Patches
from playhead.boundary.seam import is_listening
from playhead.boundary.signatures import signature_of
from playhead.integrations.http import recorded_socket
from playhead.integrations.http.exchange import exchange
from playhead.integrations.http.request_body import Tee
from playhead.integrations.http.response_body import BodyObserver, BodyReader
from playhead.integrations.http.senders import absolute_url

_NEEDED = {"conn", "method", "url", "body", "retries", "response_conn", "preload_content"}

# The pool blames the proxy for an error unless the connection got past the proxy. A replay makes no
# connection, so that fact is recorded as this mark on the error.
_PAST_PROXY = "_playhead_past_proxy"

# Stored outside the responses, so that their attributes and lifetimes do not change.
_observers: weakref.WeakKeyDictionary[Any, BodyObserver] = weakref.WeakKeyDictionary()
_in_a_read: weakref.WeakSet[Any] = weakref.WeakSet()
# Connections whose proxy tunnel is configured, but not yet open.
_unopened: weakref.WeakSet[Any] = weakref.WeakSet()


def install(patches: Patches, pools: ModuleType) -> None:
    parameters = list(signature_of(pools.HTTPConnectionPool._make_request).parameters)[1:]
    if not _NEEDED.issubset(parameters):
        raise TypeError("urllib3 2.0 or later is needed")

    @patches.around(pools.HTTPConnectionPool, "_make_request")
    def make_request(original: Any, pool: Any, *args: Any, **kwargs: Any) -> Any:
        if not is_listening():
            return original(pool, *args, **kwargs)
        arguments = dict(zip(parameters, args, strict=False), **kwargs)
        sender = _Sender(original, pool, arguments)
        try:
            response = exchange(sender)
        except Exception as error:
            _restore_proxy_progress(arguments["conn"], error)
            raise
        if sender.preload_is_due:
            _preload(response)
        return response

    _install_for_proxies(patches, pools)
    _install_for_reads(patches)


class _Sender:
    def __init__(self, make_request: Callable[..., Any], pool: Any, given: dict[str, Any]) -> None:
        self._make_request, self._pool, self._given = make_request, pool, given
        self.method = _text(given["method"])
        self.url = absolute_url(pool.scheme, pool.host, pool.port, _text(given["url"]))
        headers = given.get("headers") or {}
        self.headers: Any = [(_text(name), _text(value)) for name, value in headers.items()]
        self.body = _whole(given.get("body"))
        self.preload_is_due = bool(given.get("preload_content", True))

    def tee(self, tee: Tee) -> None:
        self._given["body"] = tee.through(self._chunks())

    def drain(self) -> bytes:
        chunks = (chunk for chunk in self._chunks() if chunk)
        body = b"".join(chunk.encode() if isinstance(chunk, str) else chunk for chunk in chunks)
        self._given["body"] = iter([body])  # Still a stream, so that it is framed as one.
        return body

    def _chunks(self) -> Iterable[Any]:
        from urllib3.util.request import body_to_chunks

        size = getattr(self._given["conn"], "blocksize", 16384)
        return body_to_chunks(self._given["body"], self.method, size).chunks or ()

    def send(self, added: dict[str, str]) -> Any:
        if added:
            own = self._given.get("headers") or {}
            headers = self._given["headers"] = own.copy() if hasattr(own, "copy") else dict(own)
            for name in [name for name in headers if _text(name).lower() in added]:
                del headers[name]
            headers.update(added)
        with _proxy_attempt(self._pool, self._given["conn"]):
            return self._make_request(self._pool, **{**self._given, "preload_content": False})

    def read_timeout(self) -> float | None:
        from urllib3 import Timeout

        timeout = self._pool._get_timeout(self._given.get("timeout", Timeout.DEFAULT_TIMEOUT))
        timeout.start_connect()
        seconds: float | None = timeout.read_timeout
        return seconds

    def failure(self, how: TransportFailure) -> Exception:
        from urllib3.exceptions import ProtocolError, ReadTimeoutError

        if how == "lost":
            return ProtocolError("Response ended prematurely")
        message = f"Read timed out. (read timeout={self.read_timeout()})"
        error = ReadTimeoutError(self._pool, self._given["url"], message)
        error.__cause__ = TimeoutError("timed out")
        return error

    def head(self, response: Any) -> HttpHead:
        headers = [(_text(name), _text(value)) for name, value in response.headers.items()]
        version = "HTTP/1.0" if response.version == 10 else "HTTP/1.1"
        return HttpHead(response.status, headers, response.reason or "", version)

    def observe(self, response: Any, observer: BodyObserver) -> Any:
        if not hasattr(response, "_raw_read"):  # An HTTP/2 response comes already read.
            observer.chunk(response.data)
        elif response.length_remaining != 0:
            _observers[response] = observer
            return response
        observer.finish()
        return response

    def rebuild(self, head: HttpHead, body: BodyReader) -> Any:
        from urllib3 import HTTPHeaderDict, HTTPResponse

        given, original = self._given, recorded_socket.response(self.method, head, body)
        response = HTTPResponse(
            body=original,
            headers=HTTPHeaderDict(original.getheaders()),
            status=original.status,
            version=original.version,
            reason=original.reason,
            preload_content=False,
            decode_content=given.get("decode_content", True),
            original_response=original,
            pool=self._pool,
            connection=given.get("response_conn"),
            enforce_content_length=given.get("enforce_content_length", True),
            request_method=given["method"],
            request_url=given["url"],
        )
        response.retries, response.version_string = given.get("retries"), "HTTP/1.1"
        response._sock_shutdown = lambda how: None
        return response


def _preload(response: Any) -> None:
    """Read the whole body as `preload_content=True` does, without releasing the connection."""
    if not hasattr(response, "_raw_read"):
        return
    held = response._pool, response._connection
    response._pool = response._connection = None
    response._body = response.read()
    response._pool, response._connection = held


def _install_for_reads(patches: Patches) -> None:
    from urllib3.response import HTTPResponse  # The package itself may be half loaded.

    def read(original: Any, response: Any, *args: Any, **kwargs: Any) -> Any:
        if (observer := _observers.get(response)) is not None:
            asked = args[1] if len(args) > 1 else kwargs.get("decode_content")
            observer.verbatim = not (response.decode_content if asked is None else asked)
        return original(response, *args, **kwargs)

    for name in ("read", "read1"):
        if name in vars(HTTPResponse):
            patches.around(HTTPResponse, name)(read)

    @patches.around(HTTPResponse, "_raw_read")
    def raw_read(original: Any, response: Any, amt: int | None = None, **options: Any) -> Any:
        if (observer := _observers.get(response)) is None:
            return original(response, amt, **options)
        data = observer.read(original, response, amt, **options)
        observer.chunk(data)
        # If the body ends when the connection closes, a short read means that it has ended.
        short = bool(amt and len(data or b"") < amt and not options.get("read1"))
        if response.isclosed() or (short and response.length_remaining is None):
            observer.finish()
        return data

    @patches.around(HTTPResponse, "read_chunked")
    def read_chunked(original: Any, response: Any, *args: Any, **kwargs: Any) -> Any:
        chunks = original(response, *args, **kwargs)
        if (observer := _observers.get(response)) is None or not response.chunked:
            return chunks
        observer.verbatim = not (args[1] if len(args) > 1 else kwargs.get("decode_content"))
        return _observed(response, chunks, observer)

    @patches.around(HTTPResponse, "_handle_chunk")
    def handle_chunk(original: Any, response: Any, amt: int | None) -> Any:
        data = original(response, amt)
        if (observer := _observers.get(response)) is not None:
            observer.chunk(data)
        return data

    @patches.around(HTTPResponse, "close")
    def close(original: Any, response: Any) -> Any:
        try:
            return original(response)
        finally:
            # `read_chunked` closes the response on its way to an error, which is the real end.
            observer = _observers.get(response)
            if observer is not None and response not in _in_a_read:
                observer.close()


def _observed(
    response: Any, chunks: Generator[bytes, None, None], observer: BodyObserver
) -> Generator[bytes, None, None]:
    from urllib3.exceptions import DecodeError

    while True:
        _in_a_read.add(response)
        try:
            with observer.muted():
                chunk = next(chunks)
        except StopIteration:
            if response.isclosed():
                observer.finish()
            return
        except DecodeError:
            observer.close()  # The bytes are recorded, and will give the same error again.
            raise
        except BaseException as error:
            observer.fail(error)
            raise
        finally:
            _in_a_read.discard(response)
        try:
            yield chunk
        except BaseException:
            chunks.close()  # urllib3 then closes the connection.
            observer.close()
            raise


def _whole(body: Any) -> bytes | None:
    """Return the request body as bytes, or None if it is streamed."""
    if isinstance(body, str):
        return body.encode(errors="surrogatepass")
    if isinstance(body, bytes):
        return body
    if hasattr(body, "read"):
        return None
    try:
        return bytes(memoryview(body))
    except TypeError:
        return None if hasattr(body, "__iter__") or hasattr(body, "__getitem__") else b""


def _text(value: object) -> str:
    return value.decode("latin-1") if isinstance(value, bytes) else str(value)


def _install_for_proxies(patches: Patches, pools: ModuleType) -> None:
    """Make proxy tunnels and proxy errors part of the exchange, so that they replay."""

    @patches.around(pools.HTTPSConnectionPool, "_prepare_proxy")
    def prepare_proxy(original: Any, pool: Any, conn: Any) -> Any:
        """Configure the proxy tunnel, but defer connecting until the request is really sent."""
        if not is_listening() or "connect" in vars(conn):
            return original(pool, conn)
        conn.connect = lambda: _unopened.add(conn)
        try:
            return original(pool, conn)
        finally:
            del conn.connect


@contextmanager
def _proxy_attempt(pool: Any, conn: Any) -> Iterator[None]:
    """Return a context that opens any deferred tunnel, and tags errors from past the proxy."""
    try:
        if conn in _unopened:
            _unopened.discard(conn)
            _open_tunnel(pool, conn)
        yield
    except Exception as error:
        if pool.proxy is not None and conn.has_connected_to_proxy:
            vars(error)[_PAST_PROXY] = True
        raise


def _restore_proxy_progress(conn: Any, error: Exception) -> None:
    """Tell the pool, through `conn`, whether `error` came after the proxy was reached."""
    past = vars(error).pop(_PAST_PROXY, False)
    if getattr(conn, "proxy", None):
        conn._has_connected_to_proxy = past


def _open_tunnel(pool: Any, conn: Any) -> None:
    try:
        conn.connect()
    except OSError as error:
        pool._raise_timeout(err=error, url=pool.proxy.url, timeout_value=conn.timeout)
        raise
