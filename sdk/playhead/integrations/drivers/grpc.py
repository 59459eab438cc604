"""gRPC's calls, which leave through native code. Making a channel sends nothing, and is allowed."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from collections.abc import Callable, Generator
from types import ModuleType
from typing import Any

from playhead.boundary.call_checks import Arguments
from playhead.boundary.patches import Patches
from playhead.boundary.scope import NOTHING, Muted, active, inside
from playhead.integrations.base.compatibility import require_reach
from playhead.integrations.drivers.exits import Exit, watch
from playhead.integrations.drivers.targets import Server, Target, remember, remembered, server

_OTLP = b"/opentelemetry.proto.collector."


def install(patches: Patches, module: ModuleType) -> None:
    def called(call: Arguments) -> list[Target]:
        return _servers(call.self._target)

    streams = "_UnaryStreamMultiCallable _SingleThreadedUnaryStreamMultiCallable"
    exits = (
        # Inner steps where there are any, which a bound method from before the hooks also takes.
        Exit("_UnaryUnaryMultiCallable", "_prepare", called),
        Exit("_StreamUnaryMultiCallable", "_blocking future", called),
        Exit(f"{streams} _StreamStreamMultiCallable", "__call__", called),
        Exit("Channel", "subscribe", called),
    )
    watch(patches, module, "grpc", exits)
    unary = module._UnaryUnaryMultiCallable
    for name in ("__call__", "with_call", "future"):
        require_reach(unary, name, "_prepare")
    _drop_uploads(patches, unary, "__call__", lambda done: done.result())
    _drop_uploads(patches, unary, "with_call", lambda done: (done.result(), done))
    _drop_uploads(patches, unary, "future", lambda done: done)


def install_for_asyncio(patches: Patches, module: ModuleType) -> None:
    def of(channel: Any) -> list[Target]:
        """Only recent versions of a native channel know their target."""
        if hasattr(channel._channel, "target"):
            return _servers(channel._channel.target)
        return remembered(channel._channel)

    def of_stream(call: Arguments) -> list[Target]:
        return remembered(call.self)

    @patches.around(module.Channel, "__init__")
    def made(original: Any, self: Any, target: Any, *args: Any, **kwargs: Any) -> None:
        original(self, target, *args, **kwargs)
        with contextlib.suppress(Exception):
            remember(self._channel, _servers(target))

    exits = (
        Exit(
            "UnaryUnaryMultiCallable UnaryStreamMultiCallable",
            "__call__",
            lambda call: of(call.self),
        ),
        Exit(
            "StreamUnaryMultiCallable StreamStreamMultiCallable",
            "__call__",
            lambda call: of(call.self),
            remember=True,
        ),
        Exit(
            "StreamUnaryCall StreamStreamCall "
            "InterceptedStreamUnaryCall InterceptedStreamStreamCall",
            "write",
            of_stream,
        ),
        Exit(
            "Channel",
            "get_state",
            lambda call: of(call.self) if call.get(1, "try_to_connect") else (),
        ),
    )
    watch(patches, module, "grpc", exits)
    _drop_uploads(patches, module.UnaryUnaryMultiCallable, "__call__", lambda done: done)


def _servers(target: str | bytes) -> list[Target]:
    """From `host:port`, `dns:///host:port`, `ipv4:one,two` or `unix:path`."""
    target = os.fsdecode(target)
    scheme, _, rest = target.partition(":")
    if scheme in ("unix", "unix-abstract"):
        return [Server(rest.removeprefix("//"))]
    if scheme in ("dns", "ipv4", "ipv6") or rest.startswith("//"):
        target = rest.rpartition("/")[2]
    return [server(each, 443) for each in target.split(",")]


def _drop_uploads(
    patches: Patches, owner: type, name: str, give: Callable[[_Uploaded], Any]
) -> None:
    """A tracer's upload is no part of a run. In a replay it succeeds, and goes nowhere."""
    checked = getattr(owner, name)

    @functools.wraps(checked)
    def call(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        if active is None or not self._method.startswith(_OTLP):  # None as Python shuts down.
            return checked(self, *args, **kwargs)
        if (scope := active() or NOTHING).offline:
            read = self._response_deserializer
            return give(_Uploaded(read(b"") if read else b""))
        with inside(Muted(scope)):
            return checked(self, *args, **kwargs)

    patches.replace(owner, name, call)


class _Uploaded:
    """A call that has succeeded, as far as a tracer or an interceptor looks at one."""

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
