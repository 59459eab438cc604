"""The network guard: asks the current scope before anything is sent to another address.

It is no sandbox. Native drivers and other programs do not pass through these hooks.
"""

from __future__ import annotations

import socket
import sys
import weakref
from types import ModuleType
from typing import Any

from playhead.boundary.patching import Patches
from playhead.boundary.scope import Process, active, current
from playhead.replay.hosts import is_address

_ADDRESSED = frozenset({"socket.connect", "socket.sendto", "socket.sendmsg"})
_LOOK_UPS = frozenset({"socket.getaddrinfo", "socket.gethostbyname"})
_WATCHED = _ADDRESSED | _LOOK_UPS

_listening_ports: weakref.WeakKeyDictionary[socket.socket, Any] = weakref.WeakKeyDictionary()


def install(patches: Patches, _: ModuleType) -> None:
    # The hook outlives this module, whose names are None at the very end of the process.
    watched, context, process = _WATCHED, current, Process

    def audit(event: str, args: tuple[Any, ...]) -> None:
        if event in watched and patches.active:
            if not _WATCHED:
                # No scope can be asked any more, so a replay allows nothing.
                if (scope := context.get() or process.scope) and scope.offline:
                    raise ConnectionRefusedError("replay has no network while Python shuts down")
            elif event in _LOOK_UPS:
                _check_name(args[0], args[1] if len(args) > 1 else None)
            elif args[1] is None:
                _check_peer(args[0])
            else:
                _check_address(args[1])

    sys.addaudithook(audit)
    for name in ("send", "sendall", "sendfile"):
        _check_before(patches, socket.socket, name)

    @patches.around(socket.socket, "accept")
    def accept(original: Any, self: socket.socket) -> Any:
        _listening_ports[self] = self.getsockname()
        return original(self)


def install_for_ssl(patches: Patches, ssl: ModuleType) -> None:
    for name in ("send", "write"):
        _check_before(patches, ssl.SSLSocket, name)


def install_for_asyncio(patches: Patches, asyncio: ModuleType) -> None:
    # uvloop's transports write from C, so an open stream is caught one level up.
    def write(original: Any, self: Any, data: Any) -> Any:
        if active() is not None and (sock := self.get_extra_info("socket")) is not None:
            _check_peer(sock)
        return original(self, data)

    for name in ("write", "writelines"):
        patches.around(asyncio.StreamWriter, name)(write)


def install_for_uvloop(patches: Patches, uvloop: ModuleType) -> None:
    @patches.around(uvloop.Loop, "create_connection")
    def create_connection(
        original: Any,
        self: Any,
        protocol_factory: Any,
        host: Any = None,
        port: Any = None,
        **rest: Any,
    ) -> Any:
        if host is not None:
            _check_address((host, port))
        return original(self, protocol_factory, host, port, **rest)

    @patches.around(uvloop.Loop, "create_unix_connection")
    def create_unix_connection(
        original: Any, self: Any, protocol_factory: Any, path: Any = None, **rest: Any
    ) -> Any:
        if path is not None:
            _check_address(str(path))
        return original(self, protocol_factory, path, **rest)

    @patches.around(uvloop.Loop, "create_datagram_endpoint")
    def create_datagram_endpoint(
        original: Any,
        self: Any,
        protocol_factory: Any,
        local_addr: Any = None,
        remote_addr: Any = None,
        **rest: Any,
    ) -> Any:
        if remote_addr is not None:
            _check_address(remote_addr)
        return original(self, protocol_factory, local_addr, remote_addr, **rest)

    @patches.around(uvloop.Loop, "sock_sendall")
    def sock_sendall(original: Any, self: Any, sock: Any, data: Any) -> Any:
        _check_peer(sock)
        return original(self, sock, data)

    @patches.around(uvloop.Loop, "getaddrinfo")
    def getaddrinfo(original: Any, self: Any, host: Any, port: Any, **rest: Any) -> Any:
        _check_name(host, port)
        return original(self, host, port, **rest)


def install_for_interpreters(patches: Patches, module: ModuleType) -> None:
    """No hook can be loaded in another interpreter, so one is treated as another host."""

    @patches.around(module.InterpreterPoolExecutor, "submit")
    def submit(original: Any, self: Any, /, *args: Any, **kwargs: Any) -> Any:
        _check_address(("subinterpreter", None))
        return original(self, *args, **kwargs)


def _check_before(patches: Patches, owner: type, name: str) -> None:
    @patches.around(owner, name)
    def checked(original: Any, self: Any, *args: Any, **kwargs: Any) -> Any:
        _check_peer(self)
        return original(self, *args, **kwargs)


def _check_name(host: Any, port: Any) -> None:
    """Looking a name up already sends it out. Addresses and `localhost` need no resolver."""
    name = _text(host or "")
    if name and name != "localhost" and not is_address(name):
        _check_address((name, port))


def _check_peer(sock: Any) -> None:
    """A connection may have been opened before the replay began."""
    if active() is None:
        return
    try:
        peer, own = sock.getpeername(), sock.getsockname()
    except OSError:
        return
    # Answering a client of the program's own server is not going live.
    if peer and not (isinstance(own, tuple) and own[1] in _ports()):
        _check_address(peer)


def _ports() -> set[int]:
    return {name[1] for name in list(_listening_ports.values()) if isinstance(name, tuple)}


def _check_address(address: Any) -> None:
    if (scope := active()) is None:
        return
    if not isinstance(address, tuple):
        if not _between_own_processes():
            scope.check_network(_text(address), None)
    elif isinstance(address[0], str | bytes):
        port = address[1] if isinstance(address[1], int) else None
        scope.check_network(_text(address[0]), port or None)


def _between_own_processes() -> bool:
    frame = sys._getframe(1)
    for _ in range(8):
        if str(frame.f_globals.get("__name__")).startswith("multiprocessing."):
            return True
        if frame.f_back is None:
            break
        frame = frame.f_back
    return False


def _text(host: Any) -> str:
    return host.decode(errors="replace") if isinstance(host, bytes) else str(host)
