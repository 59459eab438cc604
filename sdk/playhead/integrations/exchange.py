"""Takes one HTTP exchange across the boundary, for any client.

A client's integration wraps the request in a `Sender` or an `AsyncSender`, and calls `exchange`
or `exchange_async`. Each attempt and each redirect is an exchange of its own.
"""

from __future__ import annotations

import asyncio
import sys
from collections.abc import Callable
from typing import Any, Generic, Protocol, TypeVar
from urllib.parse import unquote, urlsplit

from playhead import dialects
from playhead.boundary import seam
from playhead.boundary.http import Headers, HttpHead, HttpRequest
from playhead.boundary.scope import (
    NOTHING,
    Call,
    Crossing,
    Muted,
    Process,
    Scope,
    active,
    current,
    inside,
)
from playhead.boundary.turns import advance, advance_async
from playhead.envelope import values
from playhead.integrations import bodies
from playhead.integrations.bodies import Upload
from playhead.record import skipping

R = TypeVar("R")


class _Request(Protocol[R]):
    """`R` is the client's own type of response."""

    method: str
    url: str
    headers: Headers
    body: bytes | None
    """None if it is streamed."""

    def tee(self, upload: Upload) -> None:
        """Arrange for a streamed body to pass through `upload` as it is sent."""

    def head(self, response: R) -> HttpHead: ...

    def observe(self, response: R, observer: Observer) -> R:
        """Arrange for the body to pass through `observer` as the caller reads it."""

    def rebuild(self, head: HttpHead, body: ServedBody) -> R:
        """Make the response that the client would have made."""


class Sender(_Request[R], Protocol):
    def drain(self) -> bytes:
        """Read a streamed body whole, leaving the request fit to be sent."""

    def send(self) -> R:
        """Send the request, and return once the head of the response is in."""


class AsyncSender(_Request[R], Protocol):
    async def drain(self) -> bytes: ...

    async def send(self) -> R: ...


class Observer:
    """Is told of a response's body. `fail`, `close` or being dropped ends the node."""

    __slots__ = ("_at_end", "_crossing", "_muted")

    def __init__(self, crossing: Crossing) -> None:
        self._crossing, self._muted, self._at_end = crossing, Muted(crossing), False

    def quietly(self) -> inside:
        """Read and close in this, so that the client's own timers and tasks are not recorded."""
        return inside(self._muted)

    def chunk(self, data: bytes) -> None:
        if data:
            self._crossing.chunk(data)

    def reached_end(self) -> None:
        self._at_end = True

    def fail(self, error: BaseException) -> None:
        self._crossing.raised(error)

    def close(self) -> None:
        """Call this as late as can be: it gives the exchange its place among concurrent ones."""
        if not self._at_end:
            self._crossing.closed()
        elif (afterwards := self._crossing.returned(None)) is not None:
            afterwards.wait()

    def __del__(self) -> None:
        if not sys.is_finalizing():
            self._crossing.returned(None) if self._at_end else self._crossing.closed()


class ServedBody:
    """A recorded body. Reading gives each chunk, then `b""` or the client's recorded error."""

    __slots__ = ("_crossing",)

    def __init__(self, crossing: Crossing | None) -> None:
        self._crossing = crossing

    def read(self) -> bytes:
        while (crossing := self._crossing) is not None and crossing.stub is not None:
            if chunk := self._took(*advance(crossing, crossing.stub)):
                return chunk
        return b""

    async def read_async(self, *, resumable: bool = False) -> bytes:
        """`resumable` is for a client whose stream survives a cancelled read."""
        while (crossing := self._crossing) is not None and crossing.stub is not None:
            if chunk := self._took(
                *await advance_async(crossing, crossing.stub, resumable=resumable)
            ):
                return chunk
        return b""

    def fail(self, error: BaseException) -> None:
        """End the node after a cancelled read that is not to be resumed."""
        if self._crossing is not None:
            self._crossing.raised(error)

    def close(self) -> None:
        if self._crossing is not None:
            self._crossing.closed()

    def __del__(self) -> None:
        if not sys.is_finalizing():
            self.close()

    def _took(self, more: bool, chunk: bytes) -> bytes:
        if not more:
            self._crossing = None
        return chunk if more else b""


def is_wanted() -> bool:
    """Whether anything is listening. If not, an integration should stay out of the way."""
    scope = current.get()
    if scope is None:
        return Process.scope is not None or bool(Process.watchers)
    return scope.listening


def exchange(request: Sender[R]) -> R:
    scope = active() or NOTHING
    if _is_tracer_upload(request):
        return _accepted(request) if scope.offline else _send(request, Muted(scope))
    if scope.skips(request.url):
        return _send(request, scope.aside(request.url))
    plan = _Plan(request, scope)
    if plan.upload is not None and scope.offline:
        plan.drained(request.drain())
    if (crossing := plan.enter()) is None:
        return request.send()
    seam.start(crossing)
    if crossing.stub is not None:
        return request.rebuild(advance(crossing, crossing.stub)[1], ServedBody(crossing))
    try:
        response = _send(request, Muted(crossing))
    except BaseException as error:
        plan.failed(crossing, error)
        raise
    return plan.observed(crossing, response)


async def exchange_async(request: AsyncSender[R]) -> R:
    scope = active() or NOTHING
    if _is_tracer_upload(request):
        return _accepted(request) if scope.offline else await _send_async(request, Muted(scope))
    if scope.skips(request.url):
        return await _send_async(request, scope.aside(request.url))
    plan = _Plan(request, scope)
    if plan.upload is not None and scope.offline:
        plan.drained(await request.drain())
    if (crossing := plan.enter()) is None:
        return await request.send()
    await seam.start_async(crossing)
    if crossing.stub is not None:
        _, head = await advance_async(crossing, crossing.stub)
        return request.rebuild(head, ServedBody(crossing))
    try:
        response = await _send_async(request, Muted(crossing))
    except BaseException as error:
        plan.failed(crossing, error)
        raise
    return plan.observed(crossing, response)


def _send(request: Sender[R], scope: Scope) -> R:
    with inside(scope):
        return request.send()


async def _send_async(request: AsyncSender[R], scope: Scope) -> R:
    with inside(scope):
        return await request.send()


def _is_tracer_upload(request: _Request[R]) -> bool:
    return skipping.is_tracer_upload(request.method, request.url, request.headers)


def _accepted(request: _Request[R]) -> R:
    """A replay writes to no exporter, and a tracer that met an error would only retry."""
    return request.rebuild(HttpHead(200, [("content-length", "0")], "OK"), ServedBody(None))


class _Plan(Generic[R]):
    """What the sync and the async exchange have in common."""

    def __init__(self, request: _Request[R], scope: Scope) -> None:
        self._request = request
        self.upload = Upload(request.headers) if request.body is None else None
        self._tee = not scope.offline

    def drained(self, body: bytes) -> None:
        assert self.upload is not None
        self.upload.add(body)
        self.upload.finish()

    def enter(self) -> Crossing | None:
        crossing = seam.enter(self._describe())
        if crossing is not None and self.upload is not None and self._tee:
            self._request.tee(self.upload)
        return crossing

    def failed(self, crossing: Crossing, error: BaseException) -> None:
        self._sent(crossing)
        afterwards = crossing.raised(error)
        if afterwards is not None and not isinstance(error, asyncio.CancelledError):
            afterwards.wait()

    def observed(self, crossing: Crossing, response: R) -> R:
        self._sent(crossing)
        try:
            crossing.chunk(self._request.head(response))
            return self._request.observe(response, Observer(crossing))
        except Exception as fault:
            crossing.fault(fault)
            return response

    def _sent(self, crossing: Crossing) -> None:
        if self.upload is not None and self._tee:
            crossing.amend(self._describe())

    def _describe(self) -> Call:
        request, parsed = self._request, None
        if request.body and request.method == "POST":
            parsed = bodies.as_json(request.headers, request.body)
        try:
            path = unquote(urlsplit(request.url).path)
        except ValueError:
            path = ""
        dialect = dialects.recognise(request.method, path, parsed)
        content = self._content(parsed)
        described = HttpRequest(
            request.method, request.url, request.headers, content, dialect.name if dialect else None
        )
        return Call("llm" if dialect else "http", request.method, described, "exchange")

    def _content(self, parsed: Any) -> Callable[[], values.Json]:
        if self.upload is not None:
            return self.upload.content
        if parsed is not None:
            return lambda: values.from_json(parsed)
        return lambda: bodies.parse(self._request.headers, self._request.body or b"")
