"""Records an `http.client` response's body at its socket file, and decodes chunked bodies."""

from __future__ import annotations

from http.client import HTTPResponse, IncompleteRead
from typing import Any

from playhead.integrations.http.response_body import BodyObserver


class ObservedFile:
    """Wraps a response's `fp`, the socket file that every read uses, and reports each read."""

    def __init__(self, response: HTTPResponse, observer: BodyObserver) -> None:
        self._file, self._observer = response.fp, observer
        self._left = response.length
        self._chunks = Unchunker() if response.chunked else None
        self._peeked = 0
        """How many unread bytes `peek` has already recorded, which a read must not record again."""

    def read(self, size: int | None = -1) -> bytes:
        data: bytes = self._observer.read(self._file.read, size)
        self._report(data, at_end=size is None or size < 0 or len(data) < size)
        return data

    def read1(self, size: int = -1) -> bytes:
        data: bytes = self._observer.read(self._file.read1, size)
        self._report(data, at_end=bool(size) and not data)
        return data

    def readline(self, limit: int = -1) -> bytes:
        data: bytes = self._observer.read(self._file.readline, limit)
        self._report(data, at_end=not data.endswith(b"\n") and len(data) != limit)
        return data

    def readinto(self, buffer: Any) -> int:
        count: int = self._observer.read(self._file.readinto, buffer)
        view = memoryview(buffer).cast("B")
        self._report(bytes(view[:count]), at_end=count < len(view))
        return count

    def peek(self, size: int = 0) -> bytes:
        data: bytes = self._observer.read(self._file.peek, size)
        if not self._peeked:
            seen = data[: self._left if self._chunks is None else self._chunks.left]
            self._report(seen, at_end=not data)
            self._peeked = len(seen)
        return data

    def close(self) -> None:
        try:
            self._file.close()
        finally:
            self._observer.close()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)

    def _report(self, data: bytes, *, at_end: bool) -> None:
        """Record body bytes that were read. `at_end` means that the connection has closed."""
        data, self._peeked = data[self._peeked :], max(self._peeked - len(data), 0)
        if (chunks := self._chunks) is None:
            self._left = None if self._left is None else self._left - len(data)
            whole, owed = at_end if self._left is None else self._left <= 0, self._left
        elif at_end:  # `http.client` returns no data from a short read.
            data, whole, owed = b"", chunks.ended, chunks.left
        else:
            try:
                data = chunks.feed(data)
            except ValueError:
                data, at_end = b"", True
            whole, owed = chunks.ended, 0
        self._observer.chunk(data)
        if whole:
            self._observer.reached_end()
        elif at_end:
            self._observer.fail(IncompleteRead(b"", owed))


class Unchunker:
    """An incremental decoder for HTTP's chunked transfer coding."""

    def __init__(self) -> None:
        self.left = 0
        """How many bytes of the current chunk have yet to arrive."""
        self.ended = False
        """Whether the last chunk, which is empty, has arrived."""
        self.complete = False
        """Whether the trailers and the blank line after the last chunk have arrived too."""
        self._line = b""

    def feed(self, data: bytes) -> bytes:
        """Decode more bytes and return their content. Raise `ValueError` for a bad chunk size."""
        content, place = [], 0
        while place < len(data):
            if self.left:
                content.append(piece := data[place : place + self.left])
                self.left -= len(piece)
            else:
                piece = data[place : data.find(b"\n", place) + 1 or len(data)]
                self._line += piece
                if piece.endswith(b"\n"):
                    self._take_line()
            place += len(piece)
        return b"".join(content)

    def _take_line(self) -> None:
        line, self._line = self._line.strip(), b""
        if self.ended:
            self.complete = self.complete or not line
        elif line:
            if (size := int(line.partition(b";")[0], 16)) < 0:
                raise ValueError("a chunk's size is negative")
            self.left, self.ended = size, not size
