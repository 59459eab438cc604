"""The transport for OTLP over HTTP.

It uses `http.client`, which is below the libraries that most instrumentation and test mocks patch.
"""

import base64
import contextlib
import gzip
import http.client
import json
import socket
import ssl
import time
import zlib
from datetime import UTC
from email.utils import parsedate_to_datetime
from functools import cached_property
from typing import Any
from urllib import request as urllib_request
from urllib.parse import SplitResult, unquote, urlsplit

from google.protobuf.message import DecodeError
from google.rpc.status_pb2 import Status  # type: ignore[import-untyped]

from playhead_exporter.client.endpoint import PREFIX, Endpoint
from playhead_exporter.client.responses import TOO_LARGE, ExportResult, accepted, quote_message

_RETRYABLE = (429, 502, 503, 504)
_MAX_RESPONSE_BYTES = 1 << 16


class HttpTransport:
    """Sends export requests as protobuf, through a proxy if the environment variables name one."""

    def __init__(self, endpoint: Endpoint, user_agent: str) -> None:
        self._endpoint = endpoint
        self._headers = {
            "user-agent": user_agent,
            **_basic_auth("authorization", endpoint.url),
            **dict(endpoint.headers),
            "content-type": "application/x-protobuf",
        }
        if endpoint.compression != "none":
            self._headers["content-encoding"] = endpoint.compression

    def send(self, request: bytes, timeout: float) -> ExportResult:
        if self._endpoint.compression == "gzip":
            request = gzip.compress(request, 1, mtime=0)
        elif self._endpoint.compression == "deflate":
            request = zlib.compress(request, 1)
        connection, target, headers = self._connection(timeout)
        vars(connection)["_playhead_own"] = True  # The SDK's hook leaves such a connection alone.
        secrets = self._endpoint.secrets(self._basic_auth_values())
        with contextlib.closing(connection):
            try:
                connection.connect()
            except OSError as error:
                return ExportResult("retry", error.strerror or str(error))
            try:
                # A server that refuses a body may answer, and close, before it has all been sent.
                with contextlib.suppress(ConnectionError, ssl.SSLEOFError):
                    connection.request("POST", target, request, headers)
                connection.response_class = _TimeLimitedResponse
                with connection.getresponse() as response:
                    return _result(response, secrets)
            except TimeoutError:
                return ExportResult("retry", "no answer in time")
            except (OSError, http.client.HTTPException):
                hint = f"if it speaks gRPC, set {PREFIX}PROTOCOL=grpc"
                return ExportResult("disconnected", f"it hung up without an answer in HTTP; {hint}")

    def _connection(self, timeout: float) -> tuple[http.client.HTTPConnection, str, dict[str, str]]:
        """Return a new connection, the request's target and its headers.

        Connections are not reused: a forked child must not share one, and a stale one loses data.
        """
        url, address, proxy = self._endpoint.url, self._endpoint.address, self._proxy()
        target = (url.path or "/") + (f"?{url.query}" if url.query else "")
        peer = proxy.netloc.rpartition("@")[2] if proxy else address
        for_proxy = _basic_auth("proxy-authorization", proxy) if proxy else {}
        if url.scheme == "http":
            target = f"http://{address}{target}" if proxy else target
            plain = http.client.HTTPConnection(peer, timeout=timeout)
            return plain, target, self._headers | for_proxy
        secure = http.client.HTTPSConnection(peer, timeout=timeout, context=self._tls)
        if proxy:
            secure.set_tunnel(address, headers=for_proxy)
        return secure, target, self._headers

    def _basic_auth_values(self) -> list[str]:
        urls = filter(None, (self._endpoint.url, self._proxy()))
        return [value for url in urls for value in _basic_auth("authorization", url).values()]

    def _proxy(self) -> SplitResult | None:
        # Use only the environment: asking macOS for its settings crashes a forked child.
        proxies = urllib_request.getproxies_environment()
        proxy = proxies.get(self._endpoint.url.scheme)
        if not proxy or urllib_request.proxy_bypass(self._endpoint.address):
            return None
        return urlsplit(proxy if "://" in proxy else f"http://{proxy}")

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        endpoint = self._endpoint
        context = ssl.create_default_context(cafile=endpoint.certificate)
        if endpoint.client_certificate:
            context.load_cert_chain(endpoint.client_certificate, endpoint.client_key, password="")
        return context


class _TimeLimitedResponse(http.client.HTTPResponse):
    """A response whose reads take at most twice the socket's timeout in total.

    The timeout applies to each read, so a receiver that sends a byte at a time could delay the
    program's exit. Halving it at each read bounds the sum without a clock, which a test may freeze.
    """

    def __init__(self, sock: socket.socket, *args: Any, **kwargs: Any) -> None:
        super().__init__(sock, *args, **kwargs)
        raw: Any = self.fp.raw
        read = raw.readinto

        def readinto(buffer: Any) -> Any:
            size = read(buffer)
            sock.settimeout((sock.gettimeout() or 0) / 2)
            return size

        raw.readinto = readinto


def _basic_auth(header: str, url: SplitResult) -> dict[str, str]:
    """Return a header with the URL's user and password, or none if the URL has no user."""
    if url.username is None:
        return {}
    pair = unquote(f"{url.username}:{url.password or ''}")
    return {header: f"Basic {base64.b64encode(pair.encode()).decode()}"}


def _result(response: http.client.HTTPResponse, secrets: set[str]) -> ExportResult:
    body = b""
    with contextlib.suppress(OSError, http.client.HTTPException):  # The status is enough.
        body = response.read(_MAX_RESPONSE_BYTES)
    if 200 <= response.status < 300:
        return accepted(body, secrets)
    message = quote_message(_status_message(body), secrets)
    reason = f"HTTP {response.status}: {message}".removesuffix(": ")
    if response.status in _RETRYABLE:
        return ExportResult("retry", reason, retry_after=_requested_delay(response))
    too_large = response.status == 413 or TOO_LARGE.search(body.decode(errors="replace"))
    return ExportResult("too large" if too_large else "refused", reason)


def _status_message(body: bytes) -> str:
    """Return the message of a `Status` in JSON or protobuf, or "" for any other body."""
    try:
        is_json = body.startswith(b"{")
        message = json.loads(body).get("message") if is_json else Status.FromString(body).message
    except (DecodeError, ValueError, RecursionError):
        return ""
    return message if isinstance(message, str) else ""


def _requested_delay(response: http.client.HTTPResponse) -> float:
    """Return the seconds that `Retry-After` asks for, as a number or a date, or else 0."""
    value = response.getheader("retry-after", "").strip()
    if value.isdecimal():
        return float(value)
    if (retry_at := _timestamp(value)) is None:
        return 0.0
    # The receiver's own clock is preferred, since this machine's may be wrong or frozen by a test.
    return retry_at - (_timestamp(response.getheader("date", "")) or time.time())


def _timestamp(http_date: str) -> float | None:
    try:
        moment = parsedate_to_datetime(http_date)
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        return None
