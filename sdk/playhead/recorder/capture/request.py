"""Captures a request to the program's own server."""

from __future__ import annotations

import re
from typing import Any
from urllib.parse import unquote

import playhead_semconv as semconv
from playhead.boundary.http import Headers, header
from playhead.boundary.inbound import InboundRequest
from playhead.envelope import values
from playhead.envelope.values import Json
from playhead.recorder.capture.http_response import redact_body
from playhead_exporter.redact import Redactor
from playhead_exporter.redact.secrets.names import Secrecy, secrecy_in_header, secrecy_of
from playhead_exporter.redact.secrets.values import is_unusual

_SIGNATURE_HEADER = re.compile(r"signature|hmac|(?:^|-)sig$")
_SIGNATURE = re.compile(r"[\w+/-]{20,}={0,2}")
_SIGN_IN_COOKIE = re.compile(r"(?i)sess|sid$|auth|token|jwt|[cx]srf|login|remember|^$")
_PATH_PARAMETER = re.compile(r"\{(\w+)(?::\w+)?\}|<(?:\w+:)?(\w+)>")
_BOUNDARY = re.compile(r'multipart/.*\bboundary="?([^";]+)')


def capture_request(
    request: InboundRequest, route: str, redactor: Redactor
) -> tuple[Json, dict[str, Any]]:
    """Return the redacted input of a request's root, and its attributes."""
    redactor = redactor.inbound
    # The credentials go first, so that they are known when the other parts are searched.
    cookies = _cookies(request.headers, redactor)
    headers = [(k, _header(k, v, redactor)) for k, v in request.headers if k != "cookie"]
    redactor.learn_headers(headers)
    path = _path(request.path, route, redactor)
    body = _body(request.body, header(request.headers, "content-type"), redactor)
    path, _, query = redactor.url(f"{path}?{request.query}").partition("?")
    data = {
        "method": request.method,
        "path": path,
        "query": query,
        "headers": by_name(redactor.headers(headers)),
        "body": body,
        "connection": redactor.data(dict(request.connection)),
    }
    if cookies:
        data["cookies"] = redactor.data(cookies)
    return values.encode(data), {semconv.HTTP_REQUEST_METHOD: request.method}


def _path(path: str, route: str, redactor: Redactor) -> str:
    """Redact the steps that the route names like a credential, as `/invites/{token}` does."""
    steps = path.split("/")
    for at, pattern in zip(reversed(range(len(steps))), reversed(route.split("/")), strict=False):
        name, value = _PATH_PARAMETER.fullmatch(pattern), unquote(steps[at])
        if name and secrecy_of(name[1] or name[2]) and is_unusual(value):
            steps[at] = redactor.secret(value)
    return "/".join(steps)


def _header(name: str, value: str, redactor: Redactor) -> str:
    if name == "content-length":
        return ""  # A body is measured again in replay, and its old length would hint at secrets.
    if _SIGNATURE_HEADER.search(name):
        # With the body beside it, a signature would let anyone test guesses at the key.
        return _SIGNATURE.sub(lambda found: redactor.secret(found[0]), value)
    scheme, _, token = value.rpartition(" ")
    if secrecy_in_header(name) in (Secrecy.ALWAYS, Secrecy.AUTHORIZATION) and scheme != "Basic":
        redactor.secret(token)
    return value


def _cookies(headers: Headers, redactor: Redactor) -> dict[str, Any]:
    """Return the cookies by name. One that is plainly a preference, as `lang=en` is, stays."""
    cookies = []
    pairs = (pair for key, line in headers if key == "cookie" for pair in line.split(";"))
    for pair in filter(None, map(str.strip, pairs)):
        name, _, value = pair.partition("=") if "=" in pair else ("", "", pair)
        inner = value.strip('"')
        if _SIGN_IN_COOKIE.search(name) or is_unusual(inner.rpartition(" ")[2], 7):
            value = value.replace(inner, redactor.secret(inner))
        cookies.append((name, value))
    return by_name(cookies)


def _body(body: bytes, content_type: str, redactor: Redactor) -> Any:
    """Return the redacted body. A form with a binary file is a list of pieces, to be joined."""
    if "x-www-form-urlencoded" in content_type and body.isascii() and body[:1] not in b"{[":
        return redactor.url(f"?{body.decode()}").partition("?")[2]
    binary, text = redact_body(body, redactor)
    if text is None and (boundary := _BOUNDARY.search(content_type)):
        pieces = re.split(rb"(?=--%b)" % re.escape(boundary[1].encode()), body)
        return [_body(piece, "", redactor) for piece in pieces if piece]
    return binary if text is None else text


def by_name(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Turn headers, or the pairs of a query or a form, into a dict. A repeated name gets a list."""
    grouped: dict[str, list[Any]] = {}
    for name, value in pairs:
        grouped.setdefault(name, []).append(value)
    return {name: items[0] if len(items) == 1 else items for name, items in grouped.items()}
