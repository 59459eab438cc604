"""Hooks `httpx` and `httpx2` where a client picks its transport, so custom ones are covered."""

from __future__ import annotations

import asyncio
import inspect
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from functools import partial
from types import ModuleType
from typing import Any, cast

import wrapt

from playhead.boundary.http import HttpHead, TransportFailure
from playhead.boundary.patches import Patches
from playhead.boundary.scope import NULL_SCOPE, Scope, Unwind, active_scope
from playhead.boundary.seam import is_listening
from playhead.integrations.http import applications
from playhead.integrations.http.exchange import exchange, exchange_async
from playhead.integrations.http.request_body import Tee
from playhead.integrations.http.response_body import BodyObserver, BodyReader
from playhead.integrations.http.senders import decode_headers, latin_1
from playhead.integrations.http.trace_context import with_headers

_END = object()
_INCOMPLETE_BODY = (
    "peer closed connection without sending complete message body (incomplete chunked read)"
)


def install(patches: Patches, httpx: ModuleType) -> None:
    def stream_type(methods: type) -> type:
        # The client checks streams with `isinstance`, so they must inherit from these.
        return type(methods.__name__, (methods, httpx.SyncByteStream, httpx.AsyncByteStream), {})

    streams = _TeedStream, _ObservedStream, _ServedStream, _CheckedStream
    library = _Library(patches, httpx, *map(stream_type, streams))

    def transport_for_url(original: Any, client: Any, url: Any) -> Any:
        transport = original(client, url)
        return _Transport(transport, library) if is_listening() else transport

    for client in (httpx.Client, httpx.AsyncClient):
        patches.around(client, "_transport_for_url")(transport_for_url)


class _Library:
    """The stream classes and hook state for one of the two modules, `httpx` or `httpx2`."""

    def __init__(self, patches: Patches, module: ModuleType, *stream_types: type) -> None:
        self._patches, self.module = patches, module
        self.sent, self.observed, self.served, self.checked = stream_types
        self._own = module.HTTPTransport, module.AsyncHTTPTransport, module.MockTransport
        self._own_are_hooked = False

    def runs_application(self, transport: Any, request: Any) -> bool:
        """Return whether the request goes to an in-process application, and so is not a node."""
        if not applications.holds_application(transport, self._own):
            return False
        if not applications.should_run_app(f"{request.method} {request.url.path}"):
            return False
        if not (self._own_are_hooked or applications.is_app_transport(transport)):
            self._own_are_hooked = True
            self._hook_own_transports()
        return True

    def _hook_own_transports(self) -> None:
        """Hook httpx's built-in transports, which an application's transport may forward to."""

        def handle(original: Any, transport: Any, request: Any) -> Any:
            if not is_listening():
                return original(transport, request)
            return exchange(_Sender(self, partial(original, transport), request))

        async def handle_async(original: Any, transport: Any, request: Any) -> Any:
            if not is_listening():
                return await original(transport, request)
            return await exchange_async(_AsyncSender(self, partial(original, transport), request))

        for own in self._own:
            for name, hook in ("handle_request", handle), ("handle_async_request", handle_async):
                if hasattr(own, name):
                    self._patches.around(own, name)(hook)

    @contextmanager
    def checking(self) -> Iterator[Callable[[Any], Any]]:
        """Return a context that raises on exit if the replay has diverged.

        An in-process application may have caught the divergence and turned it into a 500.
        """
        # The yielded function wraps a response, so that reading its body is checked too.
        scope = active_scope() or NULL_SCOPE

        def checked(response: Any) -> Any:
            if scope.offline:
                response.stream = self.checked(response.stream, scope)
            return response

        try:
            yield checked
        finally:
            scope.check()


class _Transport(wrapt.ObjectProxy):  # type: ignore[type-arg]
    def __init__(self, transport: Any, library: _Library) -> None:
        super().__init__(transport)
        self._self_library = library

    def handle_request(self, request: Any) -> Any:
        library, handle = self._self_library, self.__wrapped__.handle_request
        if not is_listening():
            return handle(request)
        if not library.runs_application(self.__wrapped__, request):
            return exchange(_Sender(library, handle, request))
        with library.checking() as checked:
            return checked(handle(request))

    async def handle_async_request(self, request: Any) -> Any:
        library, handle = self._self_library, self.__wrapped__.handle_async_request
        if not is_listening():
            return await handle(request)
        if not library.runs_application(self.__wrapped__, request):
            return await exchange_async(_AsyncSender(library, handle, request))
        with library.checking() as checked:
            return checked(await handle(request))


class _Request:
    _timed_out = "timed out"

    def __init__(self, library: _Library, handle: Callable[[Any], Any], request: Any) -> None:
        self._library, self._handle, self._request = library, handle, request
        self._stream = request.stream
        self.method: str = request.method
        self.url = str(request.url)
        self.headers: Any = decode_headers(request.headers.raw)
        # After a redirect the request has a stream of bytes, but has not read it.
        plain = type(request.stream) is library.module.ByteStream
        self.body: bytes | None = b"".join(request.stream) if plain else None

    def tee(self, tee: Tee) -> None:
        self._request.stream = self._library.sent(self._stream, tee)

    def _untee(self) -> None:
        if isinstance(self._request.stream, _TeedStream):
            self._request.stream = self._stream

    def read_timeout(self) -> float | None:
        seconds: float | None = self._request.extensions.get("timeout", {}).get("read")
        return seconds

    def failure(self, how: TransportFailure) -> Exception:
        httpx = self._library.module
        if how == "timeout":
            return cast(Exception, httpx.ReadTimeout(self._timed_out))
        return cast(Exception, httpx.RemoteProtocolError(_INCOMPLETE_BODY))

    def head(self, response: Any) -> HttpHead:
        coding: Any = "decoded" if hasattr(response, "_content") else "wire"
        headers = decode_headers(response.headers.raw)
        reason, version = response.reason_phrase, response.http_version
        return HttpHead(response.status_code, headers, reason, version, coding)

    def observe(self, response: Any, observer: BodyObserver) -> Any:
        if hasattr(response, "_content"):  # A mock transport returns it already read.
            observer.chunk(response.content)
            observer.finish()
        else:
            response.stream = self._library.observed(response.stream, observer)
        return response

    def rebuild(self, head: HttpHead, body: BodyReader) -> Any:
        version, reason = latin_1(head.version), latin_1(head.reason)
        return self._library.module.Response(
            head.status,
            headers=[(latin_1(name), latin_1(value)) for name, value in head.headers],
            stream=self._library.served(body),
            extensions={"http_version": version, "reason_phrase": reason},
        )


class _Sender(_Request):
    def drain(self) -> bytes:
        return bytes(self._request.read())

    def send(self, added: dict[str, str]) -> Any:
        try:
            with with_headers(self._request, added):
                return self._handle(self._request)
        finally:
            self._untee()


class _AsyncSender(_Request):
    _timed_out = ""

    async def drain(self) -> bytes:
        return bytes(await self._request.aread())

    async def send(self, added: dict[str, str]) -> Any:
        try:
            with with_headers(self._request, added):
                return await self._handle(self._request)
        finally:
            self._untee()


class _TeedStream:
    def __init__(self, stream: Any, tee: Tee) -> None:
        self._stream, self._tee = stream, tee

    def __iter__(self) -> Iterator[bytes]:
        return self._tee.through(self._stream)

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self._tee.through_async(self._stream)


class _ObservedStream:
    def __init__(self, stream: Any, observer: BodyObserver) -> None:
        self._stream, self._observer = stream, observer

    def __iter__(self) -> Iterator[bytes]:
        observer, chunks = self._observer, iter(self._stream)
        while (chunk := observer.read(next, chunks, _END)) is not _END:
            observer.chunk(chunk)
            yield chunk
        observer.reached_end()

    async def __aiter__(self) -> AsyncIterator[bytes]:
        observer, chunks = self._observer, aiter(self._stream)
        while True:
            try:
                with observer.muted():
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
                    with observer.muted():
                        await chunks.aclose()
                raise

    def close(self) -> None:
        try:
            with self._observer.muted():
                self._stream.close()
        finally:
            self._observer.close()

    async def aclose(self) -> None:
        try:
            with self._observer.muted():
                await self._stream.aclose()
        except asyncio.CancelledError as error:
            self._observer.fail(error)  # The caller never gets the response.
            raise
        finally:
            self._observer.close()


class _ServedStream:
    def __init__(self, body: BodyReader) -> None:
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


class _CheckedStream:
    """An in-process application's response body, which raises if the replay diverges in a read."""

    def __init__(self, stream: Any, scope: Scope) -> None:
        self._stream, self._scope = stream, scope

    def __iter__(self) -> Iterator[bytes]:
        try:
            yield from self._stream
        except (Exception, Unwind):
            self._scope.check()
            raise

    def __aiter__(self) -> AsyncIterator[bytes]:
        chunks: AsyncIterator[bytes] = aiter(self._stream)
        return chunks

    def close(self) -> None:
        try:
            self._stream.close()
        finally:
            self._scope.check()

    async def aclose(self) -> None:
        try:
            await self._stream.aclose()
        finally:
            self._scope.check()
