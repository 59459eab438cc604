"""`httpx` and `httpx2`, which have the same shape.

The hook is on the client's choice of transport, so that custom transports are covered too.
"""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import AsyncIterator, Iterator
from types import ModuleType
from typing import Any

import wrapt

from playhead.boundary.http import Failure, HttpHead
from playhead.boundary.patching import Patches
from playhead.boundary.seam import is_wanted
from playhead.integrations.exchange import exchange, exchange_async
from playhead.integrations.responses import Body, Observer
from playhead.integrations.uploads import Tee

_BROKE_OFF = (
    "peer closed connection without sending complete message body (incomplete chunked read)"
)


def install(patches: Patches, httpx: ModuleType) -> None:
    def stream_type(methods: type) -> type:
        # The client checks which of these a stream is.
        return type(methods.__name__, (methods, httpx.SyncByteStream, httpx.AsyncByteStream), {})

    library = _Library(httpx, stream_type(_Sent), stream_type(_Observed), stream_type(_Served))

    def transport_for_url(original: Any, client: Any, url: Any) -> Any:
        transport = original(client, url)
        return _Transport(transport, library) if is_wanted() else transport

    for client in (httpx.Client, httpx.AsyncClient):
        patches.around(client, "_transport_for_url")(transport_for_url)


class _Library:
    def __init__(self, module: ModuleType, sent: type, observed: type, served: type) -> None:
        self.module, self.sent, self.observed, self.served = module, sent, observed, served


class _Transport(wrapt.ObjectProxy):  # type: ignore[type-arg]
    def __init__(self, transport: Any, library: _Library) -> None:
        super().__init__(transport)
        self._self_library = library

    def handle_request(self, request: Any) -> Any:
        if not is_wanted():
            return self.__wrapped__.handle_request(request)
        return exchange(_Sender(self._self_library, self.__wrapped__, request))

    async def handle_async_request(self, request: Any) -> Any:
        if not is_wanted():
            return await self.__wrapped__.handle_async_request(request)
        return await exchange_async(_AsyncSender(self._self_library, self.__wrapped__, request))


class _Request:
    _timed_out = "timed out"

    def __init__(self, library: _Library, transport: Any, request: Any) -> None:
        self._library, self._transport, self._request = library, transport, request
        self._stream = request.stream
        self.method: str = request.method
        self.url = str(request.url)
        self.headers: Any = _pairs(request.headers)
        # After a redirect the request has a stream of bytes, but has not read it.
        plain = type(request.stream) is library.module.ByteStream
        self.body: bytes | None = b"".join(request.stream) if plain else None

    def tee(self, tee: Tee) -> None:
        self._request.stream = self._library.sent(self._stream, tee)

    def _untee(self) -> None:
        if isinstance(self._request.stream, _Sent):
            self._request.stream = self._stream

    def patience(self) -> float | None:
        seconds: float | None = self._request.extensions.get("timeout", {}).get("read")
        return seconds

    def failure(self, how: Failure) -> Exception:
        httpx = self._library.module
        error: Exception = (
            httpx.ReadTimeout(self._timed_out)
            if how == "timeout"
            else httpx.RemoteProtocolError(_BROKE_OFF)
        )
        return error

    def head(self, response: Any) -> HttpHead:
        coding: Any = "decoded" if hasattr(response, "_content") else "wire"
        headers = _pairs(response.headers)
        return HttpHead(
            response.status_code, headers, response.reason_phrase, response.http_version, coding
        )

    def observe(self, response: Any, observer: Observer) -> Any:
        if hasattr(response, "_content"):  # A mock transport hands it over already read.
            observer.chunk(response.content)
            observer.finish()
        else:
            response.stream = self._library.observed(response.stream, observer)
        return response

    def rebuild(self, head: HttpHead, body: Body) -> Any:
        return self._library.module.Response(
            head.status,
            headers=[(_raw(name), _raw(value)) for name, value in head.headers],
            stream=self._library.served(body),
            extensions={"http_version": _raw(head.version), "reason_phrase": _raw(head.reason)},
        )


class _Sender(_Request):
    def drain(self) -> bytes:
        return bytes(self._request.read())

    def send(self) -> Any:
        try:
            return self._transport.handle_request(self._request)
        finally:
            self._untee()


class _AsyncSender(_Request):
    _timed_out = ""

    async def drain(self) -> bytes:
        return bytes(await self._request.aread())

    async def send(self) -> Any:
        try:
            return await self._transport.handle_async_request(self._request)
        finally:
            self._untee()


class _Sent:
    def __init__(self, stream: Any, tee: Tee) -> None:
        self._stream, self._tee = stream, tee

    def __iter__(self) -> Iterator[bytes]:
        return self._tee.through(self._stream)

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self._tee.through_async(self._stream)


class _Observed:
    def __init__(self, stream: Any, observer: Observer) -> None:
        self._stream, self._observer = stream, observer

    def __iter__(self) -> Iterator[bytes]:
        observer, chunks = self._observer, iter(self._stream)
        while True:
            try:
                with observer.quietly():
                    chunk = next(chunks)
            except StopIteration:
                return observer.reached_end()
            except BaseException as error:
                observer.fail(error)
                raise
            observer.chunk(chunk)
            yield chunk

    async def __aiter__(self) -> AsyncIterator[bytes]:
        observer, chunks = self._observer, aiter(self._stream)
        while True:
            try:
                with observer.quietly():
                    chunk = await anext(chunks)
            except StopAsyncIteration:
                observer.reached_end()
                return
            except BaseException as error:
                observer.fail(error)
                raise
            observer.chunk(chunk)
            try:
                yield chunk
            except GeneratorExit:
                if inspect.isasyncgen(chunks) and not chunks.ag_running:
                    with observer.quietly():
                        await chunks.aclose()
                raise

    def close(self) -> None:
        try:
            with self._observer.quietly():
                self._stream.close()
        finally:
            self._observer.close()

    async def aclose(self) -> None:
        try:
            with self._observer.quietly():
                await self._stream.aclose()
        except asyncio.CancelledError as error:
            self._observer.fail(error)  # The caller never gets the response.
            raise
        finally:
            self._observer.close()


class _Served:
    def __init__(self, body: Body) -> None:
        self._body = body

    def __iter__(self) -> Iterator[bytes]:
        while chunk := self._body.read():
            yield chunk

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while chunk := await self._body.read_async():
            yield chunk

    def close(self) -> None:
        self._body.close()

    async def aclose(self) -> None:
        self._body.close()


def _pairs(headers: Any) -> list[tuple[str, str]]:
    return [(name.decode("latin-1"), value.decode("latin-1")) for name, value in headers.raw]


def _raw(text: str) -> bytes:
    return text.encode("latin-1", "replace")
