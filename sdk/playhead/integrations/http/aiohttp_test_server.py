"""Hooks `aiohttp.test_utils`, so that a test server handles a request in its client's run."""

from __future__ import annotations

import weakref
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from types import ModuleType
from typing import Any

from playhead.boundary import lanes
from playhead.boundary.patches import Patches
from playhead.boundary.scope import NULL_SCOPE, Scope, active_scope, inside, is_unwinding
from playhead.integrations.http.applications import should_run_app


@dataclass(eq=False)
class _Caller:
    """A request on its way to a test server, with the scope and lane of the code that sent it."""

    request: tuple[int, str, str]
    """The server's port, the HTTP method, and the path with its query string."""
    scope: Scope
    lane: lanes.Lane | None


_servers: weakref.WeakSet[Any] = weakref.WeakSet()
_callers: list[_Caller] = []


def install(patches: Patches, test_utils: ModuleType) -> None:
    from aiohttp.web_protocol import RequestHandler

    @patches.around(test_utils.BaseTestServer, "start_server")
    async def start_server(original: Any, server: Any, *args: Any, **kwargs: Any) -> Any:
        _servers.add(server)
        return await original(server, *args, **kwargs)

    @patches.around(RequestHandler, "_handle_request")
    def handle_request(original: Any, handler: Any, request: Any, *args: Any) -> Any:
        handle = partial(original, handler, request, *args)
        caller = _take_caller(request)
        return handle() if caller is None else _handle_for(caller, handler, handle)


async def _handle_for(caller: _Caller, handler: Any, handle: Callable[[], Awaitable[Any]]) -> Any:
    if caller.lane is not None and (task := lanes.running_task()) is not None:
        lanes.assign(task, caller.lane)
    try:
        with inside(caller.scope):
            return await handle()
    except BaseException as error:
        if not is_unwinding(error):
            raise
        # The server hangs up, and the caller then learns that the replay has failed.
        handler.force_close()
        raise ConnectionResetError from None


def runs_application(request: Any) -> bool:
    """Return whether a request goes to an in-process test server, and so is not a node."""
    url = request.url
    running = ((each.host, each.port) for each in _servers if each.started)
    return (url.host, url.port) in running and should_run_app(f"{request.method} {url.path}")


async def send(request: Any, handler: Callable[[Any], Awaitable[Any]]) -> Any:
    scope = active_scope() or NULL_SCOPE
    lane = scope.node.spawn("request") if scope.node else None
    caller = _Caller((request.url.port, request.method, request.url.raw_path_qs), scope, lane)
    _callers.append(caller)
    try:
        with inside(NULL_SCOPE):  # This connection does not leave the process.
            return await handler(request)
    finally:
        if caller in _callers:
            _callers.remove(caller)
        scope.check()


def _take_caller(request: Any) -> _Caller | None:
    if not _callers or request.transport is None:
        return None
    wanted = request.transport.get_extra_info("sockname")[1], request.method, request.raw_path
    for caller in list(_callers):
        if caller.request == wanted:
            _callers.remove(caller)
            return caller
    return None
