"""Captures the start of a call: its input as redacted data, and its span attributes."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import SplitResult, parse_qsl, unquote, urlsplit

import playhead_semconv as semconv
from playhead import dialects
from playhead.boundary.database import Query
from playhead.boundary.http import HttpRequest
from playhead.boundary.inbound import AsRecorded, InboundJob, InboundRequest
from playhead.boundary.scope import Call
from playhead.envelope import values
from playhead.envelope.digest import Fingerprint, fingerprint
from playhead.envelope.node import CONTEXT, Kind
from playhead.envelope.values import Json
from playhead.envelope.values.form import TYPE
from playhead.envelope.values.kinds import rows
from playhead.recorder.capture import call_context
from playhead.recorder.capture.code_reads import BoundFunction
from playhead.recorder.capture.plain_data import PlainData
from playhead.recorder.capture.query import capture_query
from playhead.recorder.capture.request import by_name, capture_request
from playhead_exporter.otlp import storable
from playhead_exporter.redact import Redactor

# These are not compared, and are kept only for whoever reads the recording.
_HARMLESS_HEADERS = frozenset(
    {"accept", "content-type", "range", "user-agent"}
    | {"anthropic-beta", "anthropic-version", "openai-beta", "x-stainless-retry-count"}
)
_KEY, _PLAIN_KEY = re.compile(r"(?<=[?&])key=([^&#]*)"), "playhead.name="
_LENGTH = ("Content-Length", "content-length")
_DEFAULT_PORTS = {"http": 80, "https": 443}
_OPERATIONS = {"agent": "invoke_agent", "tool": "execute_tool", "retrieval": "retrieval"}
_NAME_KEYS = {"agent": semconv.GEN_AI_AGENT_NAME, "tool": semconv.GEN_AI_TOOL_NAME}


@dataclass(frozen=True, slots=True)
class CapturedCall:
    """A call's input as it is stored, with its hash."""

    kind: Kind
    name: str
    data: Json
    fingerprint: Fingerprint
    attributes: dict[str, Any]
    captured_objects: tuple[Any, ...] = ()
    """The objects, and the function's `BoundFunction`, whose fields were copied into the input."""


def capture_call(
    call: Call, redactor: Redactor, parent_kind: Kind | None, format: int
) -> CapturedCall:
    """Copy, redact and hash a call's input. Recording `format` 1 omits the call's context."""
    kind, captured_objects = call.kind, list[Any]()
    if isinstance(call.input, HttpRequest):
        name, data, attributes = _request(call.input, redactor, format)
        if parent_kind == "llm":
            kind = "http"  # The enclosing `llm` node already records this model call.
    elif isinstance(call.input, InboundRequest):
        data, attributes = capture_request(call.input, call.name, redactor)
        name = redactor.url(call.name)
    elif isinstance(call.input, InboundJob):
        name, data = redactor.text(call.name), redactor.inbound.data(call.input.data)
        attributes = {}
    elif isinstance(call.input, AsRecorded):
        return CapturedCall(kind, call.name, call.input.data, fingerprint(call.input.data), {})
    elif isinstance(call.input, Query):
        name, data, attributes = capture_query(call.input, redactor)
    else:
        if format == 1:
            data = rows.as_opaque(values.encode(call.input))
        else:
            data = _with_context(call, captured_objects)
        name, data = redactor.text(call.name), redactor.data(data)
        attributes = redactor.attributes(call.attributes) if call.attributes else {}
        if kind in _OPERATIONS:
            attributes[semconv.GEN_AI_OPERATION_NAME] = _OPERATIONS[kind]
        if kind in _NAME_KEYS:
            attributes[_NAME_KEYS[kind]] = storable(name)
    data = values.set_incidentals_aside(data)
    return CapturedCall(
        kind, storable(name), data, fingerprint(data), attributes, tuple(captured_objects)
    )


def _with_context(call: Call, captured_objects: list[Any]) -> Json:
    body = BoundFunction.of(call.body) if call.body is not None else None
    excluded = call.exclude | body.excluded if body else call.exclude
    plain = PlainData(frozenset(name.rpartition(".")[2] for name in excluded))
    data = plain.encode(call.input)
    context = call_context.of_call(call, plain, body, excluded)
    captured_objects += plain.objects
    if body is not None:
        captured_objects += [body] if body.function.__closure__ else []
        captured_objects += [] if body.owner is None else [body.owner]
    return {**data, CONTEXT: context} if context and _is_plain_dict(data) else data


def _is_plain_dict(data: Json) -> bool:
    return type(data) is dict and TYPE not in data


def _redacted_url(request: HttpRequest, redactor: Redactor, format: int) -> str:
    """Return the redacted URL. A `key=` parameter is kept if it does not look like an API key."""
    found = _KEY.search(request.url) if format > 1 and request.dialect is None else None
    if found is None or call_context.looks_random(unquote(found[1])):
        return redactor.url(request.url)
    renamed = f"{request.url[: found.start()]}{_PLAIN_KEY}{request.url[found.start(1) :]}"
    return redactor.url(renamed).replace(_PLAIN_KEY, "key=", 1)


def _split(redacted: str, url: str) -> tuple[SplitResult, str, int | None]:
    """Return the parts of a redacted URL, its host and its port."""
    # Drop `user:password@`: the brackets of a marker there would be read as an IPv6 address.
    scheme, _, rest = redacted.partition("://")
    authority, slash, tail = rest.partition("/")
    parts = urlsplit(f"{scheme}://{authority.rpartition('@')[2]}{slash}{tail}")
    try:
        port = parts.port or _DEFAULT_PORTS.get(parts.scheme)
    except ValueError:  # A user's pattern for digits has taken it for personal data.
        port = urlsplit(url).port
    return parts, parts.hostname or "", port


class _Head(NamedTuple):
    """The redacted URL and headers of a request, in the forms that its node stores."""

    parts: SplitResult
    host: str
    port: int | None
    url_attributes: dict[str, Any]
    headers: str
    context: Json


def _head(request: HttpRequest, redactor: Redactor, format: int) -> _Head:
    redactor.learn_headers(request.headers)
    url = _redacted_url(request, redactor, format)
    parts, host, port = _split(url, request.url)
    attributes: dict[str, Any] = {
        semconv.HTTP_REQUEST_METHOD: request.method,
        semconv.URL_FULL: url,
        semconv.SERVER_ADDRESS: host,
    }
    if port is not None:
        attributes[semconv.SERVER_PORT] = port
    headers = [(name, v) for k, v in request.headers if (name := k.lower()) in _HARMLESS_HEADERS]
    context = redactor.data(call_context.of_request(request.headers)) if format > 1 else {}
    return _Head(parts, host, port, attributes, values.dumps(redactor.headers(headers)), context)


def _request(
    request: HttpRequest, redactor: Redactor, format: int
) -> tuple[str, Json, dict[str, Any]]:
    # Cached: a client repeats the same URL and headers, except for Content-Length.
    lines = [pair for pair in request.headers if pair[0] not in _LENGTH]
    key = request.method, request.url, request.dialect, *map(tuple, lines)
    read_head = partial(_head, request, redactor, format)
    parts, host, port, attributes, *_ = redactor.remembered(key, read_head)
    body = redactor.request(request.body())
    *_, headers, context = redactor.remembered(key, read_head)  # The body may reveal a secret.
    attributes = {**attributes, semconv.HTTP_REQUEST_HEADERS: headers}
    path = parts.path or "/"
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
    if context:
        data[CONTEXT] = context
    return name, data, attributes
