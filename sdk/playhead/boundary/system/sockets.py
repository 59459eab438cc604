"""Hooks the sockets of Python, asyncio and uvloop, and reports their use to `connections.py`."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable
from types import ModuleType
from typing import Any

from playhead.boundary import call_checks
from playhead.boundary.call_checks import CallArguments, Check, OnResult, check_function
from playhead.boundary.patches import Patches
from playhead.boundary.scope import active_scope
from playhead.boundary.system import connections
from playhead.boundary.system.connections import check_address, check_name, check_peer


def install(patches: Patches, socket: ModuleType) -> None:
    _check_methods(
        patches,
        socket.socket,
        connect=_check_connect,
        connect_ex=_check_connect,
        sendto=lambda call: check_address(call.args[-1]),
        sendmsg=lambda call: check_address(to) if (to := call.get(4)) else _check_send(call),
        accept=_check_accept,
    )
    for name in ("send", "sendall", "sendfile"):  # A server may always reply.
        call_checks.check_method(patches, socket.socket, name, _check_send, connections.accepted)
    check_function(patches, socket.getaddrinfo, _getaddrinfo_check(0))
    check_function(patches, socket.gethostbyname, _gethostbyname_check(lambda found: [found]))
    check_function(patches, socket.gethostbyname_ex, _gethostbyname_check(lambda found: found[2]))


def install_for_ssl(patches: Patches, ssl: ModuleType) -> None:
    _check_methods(patches, ssl.SSLSocket, send=_check_send, write=_check_send)


def install_for_asyncio(patches: Patches, asyncio: ModuleType) -> None:
    # uvloop's transports write from C, so check at the `StreamWriter` above them.
    def check_write(call: CallArguments) -> None:
        with contextlib.suppress(AttributeError):  # A closed TLS transport has nothing to ask.
            if active_scope() and (sock := call.self.get_extra_info("socket")) is not None:
                check_peer(sock)

    _check_methods(patches, asyncio.StreamWriter, write=check_write, writelines=check_write)


def install_for_uvloop(patches: Patches, uvloop: ModuleType) -> None:
    def check_connect(call: CallArguments) -> OnResult:
        host, port = call.get(2, "host"), call.get(3, "port")
        check_address((host, port))
        return lambda made: connections.remember_name(
            host, port, (made[0].get_extra_info("peername") or ())[:1]
        )

    def check_unix_connect(call: CallArguments) -> None:
        if isinstance(path := call.get(2, "path"), str | bytes | os.PathLike):
            check_address(os.fspath(path))

    _check_methods(
        patches,
        uvloop.Loop,
        create_connection=check_connect,
        create_unix_connection=check_unix_connect,
        create_datagram_endpoint=lambda call: check_address(call.get(3, "remote_addr")),
        create_server=lambda call: lambda made: connections.remember_server(made, made.sockets),
        sock_sendall=lambda call: check_peer(call.get(1, "sock")),
        getaddrinfo=_getaddrinfo_check(1),
    )


def _check_methods(patches: Patches, owner: type, **checks: Check) -> None:
    for name, check in checks.items():
        call_checks.check_method(patches, owner, name, check)


def _check_connect(call: CallArguments) -> None:
    check_address(call.get(1))


def _check_send(call: CallArguments) -> None:
    check_peer(call.self)


def _check_accept(call: CallArguments) -> OnResult:
    with contextlib.suppress(OSError):  # Let `accept` itself raise for a bad socket.
        connections.remember_server(call.self, [call.self])
    return lambda result: connections.accepted.add(result[0])


def _getaddrinfo_check(position: int) -> Check:
    def check(call: CallArguments) -> OnResult:
        host, port = call.get(position, "host"), call.get(position + 1, "port")
        check_name(host, port)
        return lambda found: connections.remember_name(host, port, (each[4][0] for each in found))

    return check


def _gethostbyname_check(addresses: Callable[[Any], list[str]]) -> Check:
    def check(call: CallArguments) -> OnResult:
        check_name(host := call.get(0))
        return lambda found: connections.remember_name(host, None, addresses(found))

    return check
