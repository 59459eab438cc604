"""The body of an aiohttp response, as it is observed and as it is served.

aiohttp fills its buffer whether or not anybody reads. What counts is what the program took out,
so each chunk is what one read gave. Import this module only once aiohttp is loaded.
"""

from __future__ import annotations

import asyncio
import sys
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from types import SimpleNamespace, TracebackType
from typing import Any

import wrapt
from aiohttp import EMPTY_PAYLOAD, HttpVersion10, HttpVersion11, StreamReader
from multidict import CIMultiDict, CIMultiDictProxy

from playhead.boundary.http import HttpHead, header
from playhead.integrations.http.response_body import Body, Observer


class _Reads:
    """Decides how the node ends. Each wait for the body is made inside this."""

    def __init__(self, node: Observer | Body) -> None:
        self._node = node
        self._waiting = 0
        self._cancelled = self._left = False

    def __enter__(self) -> None:
        self._waiting += 1

    def __exit__(self, _: object, error: BaseException | None, __: TracebackType | None) -> None:
        self._waiting -= 1
        # The stream survives a cancelled read, which is its end only if no other follows.
        self._cancelled = isinstance(error, asyncio.CancelledError)
        if error is not None and not self._cancelled:
            self._node.fail(error)
        elif self._left:
            self.leave()

    def leave(self) -> None:
        self._left = True
        if self._waiting:
            return  # Another task is about to get an error from its read.
        if self._cancelled:
            self._node.fail(asyncio.CancelledError())
        self._node.close()

    def __del__(self) -> None:
        if not sys.is_finalizing():
            self.leave()


class ObservedContent(wrapt.ObjectProxy):  # type: ignore[type-arg]
    """The connection holds on to the reader itself, so only a proxy can tell of being dropped."""

    def __init__(self, reader: StreamReader, observer: Observer) -> None:
        super().__init__(reader)
        self._self_observer, self._self_reads = observer, _Reads(observer)
        self._self_put_back = 0

    # These only call the reads below, and must call them on the proxy.
    __aiter__ = StreamReader.__aiter__
    iter_any = StreamReader.iter_any
    iter_chunked = StreamReader.iter_chunked
    iter_chunks = StreamReader.iter_chunks
    readexactly = StreamReader.readexactly
    readline = StreamReader.readline

    async def read(self, n: int = -1) -> Any:
        if n < 0:
            return await StreamReader.read(self, n)  # type: ignore[arg-type]
        return await self._take(self.__wrapped__.read(n))

    async def readany(self) -> Any:
        return await self._take(self.__wrapped__.readany())

    async def readuntil(self, *args: Any, **kwargs: Any) -> Any:
        return await self._take(self.__wrapped__.readuntil(*args, **kwargs))

    async def readchunk(self) -> Any:
        with self._self_reads, self._self_observer.quietly():
            data, ends_chunk = await self.__wrapped__.readchunk()
            self._took(data)
        return data, ends_chunk

    def read_nowait(self, n: int = -1) -> Any:
        with self._self_reads, self._self_observer.quietly():
            data = self.__wrapped__.read_nowait(n)
            if not data and not self.__wrapped__.at_eof():
                self._self_observer.nothing_yet()
            self._took(data)
        return data

    async def wait_eof(self) -> None:
        reader = self.__wrapped__
        with self._self_reads, self._self_observer.quietly():
            await reader.wait_eof()
            self._took(b"".join(reader._buffer)[reader._buffer_offset :])
            self._self_observer.finish()

    def unread_data(self, data: bytes) -> None:
        self.__wrapped__.unread_data(data)
        self._self_put_back += len(data)

    @contextmanager
    def leaving(self) -> Iterator[None]:
        """The response is being closed or released."""
        try:
            with self._self_observer.quietly():
                yield
        finally:
            self._self_reads.leave()

    def __repr__(self) -> str:
        return repr(self.__wrapped__)

    async def _take(self, read: Awaitable[bytes]) -> bytes:
        with self._self_reads, self._self_observer.quietly():
            data = await read
            self._took(data)
        return data

    def _took(self, data: bytes) -> None:
        again = min(self._self_put_back, len(data))
        self._self_put_back -= again
        self._self_observer.chunk(data[again:])
        if self.__wrapped__.at_eof():
            self._self_observer.finish()


class _ServedContent(StreamReader):
    """Takes a recorded chunk whenever a real reader would wait for the network."""

    def __init__(self, body: Body, reads: _Reads, length: int | None, chunked: bool) -> None:
        idle: Any = SimpleNamespace(pause_reading=_nothing, resume_reading=_nothing)
        # A line that was too long has been recorded as that error.
        super().__init__(idle, sys.maxsize // 2, loop=asyncio.get_running_loop())
        self._body, self._reads, self._length, self._chunked = body, reads, length, chunked
        if chunked:
            self.begin_http_chunk_receiving()

    async def _wait(self, func_name: str) -> None:
        with self._reads, self._keeping_errors():
            self._feed(await self._body.read_async(resumable=True))
            if self.total_bytes == self._length and not self.is_eof():
                self._feed(await self._body.read_async(resumable=True))

    async def wait_eof(self) -> None:
        while not self.is_eof():
            await self._wait("wait_eof")

    def read_nowait(self, n: int = -1) -> bytes:
        if not (self._buffer or self.is_eof() or self.exception()):
            with self._reads, self._keeping_errors():
                if (chunk := self._body.poll()) is not None:
                    self._feed(chunk)
                if self.total_bytes == self._length and not self.is_eof():
                    self._feed(self._body.read())
        return super().read_nowait(n)

    def _feed(self, chunk: bytes) -> None:
        if not chunk:
            return self.feed_eof()
        self.feed_data(chunk)
        if self._chunked:
            self.end_http_chunk_receiving()

    @contextmanager
    def _keeping_errors(self) -> Iterator[None]:
        """A read after a failed one must not find a clean end."""
        try:
            yield
        except Exception as error:
            self.set_exception(error)
            raise


class ServedConnection:
    """What `ClientResponse.start` needs of a connection, and of its protocol."""

    transport = None
    upgraded = False

    def __init__(self, method: str, head: HttpHead, body: Body) -> None:
        self._head, self._body, self._reads = head, body, _Reads(body)
        self._callbacks: list[Callable[[], None]] = []
        self.closed = False
        length = header(head.headers, "content-length")
        self._chunked = "chunked" in header(head.headers, "transfer-encoding").lower()
        self._length = int(length) if length.isdecimal() and not self._chunked else None
        if method == "HEAD" or head.status in (204, 304):
            self._length = 0

    @property
    def protocol(self) -> ServedConnection:
        return self

    async def read(self) -> tuple[Any, StreamReader]:
        head = self._head
        raw = tuple((_raw(name), _raw(value)) for name, value in head.headers)
        message = SimpleNamespace(
            version=HttpVersion10 if head.version == "HTTP/1.0" else HttpVersion11,
            code=head.status,
            reason=_text(_raw(head.reason)),
            headers=CIMultiDictProxy(CIMultiDict([(_text(n), _text(v)) for n, v in raw])),
            raw_headers=raw,
        )
        if self._length == 0:
            await self._body.read_async()
            return message, EMPTY_PAYLOAD
        return message, _ServedContent(self._body, self._reads, self._length, self._chunked)

    def add_callback(self, callback: Callable[[], None]) -> None:
        self._callbacks.append(callback)

    def close(self) -> None:
        self.closed = True
        while self._callbacks:
            self._callbacks.pop()()
        self._reads.leave()

    release = close


def _nothing(**_: object) -> None:
    pass


def _raw(text: str) -> bytes:
    return text.encode("latin-1", "replace")


def _text(raw: bytes) -> str:
    return raw.decode(errors="surrogateescape")
