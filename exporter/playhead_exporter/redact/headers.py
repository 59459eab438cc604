"""Redaction of HTTP headers."""

from collections.abc import Iterable

from playhead_exporter.redact.credentials import Credentials
from playhead_exporter.redact.markers import CREDENTIAL
from playhead_exporter.redact.names import Secrecy, secrecy_in_header
from playhead_exporter.redact.scanner import Scanner
from playhead_exporter.redact.urls import redact_url

_URL_HEADERS = frozenset({"location", "content-location", "referer", "operation-location"})


def learn_headers(scanner: Scanner, pairs: Iterable[tuple[str, str]]) -> None:
    learnt_from = scanner.clean.learnt_from
    for name, value in pairs:
        if secrecy_in_header(name) and (name, value) not in learnt_from:
            _by_name(name, value, scanner.credentials)
            scanner.clean.add(learnt_from, (name, value))


def redact_headers(scanner: Scanner, pairs: list[tuple[str, str]]) -> list[tuple[str, str]]:
    clean = scanner.clean.headers
    result = [pair if pair in clean else _redacted(scanner, pair, clean) for pair in pairs]
    return pairs if result == pairs else result


def _redacted(
    scanner: Scanner, pair: tuple[str, str], clean: set[tuple[str, str]]
) -> tuple[str, str]:
    name, value = pair
    value = scanner.under(name, _by_name(name, value, scanner.credentials))
    value = redact_url(scanner, value) if name.lower() in _URL_HEADERS else scanner.text(value)
    if value == pair[1]:
        scanner.clean.add(clean, pair)
    return name, value


def _by_name(name: str, value: str, credentials: Credentials) -> str:
    secrecy = secrecy_in_header(name)
    if secrecy is None:
        return value
    redacted = credentials.under_name(value, secrecy)
    if secrecy is Secrecy.AUTHORIZATION and CREDENTIAL not in redacted:
        return credentials.under_name(value, Secrecy.ALWAYS)  # an unknown scheme, or none
    return redacted
