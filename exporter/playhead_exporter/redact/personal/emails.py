"""Finds email addresses."""

import re
from collections.abc import Iterator

from playhead_exporter.redact.patterns import Pattern

# Letters of scripts that put spaces between words. In others an address would swallow its sentence.
_LETTERS = r"A-Za-z0-9\u00c0-\u00d6\u00d8-\u00f6\u00f8-\u052f"
# Matched backwards from the @.
_LOCAL = Pattern(rf"[{_LETTERS}_+-](?:[{_LETTERS}_+.-]|'(?=[A-Za-z])(?<=[A-Za-z]'))*")
# A capital after the last label starts a new word, as when a stream's items are joined.
_DOMAIN = Pattern(
    rf"(?:[{_LETTERS}][{_LETTERS}-]{{0,62}}+\.){{1,8}}"
    r"(xn--[a-z0-9]{2,20}|[A-Z]?[a-z]{2,24}|[A-Z]{2,24}|[\u0430-\u044f]{2,6})(?![a-z])"
)
_STRING_PREFIX = Pattern(r"^[bfru]{1,2}'")
_AUTHORITY = Pattern(r"://(?:[^\s/@:]*:)?$")
_REMOTE_PATH = Pattern(r":(?:[/~]|[\w.-]+/|[\w-]+\.git)")
_SCALE = Pattern(r"\d(?:(?:\.\d+)?x)?\.")
_VERSION = Pattern(r"v?\d+\.(?:\d|x)")
_FILE_TYPES = (
    "png|jpg|jpeg|gif|svg|webp|avif|ico|css|js|mjs|ts|tsx|jsx|json|yaml|yml|toml|txt|html|pdf"
    "|csv|gz|tgz|whl|service|socket|timer"
)
_FILE = Pattern(f"(?i){_FILE_TYPES}")
_LONGEST_LOCAL = 128


def find_emails(text: str) -> Iterator[tuple[int, int]]:
    at = -1
    while (at := text.find("@", at + 1)) >= 0:
        domain = _DOMAIN.re.match(text, at + 1)
        local = domain and _LOCAL.re.match(text[max(0, at - _LONGEST_LOCAL) : at][::-1])
        if not domain or not local:
            continue
        name = local[0].partition("..")[0].rstrip(".+-")[::-1]
        if text.startswith("'", domain.end()):  # b'ann@shop.com'
            name = _STRING_PREFIX.re.sub("", name)
        start, end = at - len(name), domain.end()
        if name and _FILE.re.fullmatch(domain[1]):  # ann@shop.com.pdf
            domain = _DOMAIN.re.match(text, at + 1, domain.start(1) - 1)
            if not domain or _FILE.re.fullmatch(domain[1]):
                continue
            end = domain.end()
        if name and not _is_something_else(text, start, name, domain):
            yield start, end


def _is_something_else(text: str, start: int, name: str, domain: re.Match[str]) -> bool:
    """Whether a match is a Git remote, a file such as `icon@2x`, a version, or a URL's user."""
    return bool(
        name == "git"
        or _SCALE.re.match(domain[0])
        or _VERSION.re.match(domain[0])
        or _REMOTE_PATH.re.match(text, domain.end(), domain.end() + 100)
        or _AUTHORITY.re.search(text, max(0, start - 100), start)
    )
