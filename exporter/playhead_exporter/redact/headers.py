"""Redaction of HTTP headers."""

from collections.abc import Iterable

from playhead_exporter.redact.credentials import Credentials
from playhead_exporter.redact.markers import CREDENTIAL
from playhead_exporter.redact.names import Secrecy, secrecy_in_header
from playhead_exporter.redact.scanner import Scanner
from playhead_exporter.redact.urls import redact_url

_URL_HEADERS = frozenset({"location", "content-location", "referer", "operation-location"})


def learn_headers(pairs: Iterable[tuple[str, str]], credentials: Credentials) -> None:
    for name, value in pairs:
        _by_name(name, value, credentials)


def redact_headers(scanner: Scanner, pairs: list[tuple[str, str]]) -> list[tuple[str, str]]:
    result = []
    for name, value in pairs:
        value = scanner.under(name, _by_name(name, value, scanner.credentials))
        is_url = name.lower() in _URL_HEADERS
        result.append((name, redact_url(scanner, value) if is_url else scanner.text(value)))
    return pairs if result == pairs else result


def _by_name(name: str, value: str, credentials: Credentials) -> str:
    secrecy = secrecy_in_header(name)
    if secrecy is None:
        return value
    redacted = credentials.under_name(value, secrecy)
    if secrecy is Secrecy.AUTHORIZATION and CREDENTIAL not in redacted:
        return credentials.under_name(value, Secrecy.ALWAYS)  # an unknown scheme, or none
    return redacted
