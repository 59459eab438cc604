"""Hooks `ClientSession`, whose insides differ between versions 1 and 2 of the library."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Awaitable, Callable
from typing import Any

from playhead.boundary.patches import Patches
from playhead.boundary.scope import current, inside
from playhead.boundary.signatures import signature_of
from playhead.integrations.mcp.conversation import Conversation, Request, validating
from playhead.integrations.mcp.wire import Wire

Hook = Callable[..., Awaitable[Any]]


def hook_version_2(patches: Patches, owner: Any) -> None:
    """Requests are taken below the client's middleware, which therefore runs in replay too."""
    _require_calls(owner, "_run_middleware", by=("_request_raw", "send_discover"))
    _require_calls(owner, "_request_raw", by=("send_request",))
    _hook_call_tool(patches, owner)
    notify = owner._on_notify

    @_around(patches, owner, "_run_middleware")
    async def request(
        original: Hook, self: Any, method: str, params: Any, opts: Any, write: Hook
    ) -> Any:
        async def recorded(method: str, params: Any, opts: Any) -> Any:
            def send(on_progress: Any) -> Awaitable[Any]:
                progress = {"on_progress": on_progress} if on_progress else {}
                return write(method, params, opts | progress)

            def repeat(heard: dict[str, Any]) -> Any:
                return notify(self, None, heard["method"], heard["params"])

            asked = Request(method, params, send, opts.get("on_progress"), repeat)
            return await Conversation.of(self).ask(asked)

        return await original(self, method, params, opts, recorded)

    @_around(patches, owner, "_notify_raw")
    async def tell(original: Hook, self: Any, data: Any) -> None:
        await Conversation.of(self).tell(data["method"], lambda: original(self, data))

    @_around(patches, owner, "_on_notify")
    async def hear(original: Hook, self: Any, dctx: Any, method: str, params: Any) -> None:
        with inside(Conversation.of(self).hear({"method": method, "params": params})):
            await original(self, dctx, method, params)

    @_around(patches, owner, "_on_request")
    async def answer(original: Hook, self: Any, dctx: Any, method: str, params: Any) -> Any:
        scope = Conversation.of(self).scope_for_answering()
        with inside(scope):
            wire = Wire()
        # This task ends once it has sent the answer, which it does after this returns.
        current.set(wire)
        with inside(scope):
            return await original(self, dctx, method, params)


def hook_version_1(patches: Patches, owner: Any) -> None:
    _hook_call_tool(patches, owner)
    receive = owner._received_notification

    @_around(patches, owner, "send_request")
    async def ask(
        original: Hook, self: Any, request: Any, result_type: Any, *args: Any, **kwargs: Any
    ) -> Any:
        given = signature_of(original).bind(self, request, result_type, *args, **kwargs)

        def send(on_progress: Any) -> Awaitable[Any]:
            if on_progress:
                given.arguments["progress_callback"] = on_progress
            return original(*given.args, **given.kwargs)

        async def repeat(heard: dict[str, Any]) -> None:
            notification = sys.modules["mcp.types"].ServerNotification.model_validate(heard)
            await receive(self, notification)
            await self._handle_incoming(notification)

        stated = _as_sent(request)
        asked = Request(
            stated["method"],
            stated.get("params"),
            send,
            given.arguments.get("progress_callback"),
            repeat,
            lambda result: result.model_dump(by_alias=True, mode="json", exclude_unset=True),
            result_type.model_validate,
        )
        return await Conversation.of(self).ask(asked)

    @_around(patches, owner, "send_notification")
    async def tell(original: Hook, self: Any, notification: Any, *args: Any, **kwargs: Any) -> None:
        send = functools.partial(original, self, notification, *args, **kwargs)
        await Conversation.of(self).tell(_as_sent(notification)["method"], send)

    @_around(patches, owner, "_received_notification")
    async def hear(original: Hook, self: Any, notification: Any) -> None:
        with inside(Conversation.of(self).hear(_as_sent(notification))):
            await original(self, notification)

    @_around(patches, owner, "_received_request")
    async def answer(original: Hook, self: Any, responder: Any) -> None:
        with inside(Conversation.of(self).scope_for_answering()):
            await original(self, responder)


def _hook_call_tool(patches: Patches, owner: Any) -> None:
    _require_calls(owner, "send_request", by=("call_tool", "list_tools", "initialize"))
    _require_calls(owner, "_tool_output_schemas", by=("__init__",))

    @_around(patches, owner, "call_tool")
    async def call_tool(original: Hook, self: Any, *args: Any, **kwargs: Any) -> Any:
        token = validating.set(getattr(self, "_validate_tool_results", True))
        try:
            return await original(self, *args, **kwargs)
        finally:
            validating.reset(token)


def _as_sent(message: Any) -> dict[str, Any]:
    return dict(message.model_dump(by_alias=True, mode="json", exclude_none=True))


def _around(patches: Patches, owner: Any, name: str) -> Callable[[Hook], Hook]:
    """As `Patches.around`, but the method stays a coroutine function, and its names are checked."""
    original = getattr(owner, name)

    def attach(hook: Hook) -> Hook:
        wanted = list(signature_of(hook).parameters.values())[1:]
        names = [each.name for each in wanted if each.kind is each.POSITIONAL_OR_KEYWORD]
        found = list(signature_of(original).parameters)
        if names != (found if len(names) == len(wanted) else found[: len(names)]):
            raise TypeError(f"{name} no longer takes {', '.join(names)}")

        @functools.wraps(original)
        async def wrapper(self: Any, *args: Any, **kwargs: Any) -> Any:
            if patches.active and Conversation.concerns(self):
                return await hook(original, self, *args, **kwargs)
            return await original(self, *args, **kwargs)

        patches.replace(owner, name, wrapper)
        return hook

    return attach


def _require_calls(owner: Any, name: str, by: tuple[str, ...]) -> None:
    for caller in by:
        code = inspect.unwrap(getattr(owner, caller)).__code__
        # Another tracer may have put a function of its own here, whose code shows nothing.
        if code.co_name == caller and name not in code.co_names:
            raise TypeError(f"{caller} no longer uses {name}")
