"""Takes one HTTP exchange across the boundary, for any client.

A client's integration wraps the request in a `Sender` or an `AsyncSender`, and calls `exchange`
or `exchange_async`. Each attempt and each redirect is an exchange of its own.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from typing import Any, Generic
from urllib.parse import unquote, urlsplit

from playhead import dialects
from playhead.boundary import seam
from playhead.boundary.http import HttpRequest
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
from playhead.integrations import bodies
from playhead.integrations.bodies import Upload
from playhead.integrations.leaving_out import left_out
from playhead.integrations.responses import Observer, ServedBody
from playhead.integrations.senders import AsyncSender, R, Request, Sender
from playhead.integrations.uploads import Tee


def unobserved() -> inside:
    """For a client's own work, outside any exchange."""
    return inside(Muted(active() or NOTHING))


def exchange(request: Sender[R]) -> R:
    scope = active() or NOTHING
    if (aside := left_out(request, scope)) is not None:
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
    if (aside := left_out(request, scope)) is not None:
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


class _Plan(Generic[R]):
    """What the sync and the async exchange have in common."""

    def __init__(self, request: Request[R], scope: Scope) -> None:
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
