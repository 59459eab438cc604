"""Warns of gRPC calls while recording, and refuses them in a replay. A channel alone is allowed."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from collections.abc import Callable, Generator
from types import ModuleType
from typing import Any

from playhead.boundary.call_checks import CallArguments
from playhead.boundary.patches import Patches
from playhead.boundary.scope import NULL_SCOPE, MutedScope, active_scope, inside
from playhead.integrations.base.compatibility import require_indirect_use
from playhead.integrations.drivers import targets
from playhead.integrations.drivers.guarded_calls import GuardedCalls, guard_calls
from playhead.integrations.drivers.targets import Host, Target

_OTLP = b"/opentelemetry.proto.collector."


def install(patches: Patches, module: ModuleType) -> None:
    def called(call: CallArguments) -> list[Target]:
        return _servers(call.self._target)

    streams = "_UnaryStreamMultiCallable _SingleThreadedUnaryStreamMultiCallable"
    calls = (
        # Prefer inner methods: a method that was bound before hooking still calls them.
        GuardedCalls("_UnaryUnaryMultiCallable", "_prepare", called),
        GuardedCalls("_StreamUnaryMultiCallable", "_blocking future", called),
        GuardedCalls(f"{streams} _StreamStreamMultiCallable", "__call__", called),
        GuardedCalls("Channel", "subscribe", called),
    )
    guard_calls(patches, module, "grpc", calls)
    unary = module._UnaryUnaryMultiCallable
    for name in ("__call__", "with_call", "future"):
        require_indirect_use(unary, name, "_prepare")
    _drop_uploads(patches, unary, "__call__", lambda done: done.result())
    _drop_uploads(patches, unary, "with_call", lambda done: (done.result(), done))
    _drop_uploads(patches, unary, "future", lambda done: done)


def install_for_asyncio(patches: Patches, module: ModuleType) -> None:
    def locate(call: CallArguments) -> list[Target]:
        """Return a channel's servers, from the cache if gRPC is too old to report them."""
        native = call.self._channel
        return _servers(native.target) if hasattr(native, "target") else targets.cached(native)

    def if_connecting(call: CallArguments) -> list[Target]:
        return locate(call) if call.get(1, "try_to_connect") else []

    @patches.around(module.Channel, "__init__")
    def made(original: Any, self: Any, target: Any, *args: Any, **kwargs: Any) -> None:
        original(self, target, *args, **kwargs)
        with contextlib.suppress(Exception):
            targets.remember(self._channel, _servers(target))

    streams = "StreamUnaryCall StreamStreamCall"
    intercepted_streams = "InterceptedStreamUnaryCall InterceptedStreamStreamCall"
    calls = (
        GuardedCalls("UnaryUnaryMultiCallable UnaryStreamMultiCallable", "__call__", locate),
        GuardedCalls(
            "StreamUnaryMultiCallable StreamStreamMultiCallable", "__call__", locate, cache=True
        ),
        GuardedCalls(f"{streams} {intercepted_streams}", "write", targets.of_connection),
        GuardedCalls("Channel", "get_state", if_connecting),
    )
    guard_calls(patches, module, "grpc", calls)
    _drop_uploads(patches, module.UnaryUnaryMultiCallable, "__call__", lambda done: done)


def _servers(target: str | bytes) -> list[Target]:
    """Parse a gRPC target: `host:port`, `dns:///host:port`, `ipv4:one,two` or `unix:path`."""
    target = os.fsdecode(target)
    scheme, _, rest = target.partition(":")
    if scheme in ("unix", "unix-abstract"):
        return [Host(rest.removeprefix("//"))]
    if scheme in ("dns", "ipv4", "ipv6") or rest.startswith("//"):
        target = rest.rpartition("/")[2]
    return [targets.parse_server(each, 443) for each in target.split(",")]


def _drop_uploads(
    patches: Patches, owner: type, name: str, convert: Callable[[_Uploaded], Any]
) -> None:
    """Hook a gRPC method so that span exports go unrecorded, and a replay fakes them."""
    # `convert` turns the fake call into what the method `name` returns.
    checked = getattr(owner, name)

    @functools.wraps(checked)
    def call(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        if active_scope is None or not self._method.startswith(_OTLP):  # None as Python shuts down.
            return checked(self, *args, **kwargs)
        if (scope := active_scope() or NULL_SCOPE).offline:
            read = self._response_deserializer
            return convert(_Uploaded(read(b"") if read else b""))
        with inside(MutedScope(scope)):
            return checked(self, *args, **kwargs)

    patches.replace(owner, name, call)


class _Uploaded:
    """A fake successful gRPC call, with the methods that tracers and interceptors use."""

    def __init__(self, response: Any) -> None:
        self._response = response

    def result(self, timeout: float | None = None) -> Any:
        return self._response

    def exception(self, timeout: float | None = None) -> None:
        return None

    def done(self) -> bool:
        return True

    def code(self) -> Any:
        return sys.modules["grpc"].StatusCode.OK

    def initial_metadata(self) -> tuple[()]:
        return ()

    trailing_metadata = initial_metadata

    def add_done_callback(self, callback: Callable[[Any], object]) -> None:
        callback(self)

    def __await__(self) -> Generator[None, None, Any]:
        yield from ()
        return self._response
