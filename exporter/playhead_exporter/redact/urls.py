"""Redaction of URLs and their queries."""

from urllib.parse import quote, quote_plus, unquote_plus

from playhead_exporter.redact.markers import CREDENTIAL
from playhead_exporter.redact.names import secrecy_in_query
from playhead_exporter.redact.patterns import Pattern
from playhead_exporter.redact.scanner import Scanner

_PARAMETER = Pattern(r"(?<=[?&#])([^=&#?]*+)=([^&#]*)")
# With no password beside it, the user is the credential.
_LONE_USER = Pattern(r"^(https?://)[^/?#:@]+(?=:?@)")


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
    """Redacts the decoded value of a query's parameter."""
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
    """Encodes `value` as the client did `original`, which is how it will in replay."""
    safe = "".join(character for character in "/:?=@,;!$'()*" if character in original)
    encode = quote if "%20" in original else quote_plus
    return encode(value.encode("utf-8", "replace"), safe)
