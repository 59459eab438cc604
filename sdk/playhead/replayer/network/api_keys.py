"""The stand-in for an API key that is not set, which must never be sent to a provider."""

from __future__ import annotations

from ipaddress import ip_address
from urllib.parse import urlsplit

from playhead.boundary.http import HttpRequest

PLACEHOLDER = "playhead-replay-placeholder"
"""Alone it stands for an API key. Followed by `-NAME`, it stands for that variable."""


def is_local(request: HttpRequest) -> bool:
    """A model on this machine seldom asks for a key."""
    host = urlsplit(request.url).hostname or ""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
