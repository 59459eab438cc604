"""Checks the credentials of allowed HTTP requests that no integration sees, at the socket."""

from __future__ import annotations

import re
from types import ModuleType
from typing import Any

from playhead.boundary.http import HttpRequest, header
from playhead.boundary.patches import Patches
from playhead.boundary.scope import active_scope

_REQUEST_LINE = re.compile(rb"([A-Z]{3,16}) (\S+) HTTP/1\.[01]\r\n")
_MAX_HEAD = 1 << 16


def install(patches: Patches, socket: ModuleType) -> None:
    for name in ("send", "sendall"):
        patches.around(socket.socket, name)(_check_and_send)


def install_for_ssl(patches: Patches, ssl: ModuleType) -> None:
    for owner, name in (ssl.SSLSocket, "send"), (ssl.SSLSocket, "write"), (ssl.SSLObject, "write"):
        patches.around(owner, name)(_check_and_send)


def _check_and_send(original: Any, sock: Any, data: Any, *args: Any, **kwargs: Any) -> Any:
    scope = active_scope()
    # Below an exchange nothing listens, and the request has been checked already.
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
