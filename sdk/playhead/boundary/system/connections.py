"""Tells the current scope about network connections that are not part of any recorded call.

A replay refuses such a connection, and a recording lists it as unsupported. Both go through
`report_connection`, so a recording warns of exactly what its replay would refuse.
"""

from __future__ import annotations

import socket
import sys
from collections.abc import Iterable
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

from playhead.boundary.scope import MutedScope, Scope, active_node, active_scope
from playhead.boundary.system.debuggers import is_debuggers_thread

_MAX_NAMES = 4096

_names: dict[tuple[str, str, int | None], str] = {}
"""The host name that was looked up, by run id, resolved address and port."""
_listed: WeakKeyDictionary[Scope, set[tuple[str, int | None]]] = WeakKeyDictionary()
_listeners: WeakKeyDictionary[Any, list[Any]] = WeakKeyDictionary()
_http_sockets: WeakSet[Any] = WeakSet()
accepted: WeakSet[Any] = WeakSet()
"""The sockets that the program's own servers have accepted."""


class GuardState:
    installed = False
    """Whether this process has begun a replay. Until then, only connections in a run matter."""


def report_connection(scope: Scope, host: str, port: int | None, client: str = "") -> None:
    """Report a connection: a replay may raise, and a recording lists it as unsupported.

    `client` names a native driver, such as psycopg. If its server is unknown, `host` is that name.
    """
    scope.check_network(host, port, client)
    if scope.offline or not _is_in_a_run(scope):
        return
    if not client and (node := scope.node) is not None:
        host = _names.get((node.run_id, host, port)) or _names.get((node.run_id, host, None), host)
    # A driver may then use Python's sockets for the same connection, so list it only once.
    listed = _listed.setdefault(scope, set())
    if (host, port) not in listed:
        listed.add((host, port))
        scope.unsupported(_describe(host, port, client))


def check_address(address: Any) -> None:
    """Report that a socket is about to connect or send to `address`, in `socket`'s format."""
    if (scope := active_scope()) is None or not _is_watching(scope) or is_debuggers_thread():
        return
    if isinstance(address, str | bytes | bytearray):
        if not _is_multiprocessing_call():
            report_connection(scope, _text(address), None)
    elif isinstance(address, tuple) and len(address) > 1 and isinstance(address[0], str | bytes):
        report_connection(scope, _text(address[0]), _port(address[1]))


def check_name(host: Any, port: Any = None) -> None:
    """Report a DNS lookup, which is network traffic too. Ignore IP addresses and `localhost`."""
    name = _text(host or "")
    if name and name != "localhost" and not is_address(name):
        check_address((name, port))


def check_peer(sock: Any) -> None:
    """Report that a socket is about to send. It may have been connected before the run began."""
    scope = active_scope()
    if isinstance(scope, MutedScope) and isinstance(sock, socket.socket):
        _http_sockets.add(sock)
    if scope is None or not _is_watching(scope):
        return
    # An HTTP client also writes between requests, as when it closes TLS. It will not in a replay.
    if _is_in_a_run(scope) and not scope.offline and _is_among(sock, _http_sockets):
        return
    try:
        peer = sock.getpeername()
        if not peer or _is_server_side(sock):
            return
    except OSError:
        return
    check_address(peer)


def remember_name(host: Any, port: Any, addresses: Iterable[Any]) -> None:
    """Remember a DNS answer, so that a server is listed by name and not once for each address."""
    if host and (node := active_node()) is not None and not is_address(name := _text(host)):
        if len(_names) > _MAX_NAMES:
            _names.clear()
        _names.update({(node.run_id, address, _port(port)): name for address in addresses})


def remember_server(server: Any, sockets: Iterable[Any]) -> None:
    """Remember that the program listens on these sockets, for as long as `server` is alive."""
    _listeners[server] = [sock.getsockname() for sock in sockets]


def is_serving() -> bool:
    """Return whether the program listens on a socket."""
    return bool(_listeners)


def is_address(host: str) -> bool:
    for family in (socket.AF_INET, socket.AF_INET6):
        try:
            socket.inet_pton(family, host.partition("%")[0])
        except (OSError, ValueError):
            continue
        return True
    return False


def _is_watching(scope: Scope) -> bool:
    return GuardState.installed or scope.offline or _is_in_a_run(scope)


def _is_in_a_run(scope: Scope) -> bool:
    return scope.private or scope.node is not None


def _is_among(sock: Any, sockets: WeakSet[Any]) -> bool:
    return getattr(sock, "_sock", sock) in sockets  # asyncio hands out a wrapper.


def _is_server_side(sock: Any) -> bool:
    """Return whether the socket belongs to the program's own server, which may always reply."""
    if _is_among(sock, accepted):
        return True
    own = sock.getsockname()
    names = (name for each in list(_listeners.values()) for name in each)
    return isinstance(own, tuple) and any(
        isinstance(name, tuple) and name[1] == own[1] for name in names
    )


def _is_multiprocessing_call() -> bool:
    frame = sys._getframe(1)
    while (module := str(frame.f_globals.get("__name__"))).startswith("playhead.") and frame.f_back:
        frame = frame.f_back
    return module.startswith("multiprocessing.")


def _describe(host: str, port: int | None, client: str) -> str:
    address = host if port is None else f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    if not client:
        return f"a connection to {address}"
    return client if host == client else f"{client}, to reach {address}"


def _port(port: Any) -> int | None:
    if isinstance(port, str | bytes) and port.isascii() and port.isdigit():
        port = int(port)
    return port if isinstance(port, int) and port else None


def _text(host: Any) -> str:
    return host.decode(errors="replace") if isinstance(host, bytes | bytearray) else str(host)
