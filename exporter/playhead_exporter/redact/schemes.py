"""Credentials introduced by a scheme: `Bearer x`, `Basic x`, and `postgres://user:x@host`."""

from binascii import a2b_base64
from collections.abc import Iterator

from playhead_exporter.redact.patterns import Pattern
from playhead_exporter.redact.values import is_opaque, is_stand_in, is_unusual

_BEARER = Pattern(r"(?:earer|EARER)(?<=[Bb].{5})(?: +|%20)([\w.~+/|-]{7,}[\w+/-]=*)")
_BASIC = Pattern(r"Basic +([A-Za-z0-9+/]{6,}={0,2})")
_HYPHENATED_PAIR = Pattern(r"[A-Za-z]+(?:[-/][a-z]+)?|[A-Z_]+")
_USERINFO = Pattern(r"://([^\s/:@\"'<>\\?#\[]*+)(?::(?!\d+[?#,])([^\s/\"'<>\\]*))?@")

SCHEME_CUES = ("earer", "EARER", "Basic ", "://")


def find_schemes(text: str) -> Iterator[tuple[int, int]]:
    if "earer" in text or "EARER" in text:
        for match in _BEARER.re.finditer(text):
            value = match[1]
            if is_opaque(value) or (is_unusual(value) and not _HYPHENATED_PAIR.re.fullmatch(value)):
                yield match.span(1)
    if "Basic " in text:
        for match in _BASIC.re.finditer(text):
            if basic_password(match[1]) is not None:
                yield match.span(1)
    if "@" in text and "://" in text:
        for match in _USERINFO.re.finditer(text):
            if is_opaque(match[1]):
                yield match.span(1)
            if match[2] and not is_stand_in(match[2]):
                yield match.span(2)


def basic_password(encoded: str) -> str | None:
    """The password in the value of Basic authentication, if `encoded` is such a value."""
    try:
        decoded = a2b_base64(encoded, strict_mode=True).decode()
    except ValueError:
        return None
    user, colon, password = decoded.partition(":")
    # Some services take their key as the user, with no password.
    return (password or user) if colon and decoded.isprintable() else None
