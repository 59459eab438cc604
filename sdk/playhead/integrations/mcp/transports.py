"""Records connecting to an MCP server as a node. A replay connects only for a live request."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import AsyncIterator, Callable
from types import ModuleType
from typing import Any

from playhead.boundary.scope import inside
from playhead.boundary.seam import across, is_listening
from playhead.boundary.signatures import signature_of
from playhead.integrations import Call, Patches
from playhead.integrations.mcp.breaking import TransportState, innermost_scope, registered
from playhead.integrations.mcp.on_demand import on_demand
from playhead.integrations.mcp.scope import WireScope, is_outside_any_run

# With these set, a Python server would join the replay, and refuse to call tools or the network.
_REPLAY_VARIABLES = ("PLAYHEAD_COMMAND", "PLAYHEAD_IN_REPLAY")


def install(patches: Patches, *, gives_session_id: bool) -> None:
    def http(module: ModuleType) -> None:
        # Where both names exist, the older calls the newer.
        newer = "streamable_http_client"
        name = newer if hasattr(module, newer) else "streamablehttp_client"
        _replace(patches, getattr(module, name), "streamable-http", gives_session_id)

    patches.when_imported("mcp.client.stdio", lambda m: _replace(patches, m.stdio_client, "stdio"))
    patches.when_imported("mcp.client.sse", lambda m: _replace(patches, m.sse_client, "sse"))
    patches.when_imported("mcp.client.streamable_http", http)


def _replace(patches: Patches, function: Any, transport: str, with_id: bool = False) -> None:
    address = "server" if transport == "stdio" else "url"
    if next(iter(signature_of(function).parameters)) != address:
        raise TypeError(f"{function.__name__} no longer takes {address}")

    def wrap(original: Any) -> Any:
        @functools.wraps(original)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            # Creating the context manager connects nothing, but rejects bad arguments at once.
            unchanged = original(*args, **kwargs)
            if not patches.active:
                return unchanged
            given = signature_of(original).bind(*args, **kwargs)
            where = given.arguments[address]

            def real(wire: WireScope) -> Any:
                if transport != "stdio" or not wire.in_replay or not where.env:
                    return unchanged
                env = {k: v for k, v in where.env.items() if k not in _REPLAY_VARIABLES}
                given.arguments[address] = where.model_copy(update={"env": env})
                return original(*given.args, **given.kwargs)

            # A command line holds the paths of one machine, so it is not matched.
            stated = {} if transport == "stdio" else {"url": str(where).partition("?")[0]}
            call = Call("state", "mcp.connect", {"transport": transport, **stated})
            return _connection(call, real, with_id)

        return wrapper

    # Under another tracer's wrapper, `from mcp import stdio_client` may be an inner layer.
    layers = [function]
    while hasattr(inner := getattr(layers[-1], "__wrapped__", None), "__wrapped__"):
        layers.append(inner)
    patches.rebind({id(each): wrap(each) for each in layers}, lambda name: True)


@contextlib.asynccontextmanager
async def _connection(
    call: Call, real: Callable[[WireScope], Any], with_id: bool
) -> AsyncIterator[Any]:
    streams, connection, outer = None, TransportState(None), innermost_scope()
    stack = contextlib.AsyncExitStack()

    async def connect() -> None:
        nonlocal streams
        with inside(wire := WireScope()):
            streams = await (opened := real(wire)).__aenter__()

        async def close(*error: Any) -> Any:
            with inside(wire):
                return await opened.__aexit__(*error)

        stack.push_async_exit(close)

    failure: Exception | None = None

    async def fail() -> None:
        if failure is not None:
            raise failure

    try:
        async with stack:
            if is_listening() and not is_outside_any_run(call):
                await across(call, connect)
            else:
                await connect()
            if streams is None:
                streams = await stack.enter_async_context(on_demand(real, with_id))
            if (scope := innermost_scope()) is not outer:
                connection.scope = scope
            with registered(streams[1], connection):
                yield streams
    except Exception as error:
        if not connection.reported:
            raise
        failure = error
    if connection.reported:
        await across(Call("state", "mcp.disconnect", {}), fail)
