"""The body of a response on its way to the caller: observed as it is read, or served."""

from __future__ import annotations

import sys
from typing import Protocol

from playhead.boundary.scope import (
    CallScope,
    Muted,
    inside,
)
from playhead.boundary.waits import advance, advance_async
from playhead.recorder.capture.http_response import Verbatim


class Observer:
    """Is told of a response's body. `fail`, `close` or being dropped ends the node."""

    __slots__ = ("_at_end", "_call_scope", "_closed", "_muted", "verbatim")

    def __init__(self, call_scope: CallScope) -> None:
        self._call_scope, self._muted, self._at_end = call_scope, Muted(call_scope), False
        self._closed = False
        self.verbatim = False
        """Set while the caller reads without having the `Content-Encoding` undone."""

    def quietly(self) -> inside:
        """Read and close in this, so that the client's own timers and tasks are not recorded."""
        return inside(self._muted)

    def chunk(self, data: bytes) -> None:
        if data:
            self._call_scope.chunk(Verbatim(data) if self.verbatim else data)

    def nothing_yet(self) -> None:
        """A read that does not wait has found nothing."""
        self._call_scope.chunk(b"")

    def reached_end(self) -> None:
        self._at_end = True

    def finish(self) -> None:
        """For a client that closes a body by itself at its end."""
        self.reached_end()
        self.close()

    def fail(self, error: BaseException) -> None:
        self._call_scope.raised(error)

    def close(self) -> None:
        """Call this as late as can be: it gives the exchange its place among concurrent ones."""
        if not self._at_end:
            self._call_scope.closed()
        elif (afterwards := self._call_scope.returned(None)) is not None:
            afterwards.wait()
        self._closed = True

    def __del__(self) -> None:
        if not (self._closed or sys.is_finalizing()):
            self._call_scope.returned(None) if self._at_end else self._call_scope.closed()


class Body(Protocol):
    """Reading gives each chunk, then `b""` or the client's recorded error."""

    def read(self) -> bytes: ...

    def poll(self) -> bytes | None:
        """`read`, for a caller that does not wait. None if it found nothing at this point."""

    async def read_async(self, *, resumable: bool = False) -> bytes:
        """`resumable` is for a client whose stream survives a cancelled read."""

    def fail(self, error: BaseException) -> None:
        """End the node after a cancelled read that is not to be resumed."""

    def close(self) -> None: ...


class ServedBody:
    """A recorded `Body`."""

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
        return (chunk or None) if more else self._took(more, chunk)

    async def read_async(self, *, resumable: bool = False) -> bytes:
        while (call_scope := self._call_scope) is not None and call_scope.stub is not None:
            if chunk := self._took(
                *await advance_async(call_scope, call_scope.stub, resumable=resumable)
            ):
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

    def _took(self, more: bool, chunk: bytes) -> bytes:
        if not more:
            self._call_scope = None
        return chunk if more else b""
