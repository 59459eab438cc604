"""Answers the page's questions on loopback, for whoever has the token."""

from __future__ import annotations

import hmac
import json
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any
from urllib.parse import parse_qs, unquote

from playhead.envelope.recording import Recording
from playhead.view import page
from playhead.view.catalog import RunCatalog
from playhead.view.comparison import comparison
from playhead.view.envelopes import envelope
from playhead.view.pool import Pool
from playhead_exporter.errors import PlayheadError
from playhead_exporter.http_server import Address, Request, RequestRefusedError, Response, Server

_MAX_FOUND = 200
_PRIVATE = {
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


@contextmanager
def serving(shelf: RunCatalog, keys: list[str], port: int = 0) -> Iterator[str]:
    """Gives the URL, with its token, of a page that opens at the runs with these keys."""
    token = secrets.token_urlsafe(24)
    document = page.document({"start": page.opening_route(keys)}, served=True)
    with Server(Address(port=port), partial(_handle, shelf, token, document)) as server:
        yield f"{server.url}/?token={token}"


def _handle(shelf: RunCatalog, token: str, document: bytes, request: Request) -> Response:
    given = parse_qs(request.query).get("token", [""])[0]
    if not hmac.compare_digest(given.encode(errors="replace"), token.encode()):
        raise RequestRefusedError(
            403, "The token is missing or wrong. Open the URL that `view` printed."
        )
    if request.method not in ("GET", "HEAD"):
        raise RequestRefusedError(405, "This server only shows runs.", {"Allow": "GET, HEAD"})
    if request.path == "/":
        policy = {"Content-Security-Policy": f"{page.policy(served=True)}; frame-ancestors 'none'"}
        return Response(200, document, "text/html; charset=utf-8", _PRIVATE | policy)
    pool = Pool()
    try:
        answer = pool.add(_answer(shelf, list(map(unquote, request.path.split("/")[1:]))))
    except (PlayheadError, OSError) as error:
        status = 404 if isinstance(error, LookupError) else 409
        raise RequestRefusedError(status, str(error), _PRIVATE) from error
    body = json.dumps({"answer": answer, "pool": pool.entries}, separators=(",", ":"))
    return Response(200, body.encode(), "application/json", _PRIVATE)


def _answer(shelf: RunCatalog, path: list[str]) -> Any:
    match path:
        case ["runs", limit] if limit.isdecimal() and len(limit) < 10:
            return shelf.runs(int(limit))
        case ["search", text] if shelf.logs:
            return shelf.search(text.removeprefix("="), _MAX_FOUND)
        case ["verify"]:
            return shelf.verify()
        case ["run", key]:
            return shelf.open(key).as_json()
        case ["node", key, node_id]:
            recording = _recording(shelf, key)
            for node in recording.nodes:
                if node.id == node_id:
                    return envelope(node, recording.foreign)
        case ["diff", a, b]:
            return comparison(_recording(shelf, a), _recording(shelf, b))
    raise RequestRefusedError(404, "There is nothing at this address.", _PRIVATE)


def _recording(shelf: RunCatalog, key: str) -> Recording:
    if (opened := shelf.held(key)).recording is None:
        raise PlayheadError(opened.problem)
    return opened.recording
