"""Checks a replay's connections, DNS lookups and raw HTTP requests, on every Python socket.

It uses an audit hook, which slows every `open`, so only a replay has it. The hooks that a recording
has too are in `boundary/system/sockets.py` and `integrations/drivers/`.
"""

from __future__ import annotations

import re
import sys
from types import ModuleType
from typing import Any

from playhead.boundary.http import HttpRequest, header
from playhead.boundary.patches import Patches
from playhead.boundary.scope import ProcessState, active_scope, current
from playhead.boundary.system.connections import GuardState, check_address, check_name, check_peer

_ADDRESSED = frozenset({"socket.connect", "socket.sendto", "socket.sendmsg"})
_LOOK_UPS = frozenset({"socket.getaddrinfo", "socket.gethostbyname"})
_WATCHED = _ADDRESSED | _LOOK_UPS
_REQUEST_LINE = re.compile(rb"([A-Z]{3,16}) (\S+) HTTP/1\.[01]\r\n")
_MAX_HEAD = 1 << 16


def install(patches: Patches, _: ModuleType) -> None:
    # The hook outlives this module, whose names are None at the very end of the process.
    watched, context, process = _WATCHED, current, ProcessState

    def audit(event: str, args: tuple[Any, ...]) -> None:
        if event in watched and patches.active:
            if not _WATCHED:
                # No scope can be asked any more, so a replay allows nothing.
                if (scope := context.get() or process.scope) and scope.offline:
                    raise ConnectionRefusedError("replay has no network while Python shuts down")
            elif event in _LOOK_UPS:
                check_name(*args[:2])
            elif args[1] is None:
                check_peer(args[0])
            else:
                check_address(args[1])

    sys.addaudithook(audit)
    GuardState.installed = True


def install_for_interpreters(patches: Patches, module: ModuleType) -> None:
    """Refuse `InterpreterPoolExecutor` jobs like connections, as no hook works inside them."""

    @patches.around(module.InterpreterPoolExecutor, "submit")
    def submit(original: Any, self: Any, /, *args: Any, **kwargs: Any) -> Any:
        check_address(("subinterpreter", None))
        return original(self, *args, **kwargs)


def install_for_requests(patches: Patches, socket: ModuleType) -> None:
    """Patch sockets to check for fake credentials in HTTP requests that no integration sees."""
    for name in ("send", "sendall"):
        patches.around(socket.socket, name)(_check_and_send)


def install_for_ssl(patches: Patches, ssl: ModuleType) -> None:
    for owner, name in (ssl.SSLSocket, "send"), (ssl.SSLSocket, "write"), (ssl.SSLObject, "write"):
        patches.around(owner, name)(_check_and_send)


def _check_and_send(original: Any, sock: Any, data: Any, *args: Any, **kwargs: Any) -> Any:
    scope = active_scope()
    # Inside a recorded exchange `listening` is false: that request was checked already.
    watching = scope is not None and scope.offline and scope.listening
    if scope and watching and isinstance(data, bytes | bytearray | memoryview):
        start = bytes(data[:_MAX_HEAD])
        if line := _REQUEST_LINE.match(start):
            scope.check_credentials(_request(line, start))
    return original(sock, data, *args, **kwargs)


def _request(line: re.Match[bytes], start: bytes) -> HttpRequest:
    lines = start.partition(b"\r\n\r\n")[0].decode("latin-1").split("\r\n")[1:]
    headers = [(name, value.strip()) for name, _, value in (each.partition(":") for each in lines)]
    target = line[2].decode("latin-1")
    url = f"http://{header(headers, 'host')}{target}" if target.startswith("/") else target
    return HttpRequest(line[1].decode(), url, headers, lambda: None)
