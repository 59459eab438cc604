"""Takes in a call: its input as redacted data, and its metadata."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from typing import Any
from urllib.parse import SplitResult, parse_qsl, unquote, urlsplit

import playhead_semconv as semconv
from playhead import dialects
from playhead.boundary.http import HttpRequest
from playhead.boundary.scope import Call
from playhead.envelope import values
from playhead.envelope.digest import Fingerprint, fingerprint
from playhead.envelope.node import Kind
from playhead.envelope.values import Json
from playhead_exporter.otlp import storable
from playhead_exporter.redact import Redactor

# Replay needs no request header, and any header may hold a secret under a name of its own. So
# only these are kept, for whoever reads the recording.
_HARMLESS_HEADERS = frozenset(
    {
        "accept",
        "anthropic-beta",
        "anthropic-version",
        "content-type",
        "openai-beta",
        "range",
        "user-agent",
        "x-stainless-retry-count",
    }
)
_DEFAULT_PORTS = {"http": 80, "https": 443}
_OPERATIONS = {"agent": "invoke_agent", "tool": "execute_tool", "retrieval": "retrieval"}
_NAME_KEYS = {"agent": semconv.GEN_AI_AGENT_NAME, "tool": semconv.GEN_AI_TOOL_NAME}


@dataclass(frozen=True, slots=True)
class Intake:
    kind: Kind
    name: str
    data: Json
    fingerprint: Fingerprint
    attributes: dict[str, Any]


def take_in(call: Call, redactor: Redactor, parent_kind: Kind | None) -> Intake:
    kind = call.kind
    if isinstance(call.input, HttpRequest):
        name, data, attributes = _request(call.input, redactor)
        if parent_kind == "llm":
            kind = "http"  # The function around it already stands for this model call.
    else:
        name, data = redactor.text(call.name), redactor.data(values.encode(call.input))
        attributes = redactor.attributes(call.attributes) if call.attributes else {}
        if kind in _OPERATIONS:
            attributes[semconv.GEN_AI_OPERATION_NAME] = _OPERATIONS[kind]
        if kind in _NAME_KEYS:
            attributes[_NAME_KEYS[kind]] = storable(name)
    data = values.set_incidentals_aside(data)
    return Intake(kind, storable(name), data, fingerprint(data), attributes)


@lru_cache(maxsize=64)
def _split(redacted: str, url: str) -> tuple[SplitResult, str, int | None]:
    """The parts of a redacted URL, with its host and port."""
    # A marker in the user's place would be read as an IPv6 address.
    scheme, _, rest = redacted.partition("://")
    authority, slash, tail = rest.partition("/")
    parts = urlsplit(f"{scheme}://{authority.rpartition('@')[2]}{slash}{tail}")
    try:
        port = parts.port or _DEFAULT_PORTS.get(parts.scheme)
    except ValueError:  # A user's pattern for digits has taken it for personal data.
        port = urlsplit(url).port
    return parts, parts.hostname or "", port


def _request(request: HttpRequest, redactor: Redactor) -> tuple[str, Json, dict[str, Any]]:
    redactor.learn_headers(request.headers)
    url = redactor.url(request.url)
    parts, host, port = _split(url, request.url)
    path = parts.path or "/"
    body = redactor.data(request.body())
    headers = [(name, v) for k, v in request.headers if (name := k.lower()) in _HARMLESS_HEADERS]
    attributes: dict[str, Any] = {
        semconv.HTTP_REQUEST_METHOD: request.method,
        semconv.URL_FULL: url,
        semconv.SERVER_ADDRESS: host,
        semconv.HTTP_REQUEST_HEADERS: values.dumps(redactor.headers(headers)),
    }
    if port is not None:
        attributes[semconv.SERVER_PORT] = port
    data: dict[str, Json] = {"method": request.method}
    if request.dialect is not None and (dialect := dialects.by_name(request.dialect)):
        stated = dialects.read_request(dialect, unquote(path), body, host)
        attributes.update(stated.attributes)
        attributes[semconv.DIALECT] = dialect.name
        name, data["path"] = stated.operation, unquote(path)
    else:
        place = f"[{host}]" if ":" in host else host
        if port != _DEFAULT_PORTS.get(parts.scheme):
            place += f":{port}"
        name, data["url"] = f"{request.method} {place}{path}", f"{parts.scheme}://{place}{path}"
    query = parts.query and parse_qsl(parts.query, keep_blank_values=True, errors="surrogateescape")
    data["query"] = values.encode(by_name(query)) if query else {}
    data["body"] = body
    return name, data, attributes


def by_name(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A query or a form as a mapping. A name that is repeated gets a list."""
    grouped: dict[str, list[Any]] = {}
    for name, value in pairs:
        grouped.setdefault(name, []).append(value)
    return {name: items[0] if len(items) == 1 else items for name, items in grouped.items()}
