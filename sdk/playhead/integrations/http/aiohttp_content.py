"""Readers for the body of an aiohttp response: one records it, and one serves it in a replay.

aiohttp fills its buffer whether or not the program reads, so each recorded chunk is the result of
one read by the program. Import this module only once aiohttp is loaded.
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
from playhead.integrations.http.response_body import BodyObserver, BodyReader
from playhead.integrations.http.senders import latin_1


class _ReadTracker:
    """A context manager around each read of a body, which decides when and how the node ends."""

    def __init__(self, node: BodyObserver | BodyReader) -> None:
        self._node = node
        self._waiting = 0
        self._cancelled = self._left = False

    def __enter__(self) -> None:
        self._waiting += 1

    def __exit__(self, _: object, error: BaseException | None, __: TracebackType | None) -> None:
        self._waiting -= 1
        # A stream survives a cancelled read, so that ends the node only if no other read follows.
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
    """A proxy for a response's `StreamReader` that records what the program reads."""

    # The connection keeps the reader alive, so only a proxy can notice the program dropping it.

    def __init__(self, reader: StreamReader, observer: BodyObserver) -> None:
        super().__init__(reader)
        self._self_observer, self._self_reads = observer, _ReadTracker(observer)
        self._self_put_back = 0

    # These are built on the read methods below, and must call them on the proxy.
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
        with self._self_reads, self._self_observer.muted():
            data, ends_chunk = await self.__wrapped__.readchunk()
            self._report(data)
        return data, ends_chunk

    def read_nowait(self, n: int = -1) -> Any:
        with self._self_reads, self._self_observer.muted():
            data = self.__wrapped__.read_nowait(n)
            if not data and not self.__wrapped__.at_eof():
                self._self_observer.nothing_yet()
            self._report(data)
        return data

    async def wait_eof(self) -> None:
        reader = self.__wrapped__
        with self._self_reads, self._self_observer.muted():
            await reader.wait_eof()
            self._report(b"".join(reader._buffer)[reader._buffer_offset :])
            self._self_observer.finish()

    def unread_data(self, data: bytes) -> None:
        self.__wrapped__.unread_data(data)
        self._self_put_back += len(data)

    @contextmanager
    def leaving(self) -> Iterator[None]:
        """Return a context to close or release the response in. Exiting it ends the node."""
        try:
            with self._self_observer.muted():
                yield
        finally:
            self._self_reads.leave()

    def __repr__(self) -> str:
        return repr(self.__wrapped__)

    async def _take(self, read: Awaitable[bytes]) -> bytes:
        with self._self_reads, self._self_observer.muted():
            data = await read
            self._report(data)
        return data

    def _report(self, data: bytes) -> None:
        again = min(self._self_put_back, len(data))
        self._self_put_back -= again
        self._self_observer.chunk(data[again:])
        if self.__wrapped__.at_eof():
            self._self_observer.finish()


class _ServedContent(StreamReader):
    """A `StreamReader` that takes a recorded chunk where a real one would wait for the network."""

    def __init__(
        self, body: BodyReader, reads: _ReadTracker, length: int | None, chunked: bool
    ) -> None:
        idle: Any = SimpleNamespace(pause_reading=lambda **_: None, resume_reading=lambda **_: None)
        # No line limit: if a line was too long, the recording already has that error.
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
        """Return a context that stores its error on the stream, so later reads raise it too."""
        try:
            yield
        except Exception as error:
            self.set_exception(error)
            raise


class ServedConnection:
    """A fake aiohttp connection from which `ClientResponse.start` reads a recorded response."""

    transport = None
    upgraded = False

    def __init__(self, method: str, head: HttpHead, body: BodyReader) -> None:
        self._head, self._body, self._reads = head, body, _ReadTracker(body)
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
        raw = tuple((latin_1(name), latin_1(value)) for name, value in head.headers)
        message = SimpleNamespace(
            version=HttpVersion10 if head.version == "HTTP/1.0" else HttpVersion11,
            code=head.status,
            reason=_text(latin_1(head.reason)),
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


def _text(raw: bytes) -> str:
    return raw.decode(errors="surrogateescape")
