"""What a native driver is about to reach or write, and how the current scope is told of it."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from playhead.boundary.call_checks import Afterwards, Arguments, Check
from playhead.boundary.scope import NOTHING, Scope, active, inside
from playhead.boundary.system.connections import reach

_DEFAULT_PORTS = {"http": 80, "ws": 80, "https": 443, "wss": 443}
_MAX_REMEMBERED = 10_000


@dataclass(frozen=True)
class Server:
    host: str
    """A name, an address or the path of a Unix socket."""
    port: int | None = None
    url: str = ""
    """What `skip=` is matched against. It is never shown."""


@dataclass(frozen=True)
class File:
    path: str


Target = Server | File
Locate = Callable[[Arguments], Iterable[Target]]
"""Finds the targets of a call. If it raises, the driver's name stands for an unknown server."""

# By `id`, since most native objects take neither an attribute nor a weak reference.
_remembered: dict[int, list[Target]] = {}


def checking(client: str, locate: Locate, *, keep: bool = False) -> Check:
    """A check that tells the scope of a call's targets.

    With `keep`, `remembered` gives them later for the object that the call makes.
    """

    def check(call: Arguments) -> Afterwards | None:
        if (scope := active()) is NOTHING and not keep:  # Playhead's own work.
            return None
        try:
            with inside(NOTHING):
                targets = list(locate(call))
        except Exception:
            targets = [Server(client)]
        for target in targets:
            _tell(scope or NOTHING, client, target)
        if not keep:
            return None
        # `__init__` returns None.
        return lambda made: remember(call.self if made is None else made, targets)

    return check


def remember(connection: object, targets: list[Target]) -> None:
    if len(_remembered) >= _MAX_REMEMBERED:
        _remembered.clear()
    _remembered[id(connection)] = targets


def remembered(connection: object) -> list[Target]:
    """Raises for one that was made before the hooks went in."""
    return _remembered[id(connection)]


def server(address: str, default_port: int | None = None) -> Server:
    """From `host`, `host:port` or a URL. Nothing else in it is kept, such as a password."""
    parts = urlsplit(address if "://" in address else f"//{address}")
    if not parts.hostname or not re.fullmatch(r"[\w.:%-]+", parts.hostname):
        raise ValueError("no host")
    return Server(parts.hostname, parts.port or default_port or _DEFAULT_PORTS.get(parts.scheme))


def web(url: str | bytes) -> list[Target]:
    found = server(url := os.fsdecode(url))
    return [Server(found.host, found.port, url)]


def written(path: Any) -> list[Target]:
    """For a path or a URL. An open file or a buffer is no target: it was checked when opened."""
    if not isinstance(path, str | bytes | os.PathLike):
        return []
    path = os.fsdecode(path)
    if path.startswith("file://"):
        return [File(unquote(urlsplit(path).path))]
    if path.startswith("memory://"):
        return []
    return [server(path) if "://" in path else File(os.path.expanduser(path))]


def _tell(scope: Scope, client: str, target: Target) -> None:
    if isinstance(target, Server):
        if target.url and scope.skips(target.url):
            scope = scope.skipped_scope(target.url)
        reach(scope, target.host, target.port, client)
        return
    scope.check_write(target.path, client)
    if scope.listening and not scope.offline and (shown := _unless_temporary(target.path)):
        scope.unsupported(f"{client}, to write {shown}")


def _unless_temporary(path: str) -> str | None:
    """The path, from the working folder if it is inside that."""
    try:
        with inside(NOTHING):
            real, here = Path(os.path.realpath(path)), Path.cwd()
            if real.is_relative_to(os.path.realpath(tempfile.gettempdir())):
                return None
    except (OSError, ValueError):
        return path
    return str(real.relative_to(here)) if real.is_relative_to(here) else path
