"""The receiver that the standard `OTEL_EXPORTER_OTLP_*` variables name."""

import math
import re
import ssl
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal
from urllib.parse import SplitResult, unquote, urlsplit

from playhead_exporter.errors import PlayheadError

PREFIX = "OTEL_EXPORTER_OTLP_"

_GRPC_PORT = 4317
_OTLP_EXPORTERS = frozenset({"otlp", "otlp_proto_grpc", "otlp_proto_http"})
_HEADER_NAME = re.compile(r"[0-9a-z_.-]+")
_HEADER_VALUE = re.compile(r"[ -~]*")
# The specification counts a timeout in milliseconds, and Python's SDK in seconds.
_LEAST_MILLISECONDS = 100
_LONGEST_TIMEOUT = 3600.0


class InvalidEndpointError(PlayheadError, ValueError):
    """An `OTEL_EXPORTER_OTLP_*` variable has a value that it cannot take."""


@dataclass(frozen=True)
class Endpoint:
    protocol: Literal["grpc", "http"]
    url: SplitResult = field(repr=False)
    headers: tuple[tuple[str, str], ...] = field(repr=False)
    compression: str
    timeout: float
    certificate: str | None
    client_certificate: str | None
    client_key: str | None

    @property
    def address(self) -> str:
        return self.url.netloc.rpartition("@")[2]

    def __str__(self) -> str:
        """Without the parts of a URL that may hold a secret."""
        return f"{self.url.scheme}://{self.address}"


def endpoint_in(environment: Mapping[str, str]) -> Endpoint | None:
    """None unless an endpoint is set, and sending is not turned off."""
    variables = _Variables(environment)
    named = environment.get("OTEL_TRACES_EXPORTER", "").strip().lower() or "otlp"
    exporters = _OTLP_EXPORTERS.intersection(name.strip() for name in named.split(","))
    disabled = environment.get("OTEL_SDK_DISABLED", "").strip().lower() == "true"
    if disabled or not exporters or not (text := variables.get("ENDPOINT")):
        return None
    url = _url(variables, text)
    stated = variables.choice("PROTOCOL", ("grpc", "http/protobuf", "http/json"))
    if stated is None and "otlp" not in exporters:
        stated = "grpc" if "otlp_proto_grpc" in exporters else "http/protobuf"
    is_grpc = stated == "grpc" if stated else url.port == _GRPC_PORT or "://" not in text
    if not is_grpc and variables.name("ENDPOINT") == f"{PREFIX}ENDPOINT":
        url = url._replace(path=f"{url.path.removesuffix('/')}/v1/traces")
    endpoint = Endpoint(
        "grpc" if is_grpc else "http",
        url,
        _headers(variables),
        variables.choice("COMPRESSION", ("gzip", "deflate", "none")) or "none",
        _timeout(variables),
        *map(variables.get, ("CERTIFICATE", "CLIENT_CERTIFICATE", "CLIENT_KEY")),
    )
    if url.scheme == "https":
        _check_certificates(variables, endpoint)
    return endpoint


@dataclass(frozen=True)
class _Variables:
    environment: Mapping[str, str]

    def name(self, setting: str) -> str:
        specific = f"{PREFIX}TRACES_{setting}"
        return specific if self.environment.get(specific, "").strip() else PREFIX + setting

    def get(self, setting: str) -> str | None:
        return self.environment.get(self.name(setting), "").strip() or None

    def choice(self, setting: str, choices: tuple[str, ...]) -> str | None:
        value = self.get(setting)
        if value is not None and value.lower() not in choices:
            raise self.wrong(setting, f"is {value!r}. Set it to one of: {', '.join(choices)}")
        return value and value.lower()

    def wrong(self, setting: str, problem: str) -> InvalidEndpointError:
        return InvalidEndpointError(f"{self.name(setting)} {problem}.")


def _url(variables: _Variables, text: str) -> SplitResult:
    if "://" not in text:
        insecure = (variables.get("INSECURE") or "").lower() == "true"
        text = f"{'http' if insecure else 'https'}://{text}"
    try:
        url = urlsplit(text)
        fits = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        fits = False
    if not fits or not re.fullmatch(r"[!-~]+", text):
        raise variables.wrong("ENDPOINT", "must be a URL such as http://localhost:4318")
    return url


def _headers(variables: _Variables) -> tuple[tuple[str, str], ...]:
    headers = {}
    for place, item in enumerate((variables.get("HEADERS") or "").split(","), 1):
        name, equals, value = (unquote(part).strip() for part in item.partition("="))
        if equals and _HEADER_NAME.fullmatch(name.lower()) and _HEADER_VALUE.fullmatch(value):
            headers[name.lower()] = value
        elif item.strip():  # It is not quoted, since it may be a key.
            raise variables.wrong("HEADERS", f"must list name=value in ASCII; item {place} is not")
    return tuple(headers.items())


def _timeout(variables: _Variables) -> float:
    text = variables.get("TIMEOUT") or "10"
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not number >= 0:
        raise variables.wrong("TIMEOUT", f"must be a number of milliseconds, not {text!r}")
    seconds = number / 1000 if number >= _LEAST_MILLISECONDS else number
    return min(seconds or _LONGEST_TIMEOUT, _LONGEST_TIMEOUT)


def _check_certificates(variables: _Variables, endpoint: Endpoint) -> None:
    context, setting = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), "CERTIFICATE"
    try:
        if endpoint.certificate:
            context.load_verify_locations(endpoint.certificate)
        setting = "CLIENT_CERTIFICATE"
        if endpoint.client_certificate:
            context.load_cert_chain(endpoint.client_certificate, endpoint.client_key, password="")
        elif endpoint.client_key:
            raise variables.wrong("CLIENT_KEY", f"needs {PREFIX}CLIENT_CERTIFICATE beside it")
    except OSError as error:
        key = " with its key" if setting == "CLIENT_CERTIFICATE" else ""
        raise variables.wrong(
            setting,
            f"names {variables.get(setting)}, which cannot be loaded{key}: {error.strerror}. "
            "Name a PEM file that is not encrypted",
        ) from None
