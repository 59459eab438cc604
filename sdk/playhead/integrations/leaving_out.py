"""The requests that become no node: upgrades, tracers' uploads, signing in, and `skip=`."""

from __future__ import annotations

from contextlib import suppress
from urllib.parse import urlsplit

from playhead.boundary.connections import check_address
from playhead.boundary.http import HttpHead, header
from playhead.boundary.scope import (
    Muted,
    Scope,
)
from playhead.integrations import credentials
from playhead.integrations.senders import R, Request
from playhead.record import skipping


def left_out(request: Request[R], scope: Scope) -> Scope | Answer | None:
    """For a request that is to be no node: the scope to send it in, or what to answer instead."""
    if header(request.headers, "upgrade"):
        # What follows is not HTTP, so a recording warns of it and a replay refuses it.
        with suppress(ValueError):
            check_address(_address(request.url))
        return Muted(scope)
    if skipping.is_tracer_upload(request.method, request.url, request.headers):
        # A replay writes to no exporter, and a tracer that met an error would only retry.
        return Answer(b"") if scope.offline else Muted(scope)
    if (stand_in := credentials.fetcher()) is not None:
        aside = scope.aside(request.url)
        if _can_reach(aside, request.url):
            return aside
        answer = stand_in(request.method, request.url, request.body or b"")
        return aside if answer is None else Answer(answer)
    if scope.skips(request.url) or skipping.is_own_download(request.method, request.url):
        return scope.aside(request.url)
    return None


def _can_reach(scope: Scope, url: str) -> bool:
    try:
        scope.check_network(*_address(url))
    except (OSError, ValueError):
        return False
    return True


def _address(url: str) -> tuple[str, int]:
    parts = urlsplit(url)
    return parts.hostname or "", parts.port or (443 if parts.scheme in ("https", "wss") else 80)


class Answer:
    """A body of Playhead's own making."""

    def __init__(self, content: bytes) -> None:
        self._content = content

    def give(self, request: Request[R]) -> R:
        headers = [("content-length", str(len(self._content)))]
        return request.rebuild(HttpHead(200, headers, "OK"), self)

    def read(self) -> bytes:
        content, self._content = self._content, b""
        return content

    poll = read

    async def read_async(self, *, resumable: bool = False) -> bytes:
        return self.read()

    def fail(self, error: BaseException) -> None:
        pass

    def close(self) -> None:
        pass
