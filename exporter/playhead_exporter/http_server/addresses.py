"""The addresses that a server listens on, and the check of a request's `Host` header."""

import errno
import ipaddress
import re
import socket
from collections.abc import Collection
from dataclasses import dataclass

from playhead_exporter.errors import PlayheadError

LOOPBACK = "127.0.0.1"

_AUTHORITY = re.compile(r"(?:\[(?P<v6>[\w:.%-]+)\]|(?P<host>[\w.-]*))(?::(?P<port>[0-9]{1,5}))?")


@dataclass(frozen=True, slots=True)
class Address:
    host: str = LOOPBACK
    port: int = 0

    @classmethod
    def parse(cls, text: str, origin: str = "The address") -> "Address":
        """Parse `HOST:PORT`, `[IPV6]:PORT` or `PORT` (loopback). `origin` names it in errors."""
        match = _AUTHORITY.fullmatch(f":{text}" if text.isdigit() else text)
        if not match or not match["port"] or int(match["port"]) > 65535:
            raise PlayheadError(
                f"{origin} is {text!r}, which is not HOST:PORT. Write one such as 127.0.0.1:8080 "
                "or [::1]:8080, with a port from 0 (any free one) to 65535."
            )
        return cls(match["v6"] or match["host"] or LOOPBACK, int(match["port"]))

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    def resolved(self) -> "Address":
        """Return this address with its host resolved to the IP address that a server binds."""
        try:
            found = socket.getaddrinfo(self.host, self.port, type=socket.SOCK_STREAM)
        except (OSError, UnicodeError) as error:
            raise PlayheadError(
                f"Cannot listen on {self}: that host is not known. Give an address of this "
                "machine, such as 127.0.0.1."
            ) from error
        # A client that is given `localhost` tries both families, and IPv4 is always there.
        best = min(found, key=lambda each: each[0] != socket.AF_INET)
        return Address(str(best[4][0]), self.port)

    @property
    def is_loopback(self) -> bool:
        return _names_loopback(self.resolved().host)


def listening_socket(address: Address) -> socket.socket:
    """Bind and listen, or raise a PlayheadError that says what to do."""
    resolved = address.resolved()
    family = socket.AF_INET6 if ":" in resolved.host else socket.AF_INET
    try:
        return socket.create_server(
            (resolved.host, resolved.port),
            family=family,
            backlog=socket.SOMAXCONN,
            dualstack_ipv6=resolved.host == "::" and socket.has_dualstack_ipv6(),
        )
    except OSError as error:
        advice = {
            errno.EADDRINUSE: "the port is in use. Stop what listens there, or give another port",
            errno.EACCES: "this user may not use that port. Give one above 1023",
            errno.EADDRNOTAVAIL: "this machine has no such address. Give one that it has",
        }.get(error.errno or 0, f"{error.strerror}. Give another address")
        raise PlayheadError(f"Cannot listen on {address}: {advice}.") from error


def is_loopback_host(authority: str, also: Collection[str]) -> bool:
    """Return whether a `Host` header names loopback or one of `also`. This stops DNS rebinding."""
    match = _AUTHORITY.fullmatch(authority.lower())
    host = (match["v6"] or match["host"]).removesuffix(".") if match else ""
    return bool(host) and (host in also or _names_loopback(host))


def _names_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback
