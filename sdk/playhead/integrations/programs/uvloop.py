"""Starts uvloop's child processes through `Popen` during a run, as its C code cannot be hooked."""

from __future__ import annotations

import asyncio
import os
import threading
from functools import partial
from types import ModuleType, SimpleNamespace
from typing import Any

from playhead.boundary.patches import Patches
from playhead.boundary.scope import NULL_SCOPE, active_scope, inside


def install(patches: Patches, uvloop: ModuleType) -> None:
    for name in ("subprocess_exec", "subprocess_shell"):
        patches.around(uvloop.Loop, name)(partial(_start, getattr(asyncio.BaseEventLoop, name)))


def _start(in_asyncio: Any, original: Any, loop: Any, /, *args: Any, **kwargs: Any) -> Any:
    if (scope := active_scope()) is None or not (scope.node or scope.files):
        return original(loop, *args, **kwargs)
    maker = SimpleNamespace(_debug=False, _make_subprocess_transport=partial(_transport, loop))
    return in_asyncio(maker, *args, **kwargs)


async def _transport(loop: Any, /, *args: Any, **kwargs: Any) -> Any:
    connected = loop.create_future()
    make: Any = asyncio.unix_events._UnixSubprocessTransport  # type: ignore[attr-defined]
    transport = make(loop, *args, waiter=connected, **kwargs)

    def wait() -> None:
        try:
            status = os.waitstatus_to_exitcode(os.waitpid(transport.get_pid(), 0)[1])
        except BaseException:  # Someone else has waited for it, or the replay has failed.
            status = 255
        if not loop.is_closed():
            loop.call_soon_threadsafe(transport._process_exited, status)

    with inside(NULL_SCOPE):
        threading.Thread(target=wait, daemon=True).start()
    try:
        await connected
    except BaseException:
        transport.close()
        raise
    return transport
