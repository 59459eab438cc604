"""Watches Python's own sockets, and those of asyncio and uvloop."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable
from types import ModuleType
from typing import Any

from playhead.boundary.call_checks import Afterwards, Arguments, Check, check_function, check_method
from playhead.boundary.patches import Patches
from playhead.boundary.scope import active
from playhead.boundary.system import connections
from playhead.boundary.system.connections import check_address, check_name, check_peer


def install(patches: Patches, socket: ModuleType) -> None:
    _check(
        patches,
        socket.socket,
        connect=_connecting,
        connect_ex=_connecting,
        send=_sending,
        sendall=_sending,
        sendfile=_sending,
        sendto=lambda call: check_address(call.args[-1]),
        sendmsg=lambda call: check_address(to) if (to := call.get(4)) else _sending(call),
        accept=_accepting,
    )
    check_function(patches, socket.getaddrinfo, _looking_up(0))
    check_function(patches, socket.gethostbyname, _looking_up_one(lambda found: [found]))
    check_function(patches, socket.gethostbyname_ex, _looking_up_one(lambda found: found[2]))


def install_for_ssl(patches: Patches, ssl: ModuleType) -> None:
    _check(patches, ssl.SSLSocket, send=_sending, write=_sending)


def install_for_asyncio(patches: Patches, asyncio: ModuleType) -> None:
    # uvloop's transports write from C, so an open stream is caught one level up.
    def writing(call: Arguments) -> None:
        with contextlib.suppress(AttributeError):  # A closed TLS transport has nothing to ask.
            if active() is not None and (sock := call.self.get_extra_info("socket")) is not None:
                check_peer(sock)

    _check(patches, asyncio.StreamWriter, write=writing, writelines=writing)


def install_for_uvloop(patches: Patches, uvloop: ModuleType) -> None:
    def connecting(call: Arguments) -> Afterwards:
        host, port = call.get(2, "host"), call.get(3, "port")
        check_address((host, port))
        return lambda made: connections.note_name(
            host, port, (made[0].get_extra_info("peername") or ())[:1]
        )

    def connecting_to_a_path(call: Arguments) -> None:
        if isinstance(path := call.get(2, "path"), str | bytes | os.PathLike):
            check_address(os.fspath(path))

    _check(
        patches,
        uvloop.Loop,
        create_connection=connecting,
        create_unix_connection=connecting_to_a_path,
        create_datagram_endpoint=lambda call: check_address(call.get(3, "remote_addr")),
        create_server=lambda call: lambda made: connections.note_server(made, made.sockets),
        sock_sendall=lambda call: check_peer(call.get(1, "sock")),
        getaddrinfo=_looking_up(1),
    )


def _check(patches: Patches, owner: type, **checks: Check) -> None:
    for name, check in checks.items():
        check_method(patches, owner, name, check)


def _connecting(call: Arguments) -> None:
    check_address(call.get(1))


def _sending(call: Arguments) -> None:
    check_peer(call.self)


def _accepting(call: Arguments) -> Afterwards:
    with contextlib.suppress(OSError):  # It is for `accept` to say what is wrong.
        connections.note_server(call.self, [call.self])
    return lambda accepted: connections.note_client(accepted[0])


def _looking_up(position: int) -> Check:
    def check(call: Arguments) -> Afterwards:
        host, port = call.get(position, "host"), call.get(position + 1, "port")
        check_name(host, port)
        return lambda found: connections.note_name(host, port, (each[4][0] for each in found))

    return check


def _looking_up_one(addresses: Callable[[Any], list[str]]) -> Check:
    def check(call: Arguments) -> Afterwards:
        check_name(host := call.get(0))
        return lambda found: connections.note_name(host, None, addresses(found))

    return check
