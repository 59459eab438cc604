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
from playhead.boundary.http import Headers, HttpHead, HttpRequest, Transport, header
from playhead.boundary.scope import (
    NOTHING,
    Call,
    Crossing,
    Muted,
    Scope,
    active,
    inside,
)
from playhead.boundary.turns import advance, advance_async
from playhead.envelope import values
from playhead.integrations import bodies, credentials
from playhead.integrations.bodies import Upload
from playhead.integrations.uploads import Tee
from playhead.record import skipping
from playhead.record.response import Verbatim

R = TypeVar("R")


class _Request(Transport, Protocol[R]):
    """`R` is the client's own type of response."""

    method: str
    url: str
    headers: Headers
    body: bytes | None
    """None if it is streamed."""

    def tee(self, tee: Tee) -> None:
        """Arrange for a streamed body to pass through `tee` as it is sent."""

    def head(self, response: R) -> HttpHead: ...

    def observe(self, response: R, observer: Observer) -> R:
        """Arrange for the body to pass through `observer` as the caller reads it."""

    def rebuild(self, head: HttpHead, body: Body) -> R:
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

    __slots__ = ("_at_end", "_crossing", "_muted", "verbatim")

    def __init__(self, crossing: Crossing) -> None:
        self._crossing, self._muted, self._at_end = crossing, Muted(crossing), False
        self.verbatim = False
        """Set while the caller reads without having the `Content-Encoding` undone."""

    def quietly(self) -> inside:
        """Read and close in this, so that the client's own timers and tasks are not recorded."""
        return inside(self._muted)

    def chunk(self, data: bytes) -> None:
        if data:
            self._crossing.chunk(Verbatim(data) if self.verbatim else data)

    def nothing_yet(self) -> None:
        """A read that does not wait has found nothing."""
        self._crossing.chunk(b"")

    def reached_end(self) -> None:
        self._at_end = True

    def finish(self) -> None:
        """For a client that closes a body by itself at its end."""
        self.reached_end()
        self.close()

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

    __slots__ = ("_crossing",)

    def __init__(self, crossing: Crossing) -> None:
        self._crossing: Crossing | None = crossing

    def read(self) -> bytes:
        while (chunk := self.poll()) is None:
            pass
        return chunk

    def poll(self) -> bytes | None:
        if (crossing := self._crossing) is None or crossing.stub is None:
            return b""
        more, chunk = advance(crossing, crossing.stub)
        return (chunk or None) if more else self._took(more, chunk)

    async def read_async(self, *, resumable: bool = False) -> bytes:
        while (crossing := self._crossing) is not None and crossing.stub is not None:
            if chunk := self._took(
                *await advance_async(crossing, crossing.stub, resumable=resumable)
            ):
                return chunk
        return b""

    def fail(self, error: BaseException) -> None:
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


def unobserved() -> inside:
    """For a client's own work, outside any exchange."""
    return inside(Muted(active() or NOTHING))


def exchange(request: Sender[R]) -> R:
    scope = active() or NOTHING
    if (aside := _left_out(request, scope)) is not None:
        return _send(request, aside) if isinstance(aside, Scope) else aside.give(request)
    plan = _Plan(request, scope)
    if plan.must_drain:
        try:
            plan.drained(request.drain())
        except Exception as error:
            plan.source_error = error
    if (crossing := plan.enter()) is None:
        plan.check_source()
        return request.send()
    seam.start(crossing)
    if crossing.stub is not None:
        return request.rebuild(advance(crossing, crossing.stub)[1], ServedBody(crossing))
    try:
        plan.check_source()
        response = _send(request, Muted(crossing))
    except BaseException as error:
        plan.failed(crossing, error)
        raise
    return plan.observed(crossing, response)


async def exchange_async(request: AsyncSender[R]) -> R:
    scope = active() or NOTHING
    if (aside := _left_out(request, scope)) is not None:
        return (
            await _send_async(request, aside) if isinstance(aside, Scope) else aside.give(request)
        )
    plan = _Plan(request, scope)
    if plan.must_drain:
        try:
            plan.drained(await request.drain())
        except Exception as error:
            plan.source_error = error
    if (crossing := plan.enter()) is None:
        plan.check_source()
        return await request.send()
    await seam.start_async(crossing)
    if crossing.stub is not None:
        _, head = await advance_async(crossing, crossing.stub)
        return request.rebuild(head, ServedBody(crossing))
    try:
        plan.check_source()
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


def _left_out(request: _Request[R], scope: Scope) -> Scope | _Answer | None:
    """For a request that is to be no node: the scope to send it in, or what to answer instead."""
    if header(request.headers, "upgrade"):
        return Muted(scope)  # What follows is not HTTP. In replay the guard refuses it.
    if skipping.is_tracer_upload(request.method, request.url, request.headers):
        # A replay writes to no exporter, and a tracer that met an error would only retry.
        return _Answer(b"") if scope.offline else Muted(scope)
    if (stand_in := credentials.fetcher()) is not None:
        aside = scope.aside(request.url)
        if _can_reach(aside, request.url):
            return aside
        answer = stand_in(request.method, request.url, request.body or b"")
        return aside if answer is None else _Answer(answer)
    if scope.skips(request.url) or skipping.is_own_download(request.method, request.url):
        return scope.aside(request.url)
    return None


def _can_reach(scope: Scope, url: str) -> bool:
    try:
        parts = urlsplit(url)
        port = parts.port or (443 if parts.scheme == "https" else 80)
        scope.check_network(parts.hostname or "", port)
    except (OSError, ValueError):
        return False
    return True


class _Answer:
    """A body of Playhead's own making."""

    def __init__(self, content: bytes) -> None:
        self._content = content

    def give(self, request: _Request[R]) -> R:
        headers = [("content-length", str(len(self._content)))]
        return request.rebuild(HttpHead(200, headers, "OK"), self)

    def read(self) -> bytes:
        content, self._content = self._content, b""
        return content

    poll = read

    async def read_async(self, *, resumable: bool = False) -> bytes:
        return self.read()

    def fail(self, error: BaseException) -> None:
        pass

    def close(self) -> None:
        pass


class _Plan(Generic[R]):
    """What the sync and the async exchange have in common."""

    def __init__(self, request: _Request[R], scope: Scope) -> None:
        self._request = request
        self.upload = Upload(request.headers) if request.body is None else None
        self._tee = not scope.offline
        self.must_drain = self.upload is not None and scope.offline
        self.source_error: Exception | None = None
        """Why draining failed. The recorded exchange failed too, with the client's own error."""

    def check_source(self) -> None:
        if self.source_error is not None:
            raise self.source_error

    def drained(self, body: bytes) -> None:
        assert self.upload is not None
        self.upload.add(body)
        self.upload.finish()

    def enter(self) -> Crossing | None:
        crossing = seam.enter(self._describe())
        if crossing is not None and self.upload is not None and self._tee:
            self._request.tee(Tee(self.upload))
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
        name = dialect.name if dialect else None
        described = HttpRequest(
            request.method, request.url, request.headers, content, name, request
        )
        return Call("llm" if dialect else "http", request.method, described, "exchange")

    def _content(self, parsed: Any) -> Callable[[], values.Json]:
        if self.upload is not None:
            return self.upload.content
        if parsed is not None:
            return lambda: values.from_json(parsed)
        return lambda: bodies.parse(self._request.headers, self._request.body or b"")
