"""A lazy MCP transport, which starts or contacts its server when the first live request is sent."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncIterator, Callable
from typing import Any, Self

from playhead.boundary.scope import NULL_SCOPE, active_scope
from playhead.integrations.mcp.scope import WireScope


@contextlib.asynccontextmanager
async def on_demand(
    real: Callable[[WireScope], Any], with_id: bool
) -> AsyncIterator[tuple[Any, ...]]:
    import anyio

    to_session, incoming = anyio.create_memory_object_stream[Any](0)
    with to_session, incoming:
        # One task group, as the real transports have, so that errors are grouped alike.
        async with anyio.create_task_group() as tasks:
            outgoing = _Outgoing(real, tasks, to_session)
            try:
                yield (incoming, outgoing, outgoing.session_id)[: 3 if with_id else 2]
            finally:
                outgoing.finished.set()


class _Outgoing:
    def __init__(self, real: Callable[[WireScope], Any], tasks: Any, to_session: Any) -> None:
        import anyio

        self._real, self._tasks, self._to_session = real, tasks, to_session
        self._streams: tuple[Any, ...] = ()
        self._connecting = anyio.Lock()
        self.finished = anyio.Event()

    def session_id(self) -> str | None:
        return self._streams[2]() if self._streams else None

    async def send(self, message: Any) -> None:
        if not self._streams:
            if not isinstance(wire := active_scope() or NULL_SCOPE, WireScope):
                reason = "a message is being sent to an MCP server without a ClientSession"
                wire.incompatible(reason)
                raise RuntimeError(reason)
            async with self._connecting:
                self._streams = self._streams or await self._tasks.start(self._hold_open, wire)
        await self._streams[1].send(message)

    async def _hold_open(self, wire: WireScope, *, task_status: Any) -> None:
        """Keep the real transport open until `finished`. One task must both open and close it."""
        import anyio

        async with self._real(wire) as streams, anyio.create_task_group() as reading:
            reading.start_soon(self._pass_on, streams[0])
            task_status.started(streams)
            await self.finished.wait()
            reading.cancel_scope.cancel()

    async def _pass_on(self, stream: Any) -> None:
        import anyio

        gone = (anyio.BrokenResourceError, anyio.ClosedResourceError)
        with self._to_session, contextlib.suppress(*gone):
            async for message in stream:
                await self._to_session.send(message)

    async def aclose(self) -> None:
        if self._streams:
            await self._streams[1].aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()
