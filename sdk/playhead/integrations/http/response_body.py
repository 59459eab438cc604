"""Response bodies: `BodyObserver` records one as it is read, and `ServedBody` plays one back."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any, Protocol

from playhead.boundary.scope import CallScope, MutedScope, inside
from playhead.boundary.waits import advance, advance_async
from playhead.recorder.capture.http_response import CompressedChunk


class BodyObserver:
    """Records a response body as the client reads it. `fail`, `close` or deletion ends the node."""

    __slots__ = ("_at_end", "_call_scope", "_closed", "_muted", "verbatim")

    def __init__(self, call_scope: CallScope) -> None:
        self._call_scope, self._muted, self._at_end = call_scope, MutedScope(call_scope), False
        self._closed = False
        self.verbatim = False
        """True while the caller reads the body as sent, without undoing its `Content-Encoding`."""

    def muted(self) -> inside:
        """Return a context manager that records nothing, for the client's own reads and closes."""
        return inside(self._muted)

    def read(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Call one of the client's read functions inside `muted()`. An error ends the node."""
        try:
            with self.muted():
                return function(*args, **kwargs)
        except BaseException as error:
            self.fail(error)
            raise

    def chunk(self, data: bytes) -> None:
        if data:
            self._call_scope.chunk(CompressedChunk(data) if self.verbatim else data)

    def nothing_yet(self) -> None:
        """Record that a non-blocking read found no data."""
        self._call_scope.chunk(b"")

    def reached_end(self) -> None:
        self._at_end = True

    def finish(self) -> None:
        """Mark the end of the body and end the node, for clients that close a body themselves."""
        self.reached_end()
        self.close()

    def fail(self, error: BaseException) -> None:
        self._call_scope.raised(error)

    def close(self) -> None:
        """End the node. Call it as late as possible: replay ends exchanges in this order."""
        if not self._at_end:
            self._call_scope.closed()
        elif (afterwards := self._call_scope.returned(None)) is not None:
            afterwards.wait()
        self._closed = True

    def __del__(self) -> None:
        if not (self._closed or sys.is_finalizing()):
            self._call_scope.returned(None) if self._at_end else self._call_scope.closed()


class BodyReader(Protocol):
    """A stubbed response's body. Reads return each chunk, then `b""` or the recorded error."""

    def read(self) -> bytes: ...

    def poll(self) -> bytes | None:
        """Read without blocking. Return None where the recorded read found no data yet."""

    async def read_async(self, *, resumable: bool = False) -> bytes:
        """Read a chunk. Set `resumable` if the client's stream survives a cancelled read."""

    def fail(self, error: BaseException) -> None:
        """End the node with `error`. Call it when a cancelled read will not be tried again."""

    def close(self) -> None: ...


class ServedBody:
    """A `BodyReader` that plays back the chunks of a recorded response."""

    __slots__ = ("_call_scope",)

    def __init__(self, call_scope: CallScope) -> None:
        self._call_scope: CallScope | None = call_scope

    def read(self) -> bytes:
        while (chunk := self.poll()) is None:
            pass
        return chunk

    def poll(self) -> bytes | None:
        if (call_scope := self._call_scope) is None or call_scope.stub is None:
            return b""
        more, chunk = advance(call_scope, call_scope.stub)
        return (chunk or None) if more else self._chunk_or_end(more, chunk)

    async def read_async(self, *, resumable: bool = False) -> bytes:
        while (call_scope := self._call_scope) is not None and call_scope.stub is not None:
            step = await advance_async(call_scope, call_scope.stub, resumable=resumable)
            if chunk := self._chunk_or_end(*step):
                return chunk
        return b""

    def fail(self, error: BaseException) -> None:
        if self._call_scope is not None:
            self._call_scope.raised(error)

    def close(self) -> None:
        if self._call_scope is not None:
            self._call_scope.closed()

    def __del__(self) -> None:
        if not sys.is_finalizing():
            self.close()

    def _chunk_or_end(self, more: bool, chunk: bytes) -> bytes:
        if not more:
            self._call_scope = None
        return chunk if more else b""
