"""The server of `playhead view`: the page and its JSON API, on loopback and behind a token."""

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
from playhead.view.envelopes import envelope
from playhead.view.outline import comparison
from playhead.view.pool import Pool
from playhead_exporter.errors import PlayheadError
from playhead_exporter.http_server import Address, Request, RequestRefusedError, Response, Server

_MAX_RESULTS = 200
_PRIVACY_HEADERS = {
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


@contextmanager
def serving(catalog: RunCatalog, keys: list[str], port: int = 0) -> Iterator[str]:
    """Serve the viewer, opened at the runs with these keys. Yield its URL, with the token."""
    token = secrets.token_urlsafe(24)
    document = page.document({"start": page.opening_route(keys)}, served=True)
    with Server(Address(port=port), partial(_handle, catalog, token, document)) as server:
        yield f"{server.url}/?token={token}"


def _handle(catalog: RunCatalog, token: str, document: bytes, request: Request) -> Response:
    given = parse_qs(request.query).get("token", [""])[0]
    if not hmac.compare_digest(given.encode(errors="replace"), token.encode()):
        raise RequestRefusedError(
            403, "The token is missing or wrong. Open the URL that `view` printed."
        )
    if request.method not in ("GET", "HEAD"):
        raise RequestRefusedError(405, "This server only shows runs.", {"Allow": "GET, HEAD"})
    if request.path == "/":
        policy = {"Content-Security-Policy": f"{page.policy(served=True)}; frame-ancestors 'none'"}
        return Response(200, document, "text/html; charset=utf-8", _PRIVACY_HEADERS | policy)
    pool = Pool()
    try:
        answer = pool.add(_route(catalog, list(map(unquote, request.path.split("/")[1:]))))
    except (PlayheadError, OSError) as error:
        status = 404 if isinstance(error, LookupError) else 409
        raise RequestRefusedError(status, str(error), _PRIVACY_HEADERS) from error
    body = json.dumps({"answer": answer, "pool": pool.entries}, separators=(",", ":"))
    return Response(200, body.encode(), "application/json", _PRIVACY_HEADERS)


def _route(catalog: RunCatalog, path: list[str]) -> Any:
    match path:
        case ["runs", limit] if limit.isdecimal() and len(limit) < 10:
            return catalog.runs(int(limit))
        case ["search", text] if catalog.logs:
            return catalog.newest(_MAX_RESULTS, text.removeprefix("="))
        case ["verify"]:
            return catalog.verify()
        case ["run", key]:
            return catalog.open(key).as_json()
        case ["node", key, node_id]:
            recording = _recording(catalog, key)
            for node in recording.nodes:
                if node.id == node_id:
                    return envelope(node, recording.foreign)
        case ["diff", a, b]:
            return comparison(_recording(catalog, a), _recording(catalog, b))
    raise RequestRefusedError(404, "There is nothing at this address.", _PRIVACY_HEADERS)


def _recording(catalog: RunCatalog, key: str) -> Recording:
    if (opened := catalog.held(key)).recording is None:
        raise PlayheadError(opened.problem)
    return opened.recording
