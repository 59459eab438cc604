"""Reads the standard `OTEL_EXPORTER_OTLP_*` variables, which say where and how to send spans.

OpenTelemetry's own parsing is not used. Its only public part is `parse_env_headers`, which skips a
malformed header and prints it in a warning, including any API key.
"""

import base64
import contextlib
import math
import re
import ssl
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal
from urllib.parse import SplitResult, parse_qsl, unquote, urlsplit

from playhead_exporter.errors import PlayheadError

PREFIX = "OTEL_EXPORTER_OTLP_"

_GRPC_PORT = 4317
# gRPC's own names for a server. In `dns:4317` and `unix:4317`, the first word is a host.
_GRPC_TARGET = re.compile(r"(?:unix|unix-abstract|dns):(?![0-9]*$)")
_VALID_GRPC_TARGET = re.compile(
    r"(?:unix:(?:///|(?!//))|unix-abstract:)[^?#]*[^?#/]|dns:(?://[^/@?#]*/|/)?[^/@?#]+"
)
_OTLP_EXPORTERS = frozenset({"otlp", "otlp_proto_grpc", "otlp_proto_http"})
_HEADER_NAME = re.compile(r"[0-9a-z_.-]+")
_HEADER_VALUE = re.compile(r"[ -~]*")
# The specification counts a timeout in milliseconds, and Python's SDK in seconds. A number
# below this is read as seconds.
_MIN_MILLISECONDS = 100
_MAX_TIMEOUT = 3600.0
# A segment of a URL's path may be a key if it is this long.
_MIN_KEY_IN_PATH = 12


class InvalidEndpointError(PlayheadError, ValueError):
    """An `OTEL_EXPORTER_OTLP_*` variable has an invalid value."""


@dataclass(frozen=True)
class Endpoint:
    """An OTLP receiver, and the settings for sending to it. The certificates are paths."""

    protocol: Literal["grpc", "http"]
    url: SplitResult = field(repr=False)
    grpc_target: str | None
    """A `unix:` or `dns:` target as it was written, which gRPC gets in place of `address`."""
    tls: bool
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
        """Name the receiver, without the parts of a URL that may hold a secret."""
        return self.grpc_target or f"{self.url.scheme}://{self.address}"

    def secrets(self, more_headers: Iterable[str] = ()) -> set[str]:
        """Return every string in the URL, the headers and `more_headers` that may be a secret."""
        found = {value for _, value in parse_qsl(self.url.query)}
        if not self.grpc_target:
            found |= {part for part in self.url.path.split("/") if len(part) >= _MIN_KEY_IN_PATH}
        for value in (*dict(self.headers).values(), *more_headers):
            scheme, _, token = value.partition(" ")
            found.add(token.strip() if token and scheme.lower() in ("basic", "bearer") else value)
            if scheme.lower() == "basic":
                with contextlib.suppress(ValueError):
                    found.update(base64.b64decode(token).decode().split(":", 1))
        return found - {""}


def endpoint_from(environment: Mapping[str, str]) -> Endpoint | None:
    """Return the endpoint that the variables describe, or None if none is set or sending is off.

    Raises InvalidEndpointError.
    """
    variables = _Variables(environment)
    named = environment.get("OTEL_TRACES_EXPORTER", "").strip().lower() or "otlp"
    exporters = _OTLP_EXPORTERS.intersection(name.strip() for name in named.split(","))
    disabled = environment.get("OTEL_SDK_DISABLED", "").strip().lower() == "true"
    if disabled or not exporters or not (text := variables.get("ENDPOINT")):
        return None
    insecure = (variables.get("INSECURE") or "").lower() == "true"
    target = text if _GRPC_TARGET.match(text) else None
    url = _target_url(variables, target) if target else _url(variables, text, insecure)
    protocol = variables.choice("PROTOCOL", ("grpc", "http/protobuf", "http/json"))
    if protocol is None and "otlp" not in exporters:
        protocol = "grpc" if "otlp_proto_grpc" in exporters else "http/protobuf"
    looks_like_grpc = target or "://" not in text or url.port == _GRPC_PORT
    is_grpc = protocol == "grpc" if protocol else looks_like_grpc
    if target and not is_grpc:
        raise variables.invalid("ENDPOINT", f"is a gRPC target, so set {PREFIX}PROTOCOL=grpc")
    if not is_grpc and variables.name("ENDPOINT") == f"{PREFIX}ENDPOINT":
        url = url._replace(path=f"{url.path.removesuffix('/')}/v1/traces")
    endpoint = Endpoint(
        "grpc" if is_grpc else "http",
        url,
        target,
        not insecure if target else url.scheme == "https",
        _headers(variables),
        variables.choice("COMPRESSION", ("gzip", "deflate", "none")) or "none",
        _timeout(variables),
        *map(variables.get, ("CERTIFICATE", "CLIENT_CERTIFICATE", "CLIENT_KEY")),
    )
    if endpoint.tls:
        _check_certificates(variables, endpoint)
    return endpoint


@dataclass(frozen=True)
class _Variables:
    """Looks up a setting such as "TIMEOUT". Its `TRACES_` variable wins over the general one."""

    environment: Mapping[str, str]

    def name(self, setting: str) -> str:
        specific = f"{PREFIX}TRACES_{setting}"
        return specific if self.environment.get(specific, "").strip() else PREFIX + setting

    def get(self, setting: str) -> str | None:
        return self.environment.get(self.name(setting), "").strip() or None

    def choice(self, setting: str, choices: tuple[str, ...]) -> str | None:
        value = self.get(setting)
        if value is not None and value.lower() not in choices:
            raise self.invalid(setting, f"is {value!r}. Set it to one of: {', '.join(choices)}")
        return value and value.lower()

    def invalid(self, setting: str, problem: str) -> InvalidEndpointError:
        return InvalidEndpointError(f"{self.name(setting)} {problem}.")


def _target_url(variables: _Variables, target: str) -> SplitResult:
    if not _VALID_GRPC_TARGET.fullmatch(target) or not re.fullmatch(r"[!-~]+", target):
        raise variables.invalid(
            "ENDPOINT", "must be a gRPC target such as unix:///run/otlp.sock or dns:///host:4317"
        )
    scheme, _, path = target.partition(":")
    return SplitResult(scheme, "", path, "", "")


def _url(variables: _Variables, text: str, insecure: bool) -> SplitResult:
    if "://" not in text:
        text = f"{'http' if insecure else 'https'}://{text}"
    try:
        url = urlsplit(text)
        is_valid = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        is_valid = False
    if not is_valid or not re.fullmatch(r"[!-~]+", text):
        raise variables.invalid("ENDPOINT", "must be a URL such as http://localhost:4318")
    return url


def _headers(variables: _Variables) -> tuple[tuple[str, str], ...]:
    headers = {}
    for index, item in enumerate((variables.get("HEADERS") or "").split(","), 1):
        name, equals, value = (unquote(part).strip() for part in item.partition("="))
        if equals and _HEADER_NAME.fullmatch(name.lower()) and _HEADER_VALUE.fullmatch(value):
            headers[name.lower()] = value
        elif item.strip():  # It is not quoted, since it may be a key.
            raise variables.invalid(
                "HEADERS", f"must list name=value in ASCII; item {index} is not"
            )
    return tuple(headers.items())


def _timeout(variables: _Variables) -> float:
    text = variables.get("TIMEOUT") or "10"
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not number >= 0:
        raise variables.invalid("TIMEOUT", f"must be a number of milliseconds, not {text!r}")
    seconds = number / 1000 if number >= _MIN_MILLISECONDS else number
    return min(seconds or _MAX_TIMEOUT, _MAX_TIMEOUT)


def _check_certificates(variables: _Variables, endpoint: Endpoint) -> None:
    context, setting = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), "CERTIFICATE"
    try:
        if endpoint.certificate:
            context.load_verify_locations(endpoint.certificate)
        setting = "CLIENT_CERTIFICATE"
        if endpoint.client_certificate:
            context.load_cert_chain(endpoint.client_certificate, endpoint.client_key, password="")
        elif endpoint.client_key:
            raise variables.invalid("CLIENT_KEY", f"needs {PREFIX}CLIENT_CERTIFICATE beside it")
    except OSError as error:
        key = " with its key" if setting == "CLIENT_CERTIFICATE" else ""
        raise variables.invalid(
            setting,
            f"names {variables.get(setting)}, which cannot be loaded{key}: {error.strerror}. "
            "Name a PEM file that is not encrypted",
        ) from None
