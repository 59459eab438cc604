"""Hooks `ClientSession`, whose internals differ between versions 1 and 2 of the library."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Awaitable, Callable
from typing import Any

from playhead.boundary.scope import current, inside
from playhead.boundary.signatures import signature_of
from playhead.integrations import Patches
from playhead.integrations.base.context_vars import set_within
from playhead.integrations.mcp.scope import WireScope
from playhead.integrations.mcp.session_state import McpRequest, SessionState, validating

Hook = Callable[..., Awaitable[Any]]


def install_v2(patches: Patches, owner: Any) -> None:
    """Hook `ClientSession` of `mcp` 2, beneath its middleware, so that replays run that too."""
    _require_calls(owner, "_run_middleware", by=("_request_raw", "send_discover"))
    _require_calls(owner, "_request_raw", by=("send_request",))
    _hook_call_tool(patches, owner)
    on_notify = owner._on_notify

    @_around(patches, owner, "_run_middleware")
    async def request(
        original: Hook, self: Any, method: str, params: Any, opts: Any, write: Hook
    ) -> Any:
        async def recorded(method: str, params: Any, opts: Any) -> Any:
            def send(on_progress: Any) -> Awaitable[Any]:
                progress = {"on_progress": on_progress} if on_progress else {}
                return write(method, params, opts | progress)

            def repeat(heard: dict[str, Any]) -> Any:
                return on_notify(self, None, heard["method"], heard["params"])

            asked = McpRequest(method, params, send, opts.get("on_progress"), repeat)
            return await SessionState.of(self).send_request(asked)

        return await original(self, method, params, opts, recorded)

    @_around(patches, owner, "_notify_raw")
    async def notify(original: Hook, self: Any, data: Any) -> None:
        await SessionState.of(self).send_notification(data["method"], lambda: original(self, data))

    @_around(patches, owner, "_on_notify")
    async def receive(original: Hook, self: Any, dctx: Any, method: str, params: Any) -> None:
        with inside(SessionState.of(self).note_notification({"method": method, "params": params})):
            await original(self, dctx, method, params)

    @_around(patches, owner, "_on_request")
    async def answer(original: Hook, self: Any, dctx: Any, method: str, params: Any) -> Any:
        scope = SessionState.of(self).server_request_scope()
        with inside(scope):
            wire = WireScope()
        # Set for the rest of this task, which sends the answer after this returns, then ends.
        current.set(wire)
        with inside(scope):
            return await original(self, dctx, method, params)


def install_v1(patches: Patches, owner: Any) -> None:
    _hook_call_tool(patches, owner)
    on_notify = owner._received_notification

    @_around(patches, owner, "send_request")
    async def send_request(
        original: Hook, self: Any, request: Any, result_type: Any, *args: Any, **kwargs: Any
    ) -> Any:
        given = signature_of(original).bind(self, request, result_type, *args, **kwargs)

        def send(on_progress: Any) -> Awaitable[Any]:
            if on_progress:
                given.arguments["progress_callback"] = on_progress
            return original(*given.args, **given.kwargs)

        async def repeat(heard: dict[str, Any]) -> None:
            notification = sys.modules["mcp.types"].ServerNotification.model_validate(heard)
            await on_notify(self, notification)
            await self._handle_incoming(notification)

        stated = _as_sent(request)
        asked = McpRequest(
            stated["method"],
            stated.get("params"),
            send,
            given.arguments.get("progress_callback"),
            repeat,
            lambda result: result.model_dump(by_alias=True, mode="json", exclude_unset=True),
            result_type.model_validate,
        )
        return await SessionState.of(self).send_request(asked)

    @_around(patches, owner, "send_notification")
    async def notify(
        original: Hook, self: Any, notification: Any, *args: Any, **kwargs: Any
    ) -> None:
        send = functools.partial(original, self, notification, *args, **kwargs)
        await SessionState.of(self).send_notification(_as_sent(notification)["method"], send)

    @_around(patches, owner, "_received_notification")
    async def receive(original: Hook, self: Any, notification: Any) -> None:
        with inside(SessionState.of(self).note_notification(_as_sent(notification))):
            await original(self, notification)

    @_around(patches, owner, "_received_request")
    async def answer(original: Hook, self: Any, responder: Any) -> None:
        with inside(SessionState.of(self).server_request_scope()):
            await original(self, responder)


def _hook_call_tool(patches: Patches, owner: Any) -> None:
    _require_calls(owner, "send_request", by=("call_tool", "list_tools", "initialize"))
    _require_calls(owner, "_tool_output_schemas", by=("__init__",))

    @_around(patches, owner, "call_tool")
    async def call_tool(original: Hook, self: Any, *args: Any, **kwargs: Any) -> Any:
        with set_within(validating, getattr(self, "_validate_tool_results", True)):
            return await original(self, *args, **kwargs)


def _as_sent(message: Any) -> dict[str, Any]:
    return dict(message.model_dump(by_alias=True, mode="json", exclude_none=True))


def _around(patches: Patches, owner: Any, name: str) -> Callable[[Hook], Hook]:
    """Return a decorator that wraps an async method in a hook, if their parameter names agree."""
    original = getattr(owner, name)

    def attach(hook: Hook) -> Hook:
        wanted = list(signature_of(hook).parameters.values())[1:]
        names = [each.name for each in wanted if each.kind is each.POSITIONAL_OR_KEYWORD]
        found = list(signature_of(original).parameters)
        if names != (found if len(names) == len(wanted) else found[: len(names)]):
            raise TypeError(f"{name} no longer takes {', '.join(names)}")

        @functools.wraps(original)
        async def wrapper(self: Any, *args: Any, **kwargs: Any) -> Any:
            if patches.active and SessionState.is_tracked(self):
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
