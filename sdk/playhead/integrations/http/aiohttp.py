"""Hooks `aiohttp` by adding a middleware to each request, inside the program's own middlewares."""

from __future__ import annotations

import asyncio
import functools
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from types import ModuleType, SimpleNamespace
from typing import Any

import wrapt

from playhead.boundary.http import HttpHead, TransportFailure, header
from playhead.boundary.patches import Patches
from playhead.boundary.seam import is_listening
from playhead.boundary.signatures import signature_of
from playhead.integrations.http import aiohttp_test_server
from playhead.integrations.http.exchange import exchange_async, unobserved
from playhead.integrations.http.request_body import Tee
from playhead.integrations.http.response_body import BodyObserver, BodyReader
from playhead.integrations.http.senders import decode_headers
from playhead.integrations.http.trace_context import with_headers

_DECODED = ("gzip", "deflate", "br", "zstd")


def install(patches: Patches, aiohttp: ModuleType) -> None:
    from playhead.integrations.http.aiohttp_content import ObservedContent

    original = aiohttp.ClientSession._request
    if "middlewares" not in signature_of(original).parameters:
        raise TypeError("aiohttp 3.12 or later is needed")

    @functools.wraps(original)
    async def request(session: Any, *args: Any, **options: Any) -> Any:
        if patches.active and is_listening():
            own, decompress = options.get("middlewares"), options.get("auto_decompress")
            own = session._middlewares if own is None else own
            decompress = session.auto_decompress if decompress is None else decompress
            timeout = options.get("timeout", aiohttp.helpers.sentinel)
            timeout = session.timeout if timeout is aiohttp.helpers.sentinel else timeout
            options["middlewares"] = (*(own or ()), functools.partial(_cross, decompress, timeout))
        return await original(session, *args, **options)

    patches.replace(aiohttp.ClientSession, "_request", request)

    def leave(original: Any, response: Any) -> Any:
        if type(content := response.content) is not ObservedContent:
            return original(response)
        with content.leaving():
            return original(response)

    for name in ("close", "release"):
        patches.around(aiohttp.ClientResponse, name)(leave)


async def _cross(
    decompress: bool, timeout: Any, request: Any, handler: Callable[[Any], Awaitable[Any]]
) -> Any:
    if not is_listening():
        return await handler(request)
    if aiohttp_test_server.runs_application(request):
        return await aiohttp_test_server.send(request, handler)
    # The total timeout works by cancelling the task. Limit that to the real request, where it
    # becomes the exchange's `TimeoutError` and so replays like any other error.
    task, timed = asyncio.current_task(), getattr(request._timer, "_tasks", [])
    if is_timed := task in timed:
        timed.remove(task)
    try:
        timer = request._timer if is_timed else None
        sender = _Sender(request, handler, decompress, timer, timeout)
        response = await exchange_async(sender)
    finally:
        if is_timed:
            timed.append(task)
    if sender.connection is not None:
        await response.start(sender.connection)
    return response


class _Sender:
    def __init__(
        self, request: Any, handler: Any, decompress: bool, timer: Any, timeout: Any
    ) -> None:
        from aiohttp import payload

        self._request, self._handler, self._decompress = request, handler, decompress
        self._timer, self._timeout = timer or nullcontext(), timeout
        self._payload = self._outgoing = request._body
        self._from_program = isinstance(self._payload, payload.AsyncIterablePayload)
        self.method: str = request.method
        self.url = str(request.url)
        # aiohttp compresses the body after this hook has seen it.
        self.headers: Any = [
            (str(name), str(value))
            for name, value in request.headers.items()
            if not (request.compress and name.lower() == "content-encoding")
        ]
        self.body: bytes | None = b"" if self._payload is None else None
        if isinstance(self._payload, payload.BytesPayload):
            self.body = bytes(self._payload._value)
        self.connection: Any = None
        """The fake connection to pass to a replayed response's `start()`. `rebuild` sets it."""

    def tee(self, tee: Tee) -> None:
        async def write(writer: Any, length: int | None) -> None:
            with tee.as_caller() if self._from_program else nullcontext():
                await self._payload.write_with_length(_Writer(writer, tee), length)
            tee.upload.finish()

        self._outgoing = _Payload(self._payload, write)

    async def drain(self) -> bytes:
        body = bytearray()

        async def gather(chunk: bytes, **_: Any) -> None:
            body.extend(chunk)

        async def write(writer: Any, length: int | None) -> None:
            await writer.write(bytes(body))

        length = self._request._get_content_length()
        # aiohttp reads a file through thread jobs, which the recording does not have.
        with nullcontext() if self._from_program else unobserved():
            await self._payload.write_with_length(SimpleNamespace(write=gather), length)
        self._outgoing = _Payload(self._payload, write)
        return bytes(body)

    async def send(self, added: dict[str, str]) -> Any:
        self._request._body = self._outgoing
        try:
            with self._timer, with_headers(self._request, added):
                return await self._handler(self._request)
        finally:
            self._request._body = self._payload

    def read_timeout(self) -> float | None:
        timeout = self._timeout  # A plain number is the total timeout.
        limits = getattr(timeout, "total", timeout), getattr(timeout, "sock_read", None)
        return min(filter(None, limits), default=None)

    def failure(self, how: TransportFailure) -> Exception:
        from aiohttp import ClientPayloadError, SocketTimeoutError
        from aiohttp.http_exceptions import TransferEncodingError

        if how == "lost":
            cause = TransferEncodingError("Not enough data to satisfy transfer length header.")
            error = ClientPayloadError(f"Response payload is not completed: {cause!r}")
            error.__cause__ = cause
            return error
        between_reads = getattr(self._timeout, "sock_read", None)
        if between_reads and between_reads == self.read_timeout():
            return SocketTimeoutError("Timeout on reading data from socket")
        return TimeoutError()

    def head(self, response: Any) -> HttpHead:
        headers = decode_headers(response.raw_headers)
        decoded = self._decompress and header(headers, "content-encoding").lower() in _DECODED
        version = f"HTTP/{response.version.major}.{response.version.minor}"
        reason = (response.reason or "").encode(errors="surrogateescape").decode("latin-1")
        return HttpHead(response.status, headers, reason, version, "decoded" if decoded else "kept")

    def observe(self, response: Any, observer: BodyObserver) -> Any:
        from playhead.integrations.http.aiohttp_content import ObservedContent

        if response.content.at_eof():
            observer.finish()
        else:
            response.content = ObservedContent(response.content, observer)
        return response

    def rebuild(self, head: HttpHead, body: BodyReader) -> Any:
        from aiohttp import ClientResponse
        from aiohttp.helpers import TimerNoop

        from playhead.integrations.http.aiohttp_content import ServedConnection

        request, newer = self._request, {}
        if "stream_writer" in ClientResponse.__init__.__code__.co_varnames:
            newer["stream_writer"] = SimpleNamespace(output_size=0)
        if (tracker := getattr(request, "_upload_tracker", None)) is not None:
            tracker._attempt_finished(tracker._attempt_started())
        self.connection = ServedConnection(self.method, head, body)
        request.response = request.response_class(
            self.method,
            request.original_url,
            writer=None,
            continue100=None,
            timer=TimerNoop(),
            request_info=request.request_info,
            traces=request._traces,
            loop=request.loop,
            session=request._session,
            **newer,
        )
        return request.response


class _Payload(wrapt.ObjectProxy):  # type: ignore[type-arg]
    def __init__(self, payload: Any, write: Callable[[Any, int | None], Awaitable[None]]) -> None:
        super().__init__(payload)
        self._self_write = write

    async def write_with_length(self, writer: Any, content_length: int | None) -> None:
        await self._self_write(writer, content_length)


class _Writer(wrapt.ObjectProxy):  # type: ignore[type-arg]
    def __init__(self, writer: Any, tee: Tee) -> None:
        super().__init__(writer)
        self._self_tee = tee

    async def write(self, chunk: Any, **options: Any) -> None:
        self._self_tee.add(chunk)
        with unobserved():  # The body's source is the program's code, but the sending is not.
            await self.__wrapped__.write(chunk, **options)
