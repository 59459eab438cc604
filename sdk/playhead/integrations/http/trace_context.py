"""Chooses the trace context headers to add to a request for a host in the `propagate` setting.

A hook adds them only while it sends. They are then no part of the recorded input, and a client that
follows a redirect or sends its request again does not copy them.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from playhead.boundary import propagation
from playhead.boundary.http import Headers, header
from playhead.boundary.scope import CallScope


def headers_for(node: CallScope | None, url: str, headers: Headers) -> dict[str, str]:
    """Return the headers to set, by lower-case name, on a request that is sent from `node`."""
    if node is None or not node.propagates(url) or not (ours := node.carrier()):
        return {}
    theirs = {name: value for name in propagation.HEADERS if (value := header(headers, name))}
    wanted = propagation.merged(theirs, ours)
    # A signature may cover the headers that were there. It cannot cover one that is added.
    is_signed = _is_signed(url, headers)
    return {
        name: value
        for name, value in wanted.items()
        if value.isascii() and value.isprintable() and not (is_signed and name in theirs)
    }


def _is_signed(url: str, headers: Headers) -> bool:
    places = url.partition("?")[2], header(headers, "authorization"), *(name for name, _ in headers)
    return any(word in place.lower() for place in places for word in ("signature", "hmac"))


@contextmanager
def with_headers(request: Any, added: dict[str, str]) -> Iterator[None]:
    """Give an httpx or aiohttp request a copy of its headers with `added`, during the block."""
    if not added:
        yield
        return
    own = request.headers
    request.headers = own.copy()
    request.headers.update(added)
    try:
        yield
    finally:
        request.headers = own
