"""A fake socket that yields a recorded response as HTTP bytes, for `http.client` to parse."""

from __future__ import annotations

import http.client
from typing import Any, Self

from playhead.boundary.http import HttpHead
from playhead.integrations.http.response_body import BodyReader


def response(method: str, head: HttpHead, body: BodyReader) -> http.client.HTTPResponse:
    wire: Any = RecordedSocket(head, body)
    made = http.client.HTTPResponse(wire, method=method)
    made.begin()
    wire.begin_body(made.length, chunked=bool(made.chunked))
    return made


class RecordedSocket:
    """Acts as both a socket and its file, and takes a recorded chunk only when a read needs one."""

    def __init__(self, head: HttpHead, body: BodyReader) -> None:
        version = "HTTP/1.0" if head.version == "HTTP/1.0" else "HTTP/1.1"
        lines = [f"{version} {head.status} {head.reason}", *map(": ".join, head.headers), "", ""]
        self._buffer = bytearray("\r\n".join(lines).encode("latin-1", "replace"))
        self._body = body
        self._chunked = self._ended = False
        self._left: int | None = None
        self._error: Exception | None = None

    def begin_body(self, length: int | None, *, chunked: bool) -> None:
        self._left, self._chunked = length, chunked
        if length == 0:
            self._fill()

    def read(self, size: int | None = -1) -> bytes:
        if size is None or size < 0:
            while self._fill():
                pass
            return self._take(len(self._buffer))
        try:
            while len(self._buffer) < size and self._fill():
                pass
        except Exception as error:
            if not self._buffer:
                raise
            self._error = error  # Return the buffered data first, and raise on the next read.
        return self._take(size)

    def read1(self, size: int = -1) -> bytes:
        if size and not self._buffer:
            self._fill()
        return self._take(len(self._buffer) if size < 0 else size)

    def readline(self, limit: int = -1) -> bytes:
        while b"\n" not in self._buffer and not 0 <= limit <= len(self._buffer) and self._fill():
            pass
        size = self._buffer.find(b"\n") + 1 or len(self._buffer)
        return self._take(size if limit < 0 else min(size, limit))

    def readinto(self, buffer: Any) -> int:
        view = memoryview(buffer).cast("B")
        data = self.read(len(view))
        view[: len(data)] = data
        return len(data)

    def peek(self, size: int = 0) -> bytes:
        if not self._buffer:
            self._fill()
        return bytes(self._buffer)

    def close(self) -> None:
        # A reader that has received the whole Content-Length never reads to the end.
        if self._left == 0:
            self._fill()
        self._body.close()

    def _fill(self) -> bool:
        if (error := self._error) is not None:
            self._error = None
            raise error
        if self._ended:
            return False
        self._ended = True  # This stays True if the read raises.
        try:
            chunk = self._body.read()
        except http.client.IncompleteRead as cut:
            # The recorded connection closed here, perhaps mid-chunk. The reader raises the error.
            if self._chunked and cut.expected:
                self._buffer += b"%x\r\n" % cut.expected
            return False
        self._ended = not chunk
        if self._left is not None:
            self._left -= len(chunk)
        self._buffer += b"%x\r\n%b\r\n" % (len(chunk), chunk) if self._chunked else chunk
        return self._chunked or bool(chunk)

    def _take(self, size: int) -> bytes:
        data = bytes(self._buffer[:size])
        del self._buffer[:size]
        return data

    def flush(self) -> None:
        pass

    def makefile(self, mode: str) -> Self:
        return self

    # botocore sets a stream's timeout through `fp.raw._sock`.

    @property
    def raw(self) -> Self:
        return self

    _sock = raw

    def settimeout(self, seconds: float | None) -> None:
        pass
