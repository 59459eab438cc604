"""OTLP over HTTP. `http.client` is below what most instrumentation and test mocks patch."""

import base64
import contextlib
import gzip
import http.client
import ssl
import zlib
from functools import cached_property
from urllib import request as urllib_request
from urllib.parse import SplitResult, unquote, urlsplit

from playhead_exporter.client.endpoint import PREFIX, Endpoint
from playhead_exporter.client.responses import TOO_LARGE, Answer, taken

_RETRYABLE = (429, 502, 503, 504)
_MAX_RESPONSE_BYTES = 1 << 16


class HttpTransport:
    def __init__(self, endpoint: Endpoint, user_agent: str) -> None:
        self._endpoint = endpoint
        self._headers = {
            "user-agent": user_agent,
            **_basic("authorization", endpoint.url),
            **dict(endpoint.headers),
            "content-type": "application/x-protobuf",
        }
        if endpoint.compression != "none":
            self._headers["content-encoding"] = endpoint.compression

    def send(self, request: bytes, timeout: float) -> Answer:
        if self._endpoint.compression == "gzip":
            request = gzip.compress(request, 1, mtime=0)
        elif self._endpoint.compression == "deflate":
            request = zlib.compress(request, 1)
        connection, target, headers = self._connection(timeout)
        vars(connection)["_playhead_own"] = True  # The SDK's hook leaves such a connection alone.
        with contextlib.closing(connection):
            try:
                connection.connect()
            except OSError as error:
                return Answer("later", error.strerror or str(error))
            try:
                # A server that refuses a body may answer, and close, before it has all been sent.
                with contextlib.suppress(ConnectionError, ssl.SSLEOFError):
                    connection.request("POST", target, request, headers)
                return _answer(connection.getresponse())
            except TimeoutError:
                return Answer("later", "no answer in time")
            except (OSError, http.client.HTTPException):
                hint = f"if it speaks gRPC, set {PREFIX}PROTOCOL=grpc"
                return Answer("hung up", f"it hung up without an answer in HTTP; {hint}")

    def _connection(self, timeout: float) -> tuple[http.client.HTTPConnection, str, dict[str, str]]:
        # One for each request: a forked child must not share it, and a stale one loses a request.
        url, address, proxy = self._endpoint.url, self._endpoint.address, self._proxy()
        target = (url.path or "/") + (f"?{url.query}" if url.query else "")
        peer = proxy.netloc.rpartition("@")[2] if proxy else address
        for_proxy = _basic("proxy-authorization", proxy) if proxy else {}
        if url.scheme == "http":
            plain = http.client.HTTPConnection(peer, timeout=timeout)
            return (
                plain,
                f"http://{address}{target}" if proxy else target,
                self._headers | for_proxy,
            )
        secure = http.client.HTTPSConnection(peer, timeout=timeout, context=self._tls)
        if proxy:
            secure.set_tunnel(address, headers=for_proxy)
        return secure, target, self._headers

    def _proxy(self) -> SplitResult | None:
        # The environment alone: asking macOS for its settings crashes a forked child.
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


def _basic(header: str, url: SplitResult) -> dict[str, str]:
    if url.username is None:
        return {}
    pair = unquote(f"{url.username}:{url.password or ''}")
    return {header: f"Basic {base64.b64encode(pair.encode()).decode()}"}


def _answer(response: http.client.HTTPResponse) -> Answer:
    body, reason = b"", f"HTTP {response.status}"
    with contextlib.suppress(OSError, http.client.HTTPException):  # The status has said enough.
        body = response.read(_MAX_RESPONSE_BYTES)
    if 200 <= response.status < 300:
        return taken(body)
    if response.status in _RETRYABLE:
        wait = response.getheader("retry-after", "").strip()
        return Answer("later", reason, retry_after=float(wait) if wait.isdecimal() else 0.0)
    too_large = response.status == 413 or TOO_LARGE.search(body.decode(errors="replace"))
    return Answer("too large" if too_large else "refused", reason)
