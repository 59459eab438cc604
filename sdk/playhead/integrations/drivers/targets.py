"""Targets (the servers and files that a native driver will use), and how they are reported."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from playhead.boundary.call_checks import CallArguments, Check, OnResult
from playhead.boundary.scope import NULL_SCOPE, Scope, active_scope, inside
from playhead.boundary.system.connections import report_connection

_DEFAULT_PORTS = {"http": 80, "ws": 80, "https": 443, "wss": 443}
_MAX_CACHED = 10_000


@dataclass(frozen=True)
class Host:
    host: str
    """A name, an address or the path of a Unix socket."""
    port: int | None = None
    url: str = ""
    """The full URL, if any, to match against the `skip=` option. No message ever shows it."""


@dataclass(frozen=True)
class File:
    path: str


Target = Host | File
Locate = Callable[[CallArguments], Iterable[Target]]
"""Returns the servers and files that a call uses. If it raises, the driver's name is the host."""

# Keyed by `id`, since most native objects take neither an attribute nor a weak reference.
_cache: dict[int, list[Target]] = {}


def make_check(client: str, locate: Locate, *, cache: bool = False) -> Check:
    """Return a function that reports a call's hosts and files to the scope, which may raise."""
    # With `cache`, the targets are also cached for the connection that the call creates.

    def check(call: CallArguments) -> OnResult | None:
        if (scope := active_scope()) is NULL_SCOPE and not cache:  # Playhead's own work.
            return None
        try:
            with inside(NULL_SCOPE):
                targets = list(locate(call))
        except Exception:
            targets = [Host(client)]
        for target in targets:
            _report(scope or NULL_SCOPE, client, target)
        if not cache:
            return None
        # `__init__` returns None.
        return lambda made: remember(call.self if made is None else made, targets)

    return check


def remember(connection: object, targets: list[Target]) -> None:
    if len(_cache) >= _MAX_CACHED:
        _cache.clear()
    _cache[id(connection)] = targets


def cached(connection: object) -> list[Target]:
    """Return a connection's stored servers. Raise `KeyError` if it was made before hooking."""
    return _cache[id(connection)]


def of_connection(call: CallArguments) -> list[Target]:
    """Return the stored servers of the connection whose method is being called."""
    return cached(call.self)


def of_cursor(call: CallArguments) -> list[Target]:
    return cached(call.self.connection)


def parse_server(address: str, default_port: int | None = None) -> Host:
    """Parse `host`, `host:port` or a URL, dropping any other part, such as a password."""
    parts = urlsplit(address if "://" in address else f"//{address}")
    if not parts.hostname or not re.fullmatch(r"[\w.:%-]+", parts.hostname):
        raise ValueError("no host")
    return Host(parts.hostname, parts.port or default_port or _DEFAULT_PORTS.get(parts.scheme))


def url_targets(url: str | bytes) -> list[Target]:
    found = parse_server(url := os.fsdecode(url))
    return [Host(found.host, found.port, url)]


def path_targets(path: Any) -> list[Target]:
    """Return the file or server behind a path or URL. A file object was checked when opened."""
    if not isinstance(path, str | bytes | os.PathLike):
        return []
    path = os.fsdecode(path)
    if path.startswith("file://"):
        return [File(unquote(urlsplit(path).path))]
    if path.startswith("memory://"):
        return []
    return [parse_server(path) if "://" in path else File(os.path.expanduser(path))]


def _report(scope: Scope, client: str, target: Target) -> None:
    if isinstance(target, Host):
        if target.url and scope.skips(target.url):
            scope = scope.skipped_scope(target.url)
        report_connection(scope, target.host, target.port, client)
        return
    scope.check_write(target.path, client)
    if scope.listening and (shown := _unless_temporary(target.path)):
        scope.unsupported(f"{client}, to write {shown}")


def _unless_temporary(path: str) -> str | None:
    """Return `path` for a message, relative if in the working folder. None for a temp file."""
    try:
        with inside(NULL_SCOPE):
            real, here = Path(os.path.realpath(path)), Path.cwd()
            if real.is_relative_to(os.path.realpath(tempfile.gettempdir())):
                return None
    except (OSError, ValueError):
        return path
    return str(real.relative_to(here)) if real.is_relative_to(here) else path
