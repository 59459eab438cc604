"""Takes one HTTP exchange across the boundary, for any client.

A client's integration wraps the request in a `Sender` or an `AsyncSender`, and calls `exchange`
or `exchange_async`. Each attempt and each redirect is an exchange of its own.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any, Generic
from urllib.parse import unquote, urlsplit

from playhead import dialects
from playhead.boundary import seam
from playhead.boundary.http import HttpRequest
from playhead.boundary.scope import (
    NOTHING,
    Call,
    CallScope,
    Muted,
    Scope,
    Stub,
    active,
    inside,
)
from playhead.boundary.waits import advance, advance_async
from playhead.envelope import values
from playhead.integrations.http import request_body
from playhead.integrations.http.exclusions import Answer, left_out
from playhead.integrations.http.request_body import Tee, Upload
from playhead.integrations.http.response_body import Observer, ServedBody
from playhead.integrations.http.senders import AsyncSender, R, Request, Sender


def unobserved() -> inside:
    """For a client's own work, outside any exchange."""
    return inside(Muted(active() or NOTHING))


def exchange(request: Sender[R]) -> R:
    state = Exchange(request)
    if state.must_drain:
        try:
            state.drained(request.drain())
        except Exception as error:
            state.source_error = error
    state.begin()
    return state.response(request.send)


async def exchange_async(request: AsyncSender[R]) -> R:
    state = Exchange(request)
    if state.must_drain:
        try:
            state.drained(await request.drain())
        except Exception as error:
            state.source_error = error
    if (call_scope := state.enter()) is not None:
        await seam.start_async(call_scope)
        if call_scope.stub is not None:
            _, head = await advance_async(call_scope, call_scope.stub)
            return request.rebuild(head, ServedBody(call_scope))
    if isinstance(state.skipped_scope, Answer):
        return state.skipped_scope.give(request)
    try:
        with state.for_real():
            response = await request.send()
    except BaseException as error:
        state.failed(error)
        raise
    return state.observed(response)


class Exchange(Generic[R]):
    """The steps of one exchange.

    A client that sends a request in one call and gets the response in another takes them itself.
    If it gathers a streamed body by itself, it passes that as `upload`.
    """

    def __init__(self, request: Request[R], upload: Upload | None = None) -> None:
        self._request, self._scope = request, active() or NOTHING
        self.skipped_scope = left_out(request, self._scope)
        self.call_scope: CallScope | None = None
        streamed, offline = request.body is None and self.skipped_scope is None, self._scope.offline
        self.upload = (upload or Upload(request.headers)) if streamed else None
        self._tee = streamed and upload is None and not offline
        self.must_drain = streamed and upload is None and offline
        self.source_error: Exception | None = None
        """Why draining failed. The recorded exchange failed too, with the client's own error."""

    def drained(self, body: bytes) -> None:
        assert self.upload is not None
        self.upload.add(body)
        self.upload.finish()

    def failed_when_recorded(self) -> bool:
        return self.skipped_scope is None and self._scope.failed_next(self._describe())

    def enter(self) -> CallScope | None:
        if self.skipped_scope is None:
            self.call_scope = seam.enter(self._describe())
        if self.call_scope is not None and self.upload is not None and self._tee:
            self._request.tee(Tee(self.upload))
        return self.call_scope

    def begin(self) -> None:
        if (call_scope := self.enter()) is not None:
            seam.start(call_scope)

    @property
    def stub(self) -> Stub | None:
        return None if self.call_scope is None else self.call_scope.stub

    @property
    def is_answered(self) -> bool:
        """Whether the response comes from Playhead, so that nothing may be sent."""
        return self.stub is not None or isinstance(self.skipped_scope, Answer)

    def for_real(self) -> AbstractContextManager[None]:
        """The block in which the client talks to the server."""
        if self.source_error is not None:
            raise self.source_error
        if self.call_scope is not None:
            return inside(Muted(self.call_scope))
        if not self._scope.offline:
            return (
                inside(self.skipped_scope)
                if isinstance(self.skipped_scope, Scope)
                else nullcontext()
            )
        below = self.skipped_scope if isinstance(self.skipped_scope, Scope) else self._scope
        check = partial(self._scope.check_credentials, self._describe().input)
        return inside(_LetThrough(below, check))

    def response(self, fetch: Callable[[], R]) -> R:
        """The response, from `fetch` unless Playhead has the answer."""
        if isinstance(self.skipped_scope, Answer):
            return self.skipped_scope.give(self._request)
        if (call_scope := self.call_scope) is not None and call_scope.stub is not None:
            head = advance(call_scope, call_scope.stub)[1]
            return self._request.rebuild(head, ServedBody(call_scope))
        try:
            with self.for_real():
                response = fetch()
        except BaseException as error:
            self.failed(error)
            raise
        return self.observed(response)

    def failed(self, error: BaseException) -> None:
        if (call_scope := self.call_scope) is None:
            return
        self._sent(call_scope)
        afterwards = call_scope.raised(error)
        if afterwards is not None and not isinstance(error, asyncio.CancelledError):
            afterwards.wait()

    def observed(self, response: R) -> R:
        if (call_scope := self.call_scope) is None:
            return response
        self._sent(call_scope)
        try:
            call_scope.chunk(self._request.head(response))
            return self._request.observe(response, Observer(call_scope))
        except Exception as fault:
            call_scope.internal_error(fault)
            return response

    def _sent(self, call_scope: CallScope) -> None:
        if self.upload is not None and self._tee:
            call_scope.amend(self._describe())

    def _describe(self) -> Call:
        request, parsed = self._request, None
        if request.body and request.method == "POST":
            parsed = request_body.as_json(request.headers, request.body)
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
        return lambda: request_body.parse(self._request.headers, self._request.body or b"")


class _LetThrough(Muted):
    """Where a replay makes a request that is no node.

    Its credentials are checked once it is allowed to reach an address, which may be a proxy's.
    """

    def __init__(self, outer: Scope, check: Callable[[], None]) -> None:
        super().__init__(outer)
        self._check = check

    def check_network(self, host: str, port: int | None, client: str = "") -> None:
        super().check_network(host, port, client)
        self._check()
        self._check = lambda: None
