"""Records or replays one HTTP exchange (a request and its response), for any client.

A client's hook wraps the request in a `Sender` or an `AsyncSender`, and calls `exchange` or
`exchange_async`. Each retry and each redirect is a separate exchange.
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
from playhead.boundary.scope import NULL_SCOPE, CallScope, MutedScope, Scope, active_scope, inside
from playhead.boundary.waits import advance, advance_async
from playhead.envelope import values
from playhead.integrations import Call
from playhead.integrations.http import request_body, trace_context
from playhead.integrations.http.exclusions import FakeResponse, exclusion_for
from playhead.integrations.http.request_body import Tee, Upload
from playhead.integrations.http.response_body import BodyObserver, ServedBody
from playhead.integrations.http.senders import AsyncSender, ClientRequest, R, Sender


def unobserved() -> inside:
    """Return a context in which nothing is recorded, for an HTTP client's internal work."""
    return inside(MutedScope(active_scope() or NULL_SCOPE))


def exchange(request: Sender[R]) -> R:
    """Send a request and record it, or serve its recorded response."""
    state = Exchange(request)
    if state.must_drain:
        try:
            state.drained(request.drain())
        except Exception as error:
            state.source_error = error
    state.begin()
    return state.response(lambda: request.send(state.trace_headers()))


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
    if isinstance(state.exclusion, FakeResponse):
        return state.exclusion.build(request)
    try:
        with state.real_request():
            response = await request.send(state.trace_headers())
    except BaseException as error:
        state.failed(error)
        raise
    return state.observed(response)


class Exchange(Generic[R]):
    """The steps of one exchange, for clients that send and receive in separate calls.

    Other clients use `exchange`. A hook that collects a streamed body itself passes it as `upload`.
    """

    def __init__(self, request: ClientRequest[R], upload: Upload | None = None) -> None:
        self._request, self._scope = request, active_scope() or NULL_SCOPE
        self.exclusion = exclusion_for(request, self._scope)
        self.call_scope: CallScope | None = None
        streamed, offline = request.body is None and self.exclusion is None, self._scope.offline
        self.upload = (upload or Upload(request.headers)) if streamed else None
        self._tee = streamed and upload is None and not offline
        self.must_drain = streamed and upload is None and offline
        self.source_error: Exception | None = None
        """Any error from reading a streamed request body ahead. A real send then raises it."""

    def drained(self, body: bytes) -> None:
        assert self.upload is not None
        self.upload.add(body)
        self.upload.finish()

    def failed_when_recorded(self) -> bool:
        return self.exclusion is None and self._scope.next_call_failed(self._describe())

    def enter(self) -> CallScope | None:
        if self.exclusion is None:
            self.call_scope = seam.enter(self._describe())
        if self.call_scope is not None and self.upload is not None and self._tee:
            self._request.tee(Tee(self.upload))
        return self.call_scope

    def begin(self) -> None:
        if (call_scope := self.enter()) is not None:
            seam.start(call_scope)

    @property
    def is_answered(self) -> bool:
        """Whether the response is stubbed or faked, in which case the request must not be sent."""
        is_stubbed = self.call_scope is not None and self.call_scope.stub is not None
        return is_stubbed or isinstance(self.exclusion, FakeResponse)

    def trace_headers(self) -> dict[str, str]:
        """Return the headers to add as the request is sent, to link its receiver to this run."""
        node, request = self.call_scope or self._scope.node, self._request
        return trace_context.headers_for(node, request.url, request.headers)

    def real_request(self) -> AbstractContextManager[None]:
        """Return the context in which to send the real request, so that it makes no more nodes."""
        if self.source_error is not None:
            raise self.source_error
        if self.call_scope is not None:
            return inside(MutedScope(self.call_scope))
        skipped = self.exclusion if isinstance(self.exclusion, Scope) else None
        if not self._scope.offline:
            return nullcontext() if skipped is None else inside(skipped)
        check = partial(self._scope.check_credentials, self._describe().input)
        return inside(_CredentialCheck(skipped or self._scope, check))

    def response(self, fetch: Callable[[], R]) -> R:
        """Return the stubbed or fake response, or else call `fetch` and record its result."""
        if isinstance(self.exclusion, FakeResponse):
            return self.exclusion.build(self._request)
        if (call_scope := self.call_scope) is not None and call_scope.stub is not None:
            head = advance(call_scope, call_scope.stub)[1]
            return self._request.rebuild(head, ServedBody(call_scope))
        try:
            with self.real_request():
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
            return self._request.observe(response, BodyObserver(call_scope))
        except Exception as error:
            call_scope.internal_error(error)
            return response

    def _sent(self, call_scope: CallScope) -> None:
        if self.upload is not None and self._tee:
            call_scope.replace_input(self._describe())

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
        http = HttpRequest(request.method, request.url, request.headers, content, name, request)
        return Call("llm" if dialect else "http", request.method, http, "exchange")

    def _content(self, parsed: Any) -> Callable[[], values.Json]:
        if self.upload is not None:
            return self.upload.content
        if parsed is not None:
            return lambda: values.from_json(parsed)
        return lambda: request_body.parse(self._request.headers, self._request.body or b"")


class _CredentialCheck(MutedScope):
    """A scope that stops an unrecorded request from sending a replay's placeholder secrets."""

    # Credentials are checked once, after the first allowed connection, which may be to a proxy.

    def __init__(self, outer: Scope, check: Callable[[], None]) -> None:
        super().__init__(outer)
        self._check = check

    def check_network(self, host: str, port: int | None, client: str = "") -> None:
        super().check_network(host, port, client)
        self._check()
        self._check = lambda: None
