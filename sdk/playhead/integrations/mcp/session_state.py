"""Records and replays the messages of one MCP session, for either version of the library."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Awaitable, Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any

import playhead_semconv as semconv
from playhead.boundary.scope import NULL_SCOPE, Scope, active_scope, inside
from playhead.boundary.seam import across, is_listening
from playhead.integrations import Call
from playhead.integrations.mcp.breaking import ConnectionBroke, transport_of
from playhead.integrations.mcp.scope import WireScope, is_outside_any_run

EXTRAS_KEY = "playhead/beside"
"""The key, in a tool's stored result, of the notifications and schemas received in the call."""

_CANCEL_TIMEOUT = 5.0
"""How many seconds a replayed request waits to be cancelled after its connection has broken."""

Send = Callable[[], Awaitable[Any]]

validating: ContextVar[bool] = ContextVar("playhead.mcp.validating", default=False)
"""Whether the `mcp` library will check the running tool's result against its output schema."""

# These identify the caller and its trace, and vary between runs of the same program.
_TRACE_KEYS = ("traceparent", "tracestate", "baggage", "progressToken")
_PROTOCOL_PREFIX = "io.modelcontextprotocol/"
_HANDSHAKES = ("initialize", "server/discover")
# If a replay connects late, for a live request, it must first send these stubbed messages.
_SET_UP = frozenset(
    {"initialize", "notifications/initialized", "logging/setLevel"}
    | {"resources/subscribe", "resources/unsubscribe"}
)


@dataclass(eq=False)
class McpRequest:
    """An MCP request, in a form that does not depend on the version of the library."""

    method: str
    params: Mapping[str, Any] | None
    send: Callable[[Callable[..., Awaitable[None]] | None], Awaitable[Any]]
    """Sends the request, given the callback for progress reports."""
    on_progress: Callable[..., Awaitable[None]] | None
    on_notification: Callable[[dict[str, Any]], Awaitable[None]]
    to_json: Callable[[Any], dict[str, Any]] = dict
    from_json: Callable[[dict[str, Any]], Any] = dict
    caller: Scope | None = field(default_factory=active_scope)
    wire: WireScope | None = None
    heard: list[dict[str, Any]] = field(default_factory=list)


class SessionState:
    """Records and replays the requests and notifications of one `ClientSession`.

    It queues stubbed set-up messages, such as `initialize`, and sends them before any live request.
    """

    def __init__(self, session: Any) -> None:
        import anyio

        self._session = session
        self._unsent: list[Send] = []
        self._catching_up = anyio.Lock()
        self._reached = False
        self._connection = transport_of(session)
        self._in_flight: list[McpRequest] = []

    @staticmethod
    def of(session: Any) -> SessionState:
        known: SessionState | None = vars(session).get("_playhead")
        if known is None:
            known = vars(session)["_playhead"] = SessionState(session)
        return known

    @staticmethod
    def is_tracked(session: Any) -> bool:
        return is_listening() or "_playhead" in vars(session)

    async def send_request(self, request: McpRequest) -> Any:
        call = _describe(request.method, request.params)
        if request.method == "subscriptions/listen":
            reason = "the mcp hook does not record subscriptions/listen"
            (active_scope() or NULL_SCOPE).incompatible(reason)
            return await self._send(request, None)
        if not is_listening() or is_outside_any_run(call):
            return await self._send(request, None)
        tool = str((request.params or {}).get("name")) if call.kind == "tool" else None
        schemas = self._session._tool_output_schemas
        served: list[dict[str, Any]] = []

        def store(result: Any) -> dict[str, Any]:
            if tool is None:
                return request.to_json(result)
            known = {tool: schemas[tool]} if tool in schemas else {}
            extras = {"heard": request.heard, "schemas": known}
            return request.to_json(result) | {EXTRAS_KEY: extras}

        def rebuild(stored: dict[str, Any]) -> Any:
            served.append(stored.pop(EXTRAS_KEY, {}))
            return request.from_json(stored)

        def from_plain(value: Any) -> dict[str, Any]:
            # A session that knows nothing of the tool would ask the server for its schema.
            return _tool_result(value, schemas.get(tool)) | {EXTRAS_KEY: {"schemas": {tool: None}}}

        call = replace(call, store=store, rebuild=rebuild, from_plain=from_plain if tool else None)
        result = await self._across(call, lambda: self._send(request, tool))
        for extras in served:
            if request.method in _SET_UP:
                self._unsent.append(lambda: request.send(None))
            for name, schema in extras.get("schemas", {}).items():
                schemas.setdefault(name, schema)
            for heard in extras.get("heard", ()):
                await _repeat(request, heard)
        return result

    async def send_notification(self, method: str, send: Send) -> None:
        """Send a notification. If the session is stubbed, queue set-up ones and drop the rest."""
        if self._unsent or ((active_scope() or NULL_SCOPE).offline and not self._reached):
            if method in _SET_UP:
                self._unsent.append(send)
            return
        with inside(WireScope()):
            await send()

    def note_notification(self, notification: dict[str, Any]) -> Scope | None:
        """Store a server's notification with the running request. Return its handlers' scope."""
        if (request := self._related_request()) is None:
            return active_scope()
        request.heard.append(notification)
        return request.caller

    def server_request_scope(self) -> Scope:
        """Return the scope for a request from the server, such as sampling: the running call's."""
        request = self._related_request()
        return WireScope() if request is None or request.wire is None else request.wire.outer

    async def _across(self, call: Call, send: Send) -> Any:
        import anyio

        real: list[BaseException] = []

        async def perform() -> Any:
            try:
                return await send()
            except (Exception, anyio.get_cancelled_exc_class()) as error:
                if not self._connection.is_broken:
                    raise
                real.append(error)
                raise ConnectionBroke(error if isinstance(error, Exception) else None) from None

        try:
            return await across(call, perform)
        except ConnectionBroke as broke:
            self._connection.cancel()
            error = real[0] if real else broke.error
        if error is None and self._connection.is_broken:
            # A task that did not open the transport is cancelled later, by its own owner.
            await anyio.sleep(_CANCEL_TIMEOUT)
        raise error or ConnectionError("The connection to the MCP server broke.")

    def _related_request(self) -> McpRequest | None:
        # Over stdio nothing says which request a message belongs to.
        scope = active_scope()
        exact = [each for each in self._in_flight if each.wire is scope]
        return next(iter(exact or self._in_flight), None)

    async def _send(self, request: McpRequest, tool: str | None) -> Any:
        async def on_progress(*report: Any) -> None:
            assert request.on_progress is not None
            request.heard.append({"progress": list(report)})
            with inside(request.caller):
                await request.on_progress(*report)

        request.wire = WireScope()
        with inside(request.wire):
            await self._catch_up()
            self._in_flight.append(request)
            try:
                result = await request.send(request.on_progress and on_progress)
            finally:
                self._in_flight.remove(request)
            if tool is not None and validating.get():
                await self._learn_schema(tool, request, result)
        return result

    async def _catch_up(self) -> None:
        self._reached = True
        if self._unsent:
            async with self._catching_up:
                while self._unsent:
                    await self._unsent[0]()
                    del self._unsent[0]

    async def _learn_schema(self, tool: str, request: McpRequest, result: Any) -> None:
        """List the tools now if the tool's schema is unknown, to store it with the result."""
        # The library lists them only once per session, so a node for that would depend on what the
        # session did before the run.
        if tool not in self._session._tool_output_schemas:
            # If this fails, the library tries again and reports it in its own way.
            with contextlib.suppress(Exception):
                stated = request.to_json(result)
                if "content" in stated and not stated.get("isError"):
                    await self._session.list_tools()


async def _repeat(request: McpRequest, heard: dict[str, Any]) -> None:
    # The library also ignores an error from a handler.
    with contextlib.suppress(Exception):
        if "progress" not in heard:
            await request.on_notification(heard)
        elif request.on_progress is not None:
            await request.on_progress(*heard["progress"])


def _tool_result(value: Any, schema: Mapping[str, Any] | None) -> dict[str, Any]:
    """Build the result that an MCP server would send for a tool that returned `value`."""
    if isinstance(value, dict) and isinstance(value.get("content"), list):
        return {"resultType": "complete", **value}
    text = value if isinstance(value, str) else json.dumps(value)
    result = {"content": [{"type": "text", "text": text}], "resultType": "complete"}
    is_wrapped = schema is not None and list(schema.get("properties", ())) == ["result"]
    if is_wrapped and not (isinstance(value, dict) and list(value) == ["result"]):
        value = {"result": value}
    return result | ({"structuredContent": value} if isinstance(value, dict) else {})


def _describe(method: str, params: Mapping[str, Any] | None) -> Call:
    """Choose a request's kind of node, and which of its parameters are the input."""
    given = {} if method in _HANDSHAKES else dict(params or {})
    meta = {
        key: value
        for key, value in (given.pop("_meta", None) or {}).items()
        if key not in _TRACE_KEYS and not key.startswith(_PROTOCOL_PREFIX)
    }
    rest = {"_meta": meta} if meta else {}
    if method == "tools/call":
        name, arguments = given.pop("name", ""), given.pop("arguments", None) or {}
        others = {f"_{key}": value for key, value in given.items()}
        return Call("tool", str(name), {**arguments, **others, **rest})
    if method == "resources/read":
        source = {semconv.GEN_AI_DATA_SOURCE_ID: str(given.get("uri"))}
        return Call("retrieval", f"mcp.{method}", given | rest, attributes=source)
    return Call("state", f"mcp.{method}", given | rest)
