"""`allow_hosts=`: the addresses that a replay may reach."""

from __future__ import annotations

import errno
import socket
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase

from playhead.boundary.scope import NULL_SCOPE, GuardedScope, Scope, inside
from playhead.boundary.system.connections import is_address


class AllowedHosts:
    """Matches addresses to patterns: a host, `host:port` or a socket path. `*` is a wildcard."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self._patterns = [_split(pattern) for pattern in patterns]
        # A connection is made to an address, so each allowed name is looked up for it.
        self._names = {(host, port) for host, port in self._patterns if not set(host) & set("*/")}
        self._addresses: set[tuple[str, int | None]] = set()

    def allow(self, host: str, port: int | None) -> bool:
        host = host.lower()
        for pattern, only_port in self._patterns:
            if fnmatchcase(host, pattern) and (port is None or only_port in (None, port)):
                if not is_address(host) and "/" not in host:
                    self._names.add((host, only_port))
                return True
        if is_address(host) and not self._addresses & {(host, None), (host, port)}:
            self._look_up()
        return bool(self._addresses & {(host, None), (host, port)})

    def _look_up(self) -> None:
        for name, port in list(self._names):
            try:
                with inside(NULL_SCOPE):
                    found = socket.getaddrinfo(name, None)
            except (OSError, ValueError):
                continue
            self._addresses.update((str(address[0]), port) for *_, address in found)


class Unreachable(GuardedScope):
    """The replay scope of a request that `skip=` left unrecorded.

    Connecting raises `ConnectionRefusedError`, unless `allow_hosts=` names the host.
    """

    def __init__(
        self, outer: Scope, hosts: AllowedHosts, on_refusal: Callable[[str], None]
    ) -> None:
        super().__init__(outer)
        self._hosts, self._on_refusal = hosts, on_refusal

    def check_network(self, host: str, port: int | None, client: str = "") -> None:
        if not self._hosts.allow(host, port):
            self._on_refusal(host)
            raise ConnectionRefusedError(errno.ECONNREFUSED, f"replay has no network for {host}")
        super().check_network(host, port, client)


def _split(pattern: str) -> tuple[str, int | None]:
    host, colon, port = pattern.lower().rpartition(":")
    if colon and port.isdigit() and (":" not in host or host.startswith("[")):
        return host.strip("[]"), int(port)
    return pattern.lower().strip("[]"), None
