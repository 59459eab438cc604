"""Finds fake credentials in a request: redaction markers, and placeholders for missing keys."""

from __future__ import annotations

import contextlib
import re
from base64 import b64decode
from collections import deque
from collections.abc import Iterator, Sequence
from types import ModuleType
from typing import Any
from urllib.parse import unquote, unquote_plus

import playhead_semconv as semconv
from playhead.boundary.database import Query
from playhead.boundary.http import HttpRequest
from playhead.boundary.patches import Patches
from playhead.envelope import values
from playhead.envelope.node import Node
from playhead.replayer.matching.pseudonym_alignment import texts_in
from playhead.replayer.network.api_keys import PLACEHOLDER
from playhead.replayer.network.placeholders import unmasked
from playhead_exporter.redact import MARKER
from playhead_exporter.redact.secrets.names import secrecy_in_query

_URL, _SIGNATURE, _COOKIE = "its URL", "its AWS signature", "its cookie header"
_KEY_VARIABLES = {
    "its api-key header": "AZURE_OPENAI_API_KEY",
    "its x-api-key header": "ANTHROPIC_API_KEY",
    "its x-goog-api-key header": "GEMINI_API_KEY",
    "its authorization header": "OPENAI_API_KEY",
    _URL: "GEMINI_API_KEY",
    _SIGNATURE: "AWS_SECRET_ACCESS_KEY",
}
_NAMED_PLACEHOLDER = re.compile(rf"{PLACEHOLDER}-(\w+)", re.ASCII)

_signatures: deque[tuple[str, str]] = deque(maxlen=256)
"""The latest (AWS signature, secret key) pairs in which the key was fake."""


def install_for_botocore(patches: Patches, auth: ModuleType) -> None:
    """Patch botocore to remember signatures made with a fake key, as requests omit the key."""

    @patches.around(auth.SigV4Auth, "signature")
    def signature(original: Any, signer: Any, *args: Any, **kwargs: Any) -> Any:
        made, key = original(signer, *args, **kwargs), unmasked(str(signer.credentials.secret_key))
        if MARKER.search(key) or PLACEHOLDER in key:
            _signatures.append((made, key))
        return made


def marker_in(request: HttpRequest) -> str | None:
    """Return where a request has a redaction marker as a credential, such as "its URL"."""
    return next((place for place, text in _credentials(request) if MARKER.search(text)), None)


def missing_variable(request: HttpRequest) -> str | None:
    """Return the name of the unset variable for which a request carries a placeholder."""
    held = [(place, text) for place, text in _credentials(request) if PLACEHOLDER in text]
    for text in texts_in([[text for _, text in held], _decoded(request.url), request.body()]):
        if named := _NAMED_PLACEHOLDER.search(unmasked(text)):
            return named[1]
    for place, text in held:
        if text.startswith(("AWS4", "X-Amz-Credential")):
            return "AWS_ACCESS_KEY_ID"
        return _KEY_VARIABLES.get(place, f"the API key in {place}")
    return None


def has_placeholder(query: Query) -> bool:
    """Return whether a query holds a placeholder, which a real database would store or look up."""
    given = [query.statement, values.encode(query.read_parameters())]
    return any(unmasked(text) != text for text in texts_in(given))


def marker_sources(nodes: Sequence[Node], place: str) -> list[Node]:
    """Return the nodes whose answers may have supplied the marker in `place`, likeliest first.

    `place` is from `marker_in`. Markers are identical, so this guesses: model calls rank last, then
    response headers are preferred for a cookie and bodies for anything else, then the latest node.
    """
    ranked = []
    for order, node in enumerate(nodes):
        head = node.attributes.get(semconv.HTTP_RESPONSE_HEAD)
        in_head, in_body = _has_marker(head), _has_marker([node.output_data, node.error_data])
        if in_head or in_body:
            fits = in_head if place == _COOKIE else in_body
            ranked.append(((node.kind != "llm", fits, order), node))
    return [node for _, node in sorted(ranked, key=lambda pair: pair[0], reverse=True)]


def _has_marker(data: Any) -> bool:
    return any(MARKER.search(_decoded(text)) for text in texts_in(data))


def _credentials(request: HttpRequest) -> Iterator[tuple[str, str]]:
    """Yield each part of a request that may hold a credential: its description, and its text."""
    for name, value in request.headers:
        place, (scheme, _, token) = f"its {name.lower()} header", value.partition(" ")
        yield place, _decoded(value)
        if scheme.lower() == "basic":
            with contextlib.suppress(ValueError):
                yield place, _decoded(b64decode(token).decode("latin-1"))
    address, _, query = request.url.partition("#")[0].partition("?")
    yield _URL, _decoded(address)
    for pair in query.split("&"):
        name, _, text = unquote_plus(pair).partition("=")
        # Several words under an ordinary name are a prompt or a search.
        if " " not in text or secrecy_in_query(name, certain=True):
            yield _URL, _decoded(pair)
    for made, key in list(_signatures):
        if made in request.url or any(made in value for _, value in request.headers):
            yield _SIGNATURE, key


def _decoded(text: str) -> str:
    """Undo percent-encoding twice, as in a URL inside another, and reveal the placeholders."""
    return unmasked(unquote(unquote(text)))
