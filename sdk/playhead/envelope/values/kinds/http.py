"""The requests, responses, URLs and headers of HTTP clients, which their exceptions carry.

A request's headers are never stored. Inside an exception, details that describe the exchange and
not the failure go in the aside. Only the classes listed here are ever constructed.
"""

from __future__ import annotations

import io
import re
from collections.abc import Callable, Iterable
from typing import Any

from ..form import Tagged, aside_of, escape, expect, set_aside, unescape
from ..introspection import Class, class_attribute, get_state, loaded, set_state
from .kind import Decoder, Encoder, ValueKind, is_one_of

_HTTPX = ("httpx", "httpx2")
_CREDENTIAL = re.compile(r"authorization|cookie|api-?key|secret|[-_]token$", re.IGNORECASE)
_ORIGIN = re.compile(r"([^:/?#]+://)(?:[^/?#]*@)?([^/?#]*)(.*)", re.DOTALL)
_EXTENSIONS = ("http_version", "reason_phrase")
_CASELESS = "requests.structures:CaseInsensitiveDict"
_CONNECTION_KEY = "aiohttp.client_reqrep:ConnectionKey"


def is_credential(header: str) -> bool:
    return _CREDENTIAL.search(header) is not None


def _kind(
    tag: str,
    paths: Iterable[str],
    write: Callable[[Encoder, Any], Tagged],
    build: Callable[[Decoder, Tagged, str], object],
) -> ValueKind:
    """Return a `ValueKind` for a fixed list of classes, each given as `module:name`."""
    by_name = {path.replace(":", "."): path for path in paths}

    def write_named(encoder: Encoder, value: object) -> Tagged:
        name = next(name for name, path in by_name.items() if loaded(path) is type(value))
        return {"class": name, **write(encoder, value)}

    def read_named(decoder: Decoder, node: Tagged) -> object:
        return build(decoder, node, by_name[node["class"]])

    return ValueKind(tag, is_one_of(*by_name.values()), write_named, read_named)


def _write_parts(encoder: Encoder, counted: dict[str, Any], aside: dict[str, Any]) -> Tagged:
    return set_aside({"fields": encoder.fields(counted)}, fields=encoder.aside(aside))


def _read_parts(decoder: Decoder, node: Tagged) -> dict[str, Any]:
    parts = {**decoder.fields(node["fields"]), **decoder.aside(aside_of(node).get("fields", {}))}
    decoder.budget.check_whole(parts.values())
    return parts


def _write_exchange(
    encoder: Encoder,
    url: str | None,
    counted: dict[str, Any],
    incidental: dict[str, Any],
    aside: dict[str, Any] | None = None,
) -> Tagged:
    """Encode a request or response, without the user and password of its URL.

    `counted` is always compared, `incidental` only outside an exception, and `aside` never.
    """
    if url is not None and (parts := _ORIGIN.fullmatch(url)):
        incidental, url = {"origin": parts[1] + parts[2], **incidental}, parts[3]
    if encoder.in_exception:
        return _write_parts(encoder, {**counted, "url": url}, {**incidental, **(aside or {})})
    return _write_parts(encoder, {**counted, "url": url, **incidental}, aside or {})


def _url(parts: dict[str, Any]) -> Any:
    return parts["origin"] + parts["url"] if "origin" in parts else parts["url"]


def _write_url(encoder: Encoder, url: object) -> Tagged:
    if encoder.in_exception and (parts := _ORIGIN.fullmatch(str(url))):
        return set_aside({"value": parts[3]}, origin=parts[1] + parts[2])
    return {"value": str(url)}


def _build_url(decoder: Decoder, node: Tagged, path: str) -> object:
    text = aside_of(node).get("origin", "") + expect(node["value"], str)
    cls = decoder.library(path)
    return cls(text, encoded=True) if path == "yarl:URL" else cls(text)


def _header_pairs(headers: Any) -> list[tuple[str, str]]:
    state = get_state(headers)
    if "_list" in state:
        return [(key.decode("latin-1"), text.decode("latin-1")) for key, _, text in state["_list"]]
    return list(state["_headers"] if "_headers" in state else headers.items())


def _write_headers(encoder: Encoder, headers: object) -> Tagged:
    pairs = [(str.__str__(name), text) for name, text in _header_pairs(headers)]
    items = [
        {escape(name): str.__str__(text) if isinstance(text, str) else encoder.value(text)}
        for name, text in pairs
        if not is_credential(name)
    ]
    return set_aside({"items": []}, items=items) if encoder.in_exception else {"items": items}


def _build_headers(decoder: Decoder, node: Tagged, path: str) -> object:
    entries = expect(aside_of(node).get("items", node["items"]), list)
    pairs = [(unescape(name), decoder.value(text)) for e in entries for name, text in e.items()]
    decoder.budget.check_whole(text for _, text in pairs)
    cls = decoder.library(path)
    if path.startswith(_HTTPX):
        return cls([(name.encode("latin-1"), text.encode("latin-1")) for name, text in pairs])
    if path.endswith("Proxy"):
        return cls(decoder.library(path.removesuffix("Proxy"))(pairs))
    if path.endswith("Message"):
        message = cls()
        for name, text in pairs:
            message.set_raw(name, text)
        return message
    return cls(pairs)


def _write_httpx_request(encoder: Encoder, request: object) -> Tagged:
    state = get_state(request)
    content = {"content": state.get("_content")}
    return _write_exchange(encoder, str(state["url"]), {"method": state["method"]}, content)


def _build_httpx_request(decoder: Decoder, node: Tagged, path: str) -> object:
    parts = _read_parts(decoder, node)
    request = decoder.library(path)(parts["method"], _url(parts), content=parts["content"])
    if parts["content"] is None:
        del request._content
    return request


def _write_httpx_response(encoder: Encoder, response: object) -> Tagged:
    state = get_state(response)
    extensions = state["extensions"]
    aside = {
        "request": state["_request"],
        "history": state["history"],
        "elapsed": state.get("_elapsed", get_state(state.get("stream")).get("elapsed")),
        "encoding": state.get("_encoding"),
        "extensions": {name: extensions[name] for name in _EXTENSIONS if name in extensions},
    }
    counted = {"status_code": state["status_code"], "content": state.get("_content")}
    (aside if encoder.in_exception else counted)["headers"] = state["headers"]
    return _write_parts(encoder, counted, aside)


def _build_httpx_response(decoder: Decoder, node: Tagged, path: str) -> object:
    parts = _read_parts(decoder, node)
    # Set the headers last, or httpx would decompress content that is already decompressed.
    response = decoder.library(path)(
        expect(parts["status_code"], int),
        content=parts["content"],
        request=parts["request"],
        history=parts["history"],
        extensions=parts["extensions"],
    )
    optional = {"_elapsed": parts["elapsed"], "_encoding": parts["encoding"]}
    set_state(response, {name: value for name, value in optional.items() if value is not None})
    response.headers = parts["headers"]
    if parts["content"] is None:
        del response._content  # It was never read, and reading it still fails.
    return response


def _write_prepared(encoder: Encoder, request: object) -> Tagged:
    state = get_state(request)
    counted = {"method": state["method"]}
    return _write_exchange(encoder, state["url"], counted, {"body": state["body"]})


def _build_prepared(decoder: Decoder, node: Tagged, path: str) -> object:
    parts, request = _read_parts(decoder, node), decoder.library(path)()
    request.method, request.url, request.body = parts["method"], _url(parts), parts["body"]
    request.headers = decoder.library(_CASELESS)()
    return request


def _write_response(encoder: Encoder, response: object) -> Tagged:
    state = get_state(response)
    counted = {"status_code": state["status_code"], "content": state["_content"]}
    aside = {name: state[name] for name in ("reason", "encoding", "elapsed", "history", "request")}
    return _write_exchange(encoder, state["url"], counted, {"headers": state["headers"]}, aside)


def _build_response(decoder: Decoder, node: Tagged, path: str) -> object:
    parts, response = _read_parts(decoder, node), decoder.library(path)()
    names = ("status_code", "headers", "reason", "encoding", "elapsed", "history", "request")
    set_state(response, {name: parts[name] for name in names})
    response.url, response._content = _url(parts), parts["content"]
    # Marked as consumed, a body that was never read fails loudly instead of reading as empty.
    response._content_consumed, response.raw = True, io.BytesIO()
    return response


def _tuple_fields(value: tuple[Any, ...]) -> dict[str, Any]:
    return dict(zip(class_attribute(type(value), "_fields"), value, strict=True))


def _make_tuple(cls: Class, parts: dict[str, Any]) -> object:
    return tuple.__new__(cls, map(parts.get, class_attribute(cls, "_fields")))


def _write_request_info(encoder: Encoder, info: tuple[Any, ...]) -> Tagged:
    fields = _tuple_fields(info)
    return _write_parts(encoder, {name: fields[name] for name in ("method", "url", "real_url")}, {})


def _build_request_info(decoder: Decoder, node: Tagged, path: str) -> object:
    cls = decoder.library(path)
    headers = decoder.library("multidict:CIMultiDict")()
    proxy = decoder.library("multidict:CIMultiDictProxy")(headers)
    return _make_tuple(cls, {**_read_parts(decoder, node), "headers": proxy})


def _write_connection_key(encoder: Encoder, key: tuple[Any, ...]) -> Tagged:
    fields = _tuple_fields(key)
    # These hold a password, and a hash that differs from one process to the next.
    fields.update(proxy_auth=None, proxy_headers_hash=None)
    return _write_parts(encoder, *(({}, fields) if encoder.in_exception else (fields, {})))


def _build_connection_key(decoder: Decoder, node: Tagged, path: str) -> object:
    return _make_tuple(decoder.library(path), _read_parts(decoder, node))


def _httpx(name: str) -> list[str]:
    return [f"{library}:{name}" for library in _HTTPX]


_HEADERS = (
    *_httpx("Headers"),
    _CASELESS,
    "urllib3:HTTPHeaderDict",
    "multidict:CIMultiDict",
    "multidict:CIMultiDictProxy",
    "http.client:HTTPMessage",
)

KINDS = (
    _kind("url", (*_httpx("URL"), "yarl:URL"), _write_url, _build_url),
    _kind("headers", _HEADERS, _write_headers, _build_headers),
    _kind("httpx_request", _httpx("Request"), _write_httpx_request, _build_httpx_request),
    _kind("httpx_response", _httpx("Response"), _write_httpx_response, _build_httpx_response),
    _kind("requests_request", ["requests:PreparedRequest"], _write_prepared, _build_prepared),
    _kind("requests_response", ["requests:Response"], _write_response, _build_response),
    _kind("aiohttp_request", ["aiohttp:RequestInfo"], _write_request_info, _build_request_info),
    _kind("aiohttp_connection", [_CONNECTION_KEY], _write_connection_key, _build_connection_key),
)
