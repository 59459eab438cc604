"""Observes a request to an ASGI application, and hands it a recorded one."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from functools import partial
from types import MappingProxyType
from typing import Any
from urllib.parse import quote, unquote

from playhead.boundary import inbound, seam
from playhead.boundary.http import Headers
from playhead.boundary.inbound import InboundReplay, InboundRequest
from playhead.boundary.lanes import running_loop
from playhead.boundary.scope import NULL_SCOPE, Call, CallEvent, current, inside, is_unwinding
from playhead.boundary.waits import await_turn
from playhead.envelope.node import CLIENT_LEFT
from playhead.integrations.servers.exchange import Exchange, added_by_middleware, recorded_request
from playhead_exporter.errors import PlayheadError

Message = dict[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
App = Callable[[Message, Receive, Send], Awaitable[None]]

_CONNECTION = ("scheme", "http_version", "root_path", "client", "server", "asgi")
_STANDARD = frozenset(
    {*_CONNECTION, "type", "method", "path", "raw_path", "query_string", "headers"}
    | {"state", "extensions"}
)
_CLIENT_LEFT = Call("state", CLIENT_LEFT, {})
_SHUTDOWN_SECONDS = 5.0

_lifespan_names: set[str] = set()
"""The names in a request's `state` that the application's start-up has set."""


def observed(method: Callable[..., Awaitable[None]]) -> Callable[..., Awaitable[None]]:
    """Wrap an application's `__call__`, so that a request may become a run."""

    # Servers tell ASGI from WSGI by whether this is a coroutine function.
    async def call(app: object, scope: Message, receive: Receive, send: Send) -> None:
        is_observed = type(getattr(send, "__self__", None)) is _AsgiExchange
        if not is_observed and scope.get("type") == "http":
            exchange = _AsgiExchange(app, scope, receive, send)
            if (root := inbound.begin(exchange)) is not None:
                exchange.root = root
                with exchange:
                    return await method(app, scope, exchange.receive, exchange.send)
        elif scope.get("type") == "websocket":
            inbound.start_serving()
        elif scope.get("type") == "lifespan":
            send = partial(_send_in_lifespan, scope, send)
        return await method(app, scope, receive, send)

    return call


async def _send_in_lifespan(scope: Message, send: Send, message: Message) -> None:
    _lifespan_names.update(scope.get("state") or ())
    await send(message)


class _AsgiExchange(Exchange):
    """Use it in a `with` block around the application, and give that its `receive` and `send`."""

    protocol = "asgi"
    listens = sends = 0
    """How often the application has asked for more than the body, and how much it has sent."""
    is_answered = _has_body = _is_cut_short = False
    _added: Mapping[str, Any] = MappingProxyType({})

    def __init__(self, app: object, scope: Message, receive: Receive, send: Send) -> None:
        self.app, self.scope, self._receive, self._send = app, scope, receive, send
        self._as_sent, self._body = scope.copy(), []  # Middleware and routers change `scope`.

    def __enter__(self) -> None:
        scope, state = self.scope, self.scope.get("state")
        if not _STANDARD.issuperset(scope):
            self._added = added_by_middleware({k: scope[k] for k in scope.keys() - _STANDARD})
        if state and type(state) is dict and not _lifespan_names.issuperset(state):
            own = {name: state[name] for name in state.keys() - _lifespan_names}
            self._added = {**self._added, "state": added_by_middleware(own)}
        self._token = current.set(self.root)

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        try:
            current.reset(self._token)
        except ValueError:
            pass  # An unfinished coroutine that is garbage-collected is closed in another context.
        self.end(error)

    def request(self, body: bytes) -> InboundRequest:
        scope = self._as_sent
        raw = scope.get("raw_path")
        path = raw.decode("latin-1") if raw else ""
        connection = {name: scope[name] for name in _CONNECTION if scope.get(name)}
        for name in connection.keys() & {"client", "server"}:
            connection[name] = list(connection[name])
        return InboundRequest(
            scope["method"],
            path if unquote(path) == scope["path"] else quote(scope["path"]),
            scope.get("query_string", b"").decode("latin-1"),
            self.as_text(scope["headers"]),
            body,
            connection | dict(self._added) | ({"more_body": True} if self._is_cut_short else {}),
        )

    def route(self) -> str | None:
        pattern, steps = (
            getattr(self.scope.get("route"), "path", None),
            self.scope["path"].split("/"),
        )
        if not isinstance(pattern, str) or pattern.count("/") >= len(steps):
            return None
        # A router that is included or mounted may know only the end of the pattern.
        return "/".join(steps[: len(steps) - pattern.count("/")]) + pattern

    async def receive(self) -> Message:
        self.listens += 1
        listen, waited = self.listens, list[bool]()
        loop = running_loop() if self._has_body else None
        # What the server starts here, such as the connection's next request, is not this run's.
        with inside(None):
            marker = loop.call_soon(waited.append, True) if loop else None
            try:
                message = await self._receive()
            finally:
                if marker is not None:
                    marker.cancel()
        if message["type"] == "http.request":
            self.listens -= 1
            self._is_cut_short = bool(message.get("more_body"))
            self._has_body = not self._is_cut_short
            self.add_to_body(message.get("body", b""))
        elif not self.is_answered:
            self.note_client_left({"listen": listen, "waited": bool(waited) or not loop})
        return message

    async def send(self, message: Message) -> None:
        root, kind, body = self.root, message["type"], message.get("body", b"")
        is_chunk = kind == "http.response.start" or (
            body and not (body[:1] == b":" and self.is_keep_alive(bytes(body)))
        )
        if is_chunk:
            if turn := root.turn(CallEvent.CHUNK):
                await await_turn(root, turn)
            self.sends += 1
            if kind == "http.response.start":
                if iter(headers := message.get("headers", ())) is headers:
                    message["headers"] = headers = list(headers)
                self.respond(message["status"], list(headers))
            else:
                self.add_chunk(body)
        self.is_answered |= kind != "http.response.start" and not message.get("more_body")
        try:
            with inside(None):
                await self._send(message)
        except OSError:
            self.note_client_left({"send": self.sends})
            raise

    @staticmethod
    def as_text(headers: Any) -> Headers:
        return [(str(name, "latin-1").lower(), str(value, "latin-1")) for name, value in headers]

    def note_client_left(self, how: dict[str, Any]) -> None:
        if not self.has_client_left:
            self.has_client_left = True
            with inside(self.root):
                seam.cross(_CLIENT_LEFT, lambda: how)


# Replay.


async def replay(app: App, recorded: InboundReplay) -> None:
    """Start the application, hand it the recorded request, and shut it down."""
    async with _lifespan(app) as state:
        exchange = _RecordedClient(app, recorded, state).exchange
        exchange.root = recorded.begin()
        try:
            with exchange:
                await app(exchange.scope, exchange.receive, exchange.send)
        finally:
            await recorded.run_end.await_()


class _RecordedClient:
    """Takes the server's place: sends the request, and leaves when the recorded client did."""

    def __init__(self, app: App, recorded: InboundReplay, state: Message) -> None:
        root = recorded.nodes[0]
        request = recorded_request(root)
        connection = dict(request.connection)
        left = (n for n in recorded.nodes if (n.parent_id, n.name) == (root.id, CLIENT_LEFT))
        self._leaves: dict[str, Any] = next((node.output or {} for node in left), {})
        more = connection.pop("more_body", False)
        self._body = [{"type": "http.request", "body": request.body, "more_body": more}]
        self._answered = asyncio.Event()
        for name in connection.keys() & {"client", "server"}:
            connection[name] = tuple(connection[name])
        scope = {
            "type": "http",
            "root_path": "",
            **connection,
            "method": request.method,
            "path": unquote(request.path),
            "raw_path": request.path.encode("latin-1", "replace"),
            "query_string": request.query.encode("latin-1", "replace"),
            "headers": [tuple(x.encode("latin-1", "replace") for x in y) for y in request.headers],
            "state": connection.get("state", {}) | state,
        }
        self.exchange = _AsgiExchange(app, scope, self._receive, self._send)

    async def _receive(self) -> Message:
        exchange = self.exchange
        if self._body:
            return self._body.pop()
        if exchange.listens == self._leaves.get("listen"):
            if self._leaves["waited"]:
                with inside(exchange.root):
                    await seam.across(_CLIENT_LEFT, self._answered.wait)
                exchange.has_client_left = True
        elif not exchange.has_client_left:
            await self._answered.wait()
        return {"type": "http.disconnect"}

    async def _send(self, message: Message) -> None:
        if self.exchange.sends >= self._leaves.get("send", float("inf")):
            raise ConnectionResetError("The client has left.")
        if self.exchange.is_answered:
            self._answered.set()


@contextlib.asynccontextmanager
async def _lifespan(app: App) -> AsyncIterator[Message]:
    """Run the application's start-up, yield the state that it set, and run its shutdown."""
    scope: Message = {"type": "lifespan", "asgi": {"version": "3.0"}, "state": {}}
    events: asyncio.Queue[Message] = asyncio.Queue()
    answer: asyncio.Future[Message] = asyncio.get_running_loop().create_future()

    async def send(message: Message) -> None:
        if not answer.done():
            answer.set_result(message)

    async def lifespan() -> BaseException | None:
        try:
            await app(scope, events.get, send)
        except BaseException as error:  # An application without a lifespan raises too.
            return error
        return None

    events.put_nowait({"type": "lifespan.startup"})
    task = asyncio.create_task(lifespan())
    either: list[asyncio.Future[Any]] = [task, answer]
    await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
    if answer.done() and answer.result()["type"] == "lifespan.startup.failed":
        cause = answer.result().get("message", "")
        raise await task or PlayheadError(f"The application failed to start. {cause}")
    if task.done() and (error := task.result()) is not None and is_unwinding(error):
        raise error
    try:
        yield scope["state"]
    finally:
        events.put_nowait({"type": "lifespan.shutdown"})
        with inside(NULL_SCOPE):
            await asyncio.wait([task], timeout=_SHUTDOWN_SECONDS)
        task.cancel()
