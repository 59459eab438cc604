"""Redacts HTTP headers, URLs and query strings."""

from collections.abc import Iterable
from urllib.parse import quote, quote_plus, unquote_plus

from playhead_exporter.redact.content.scanner import Scanner
from playhead_exporter.redact.markers import CREDENTIAL, MARKER, SHAPED_MARKER
from playhead_exporter.redact.patterns import Pattern
from playhead_exporter.redact.secrets.detector import SecretDetector
from playhead_exporter.redact.secrets.names import Secrecy, secrecy_in_header, secrecy_in_query

_URL_HEADERS = frozenset({"location", "content-location", "referer", "operation-location"})
_PARAMETER = Pattern(r"(?<=[?&#])([^=&#?]*+)=([^&#]*)")
# With no password beside it, the user is the credential.
_LONE_USER = Pattern(r"^(https?://)[^/?#:@]+(?=:?@)")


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


def _by_name(name: str, value: str, credentials: SecretDetector) -> str:
    secrecy = secrecy_in_header(name)
    if secrecy is None:
        return value
    redacted = credentials.under_name(value, secrecy)
    if secrecy is Secrecy.AUTHORIZATION and not MARKER.search(redacted):
        return credentials.under_name(value, Secrecy.ALWAYS)  # an unknown scheme, or none
    return redacted


def redact_url(scanner: Scanner, url: str) -> str:
    result = _LONE_USER.re.sub(rf"\1{CREDENTIAL}", url) if "@" in url else url
    if "=" in result:
        result = _PARAMETER.re.sub(lambda pair: _parameter(pair[1], pair[2], scanner), result)
    result = scanner.text(result)
    return url if result == url else result


def redact_query(scanner: Scanner, pairs: list[tuple[str, str]]) -> list[tuple[str, str]]:
    result = [(scanner.text(name), _decoded(name, value, scanner)) for name, value in pairs]
    return pairs if result == pairs else result


def _decoded(name: str, value: str, scanner: Scanner) -> str:
    """Redact the decoded value of a query parameter."""
    secrecy = secrecy_in_query(name, certain=True)
    if secrecy:
        value = scanner.credentials.under_name(value, secrecy)
    return scanner.text(scanner.under(name, value))


def _parameter(name: str, encoded: str, scanner: Scanner) -> str:
    value = unquote_plus(encoded, errors="surrogateescape")
    redacted = _decoded(unquote_plus(name), value, scanner)
    if redacted is value:
        return f"{name}={encoded}"
    return f"{name}={_encoded_like(encoded, redacted)}"


def _encoded_like(original: str, value: str) -> str:
    """Percent-encode `value` in the style of `original`, to match the request in a replay."""
    safe = "".join(character for character in "/:?=@,;!$'()*" if character in original)
    if SHAPED_MARKER.re.search(value):
        safe += "[]:"  # Once encoded, it would be taken for a new secret, and lose its shape.
    encode = quote if "%20" in original else quote_plus
    return encode(value.encode("utf-8", "replace"), safe)
