"""What one session has said to its server, and what it has had answered in the server's place."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Awaitable, Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any

from playhead.boundary.scope import NOTHING, Call, Scope, active, inside
from playhead.boundary.seam import across, is_wanted
from playhead.integrations.mcp.breaking import BrokenConnectionError, line_of
from playhead.integrations.mcp.requests import describe
from playhead.integrations.mcp.wire import Wire, is_outside_any_run

BESIDE = "playhead/beside"
"""The member of a tool's stored result that holds what else the session learnt during the call."""

_PATIENCE = 5.0
"""How many seconds a replayed request waits to be cancelled after its connection has broken."""

Send = Callable[[], Awaitable[Any]]

validating: ContextVar[bool] = ContextVar("playhead.mcp.validating", default=False)
"""Whether the library will check this tool's result against its schema."""

# A server that is reached on demand has to hear these first.
_SET_UP = frozenset(
    {
        "initialize",
        "notifications/initialized",
        "logging/setLevel",
        "resources/subscribe",
        "resources/unsubscribe",
    }
)


@dataclass(eq=False)
class Request:
    """A request, in terms that do not depend on the version of the library."""

    method: str
    params: Mapping[str, Any] | None
    send: Callable[[Callable[..., Awaitable[None]] | None], Awaitable[Any]]
    """Is given the callback for progress."""
    on_progress: Callable[..., Awaitable[None]] | None
    on_notification: Callable[[dict[str, Any]], Awaitable[None]]
    to_json: Callable[[Any], dict[str, Any]] = dict
    from_json: Callable[[dict[str, Any]], Any] = dict
    caller: Scope | None = field(default_factory=active)
    wire: Wire | None = None
    heard: list[dict[str, Any]] = field(default_factory=list)


class Conversation:
    def __init__(self, session: Any) -> None:
        import anyio

        self._session = session
        self._unsent: list[Send] = []
        self._catching_up = anyio.Lock()
        self._reached = False
        self._line = line_of(session)
        self._in_flight: list[Request] = []

    @staticmethod
    def of(session: Any) -> Conversation:
        known: Conversation | None = vars(session).get("_playhead")
        if known is None:
            known = vars(session)["_playhead"] = Conversation(session)
        return known

    @staticmethod
    def concerns(session: Any) -> bool:
        return is_wanted() or "_playhead" in vars(session)

    async def ask(self, request: Request) -> Any:
        call = describe(request.method, request.params)
        if request.method == "subscriptions/listen":
            (active() or NOTHING).incompatible("the mcp hook does not record subscriptions/listen")
        if not is_wanted() or request.method == "subscriptions/listen" or is_outside_any_run(call):
            return await self._send(request, None)
        tool = str((request.params or {}).get("name")) if call.kind == "tool" else None
        schemas = self._session._tool_output_schemas
        served: list[dict[str, Any]] = []

        def store(result: Any) -> dict[str, Any]:
            if tool is None:
                return request.to_json(result)
            known = {tool: schemas[tool]} if tool in schemas else {}
            return request.to_json(result) | {BESIDE: {"heard": request.heard, "schemas": known}}

        def rebuild(stored: dict[str, Any]) -> Any:
            served.append(stored.pop(BESIDE, {}))
            return request.from_json(stored)

        def from_plain(value: Any) -> dict[str, Any]:
            # A session that knows nothing of the tool would ask the server for its schema.
            return _tool_result(value, schemas.get(tool)) | {BESIDE: {"schemas": {tool: None}}}

        call = replace(call, store=store, rebuild=rebuild, from_plain=from_plain if tool else None)
        result = await self._across(call, lambda: self._send(request, tool))
        for beside in served:
            if request.method in _SET_UP:
                self._unsent.append(lambda: request.send(None))
            for name, schema in beside.get("schemas", {}).items():
                schemas.setdefault(name, schema)
            for heard in beside.get("heard", ()):
                await _repeat(request, heard)
        return result

    async def tell(self, method: str, send: Send) -> None:
        """Send a notification, unless the server has no part in what is going on."""
        if self._unsent or ((active() or NOTHING).offline and not self._reached):
            if method in _SET_UP:
                self._unsent.append(send)
            return
        with inside(Wire()):
            await send()

    def hear(self, notification: dict[str, Any]) -> Scope | None:
        """Note a notification from the server. Gives the scope for its handlers."""
        if (request := self._cause()) is None:
            return active()
        request.heard.append(notification)
        return request.caller

    def scope_for_answering(self) -> Scope:
        """What the server asks of the client, such as sampling, is part of the call under way."""
        request = self._cause()
        return Wire() if request is None or request.wire is None else request.wire.outer

    async def _across(self, call: Call, send: Send) -> Any:
        import anyio

        real: list[BaseException] = []

        async def perform() -> Any:
            try:
                return await send()
            except (Exception, anyio.get_cancelled_exc_class()) as error:
                if not self._line.is_broken:
                    raise
                real.append(error)
                raise BrokenConnectionError(
                    error if isinstance(error, Exception) else None
                ) from None

        try:
            return await across(call, perform)
        except BrokenConnectionError as broke:
            self._line.cut()
            error = real[0] if real else broke.error
        if error is None and self._line.is_broken:
            # Another task than the one that opened the transport is cancelled by its own owner.
            await anyio.sleep(_PATIENCE)
        raise error or ConnectionError("The connection to the MCP server broke.")

    def _cause(self) -> Request | None:
        # Over stdio nothing says which request a message belongs to.
        scope = active()
        exact = [each for each in self._in_flight if each.wire is scope]
        return next(iter(exact or self._in_flight), None)

    async def _send(self, request: Request, tool: str | None) -> Any:
        async def on_progress(*report: Any) -> None:
            assert request.on_progress is not None
            request.heard.append({"progress": list(report)})
            with inside(request.caller):
                await request.on_progress(*report)

        request.wire = Wire()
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

    async def _learn_schema(self, tool: str, request: Request, result: Any) -> None:
        """The library is about to list the tools, but only if this session never has.

        A node for that would depend on what the session did before the run. So it is done here,
        unseen, and the schema is stored with the result.
        """
        if tool not in self._session._tool_output_schemas:
            # If this fails, the library tries again and reports it in its own way.
            with contextlib.suppress(Exception):
                stated = request.to_json(result)
                if "content" in stated and not stated.get("isError"):
                    await self._session.list_tools()


async def _repeat(request: Request, heard: dict[str, Any]) -> None:
    # The library too carries on after a handler that raises.
    with contextlib.suppress(Exception):
        if "progress" not in heard:
            await request.on_notification(heard)
        elif request.on_progress is not None:
            await request.on_progress(*heard["progress"])


def _tool_result(value: Any, schema: Mapping[str, Any] | None) -> dict[str, Any]:
    """What a server sends for a tool that returned `value`."""
    if isinstance(value, dict) and isinstance(value.get("content"), list):
        return {"resultType": "complete", **value}
    text = value if isinstance(value, str) else json.dumps(value)
    result = {"content": [{"type": "text", "text": text}], "resultType": "complete"}
    is_wrapped = schema is not None and list(schema.get("properties", ())) == ["result"]
    if is_wrapped and not (isinstance(value, dict) and list(value) == ["result"]):
        value = {"result": value}
    return result | ({"structuredContent": value} if isinstance(value, dict) else {})
