"""Decides whether a value looks like a secret, and which part of it is one."""

from playhead_exporter.redact.markers import MARKER
from playhead_exporter.redact.patterns import Pattern
from playhead_exporter.redact.secrets.names import Secrecy

_PLACEHOLDER = Pattern(
    r"\s*|\*+|\.\.\.|(?i:none|null|true|false|undefined)|\$[A-Z_]+|%s|%\(\w+\)s|%[A-Z_]+%"
    r"|\$?\{\{?[\w .:\[\]'\"()-]{0,80}\}\}?(?<!\"\})|\$\([^()]{1,80}\)|<[\w .-]{1,60}>"
)
_PATH = Pattern(r"(?:~|\.\.?)/.*|/[a-z_.-]+(?:/[\w.-]*)*|[A-Z]:\\.*")
_NOT_A_TOKEN = Pattern(r"0x[0-9a-fA-F]{40}|https?://.*|<.*>|\d{4}-\d\d-\d\d[T\d:.+Z-]*|(?i:your).*")
_LETTER = Pattern(r"[A-Za-z]")
_DIGIT_OR_SYMBOL = Pattern(r"[\d!@#$%^&*+=]")
_DIGIT = Pattern(r"\d")
_SPACE = Pattern(r"\s")
_HUMP = Pattern(r"[a-z][A-Z]")
_LONG_RUN = Pattern(r"[A-Za-z0-9]{8}")
_SCHEME = Pattern(r"(?i:bearer|basic|token|digest|negotiate|ntlm|api-?key|key|bot|aws4-\S+) +")
_COOKIE_PAIR = Pattern(r"(?:^|;)\s*[^\s=;]+=\"?([^;\"]*)")

_COMMON = (
    "a an the and or but so then if else not is are was be to of for with in on from as by you "
    "your it its this that which when will can must should option flag argument await lambda"
)
COMMON_WORDS = frozenset(_COMMON.split())
"""Words that, unquoted in a password's position, show that the text is only prose or code."""


def is_placeholder(value: str) -> bool:
    """Whether a value is only a placeholder for a secret, as `${API_KEY}` and `***` are."""
    return bool(MARKER.fullmatch(value) or _PLACEHOLDER.re.fullmatch(value))


def is_unusual(value: str, shortest: int = 8) -> bool:
    """Whether a value has `shortest` characters or more, and is no plain word, number or path."""
    if len(value) < shortest or _NOT_A_TOKEN.re.fullmatch(value) or _PATH.re.fullmatch(value):
        return False
    if _SPACE.re.search(value):
        return False
    if not _LETTER.re.search(value):
        return len(value) >= 16 and value.isdigit()
    return len(value) >= 16 or bool(_DIGIT_OR_SYMBOL.re.search(value)) or _has_mixed_case(value)


def is_opaque(value: str) -> bool:
    """Whether a value looks randomly generated."""
    return (
        is_unusual(value, 16)
        and bool(_LONG_RUN.re.search(value))
        and (bool(_DIGIT.re.search(value)) or _has_mixed_case(value))
    )


def _has_mixed_case(value: str) -> bool:
    sample = value[:64]
    return len(_HUMP.re.findall(sample)) >= max(3, len(sample) / 6)


def secret_parts(value: str, secrecy: Secrecy) -> list[tuple[int, int]]:
    """Return the (start, end) ranges of `value` to remove, given how secret its name suggests."""
    if secrecy in (Secrecy.COOKIE, Secrecy.SET_COOKIE) and "=" in value.rstrip("="):
        pairs = list(_COOKIE_PAIR.re.finditer(value))
        if secrecy is Secrecy.SET_COOKIE:
            del pairs[1:]
        return [pair.span(1) for pair in pairs if not is_placeholder(pair[1])]
    # The scheme stays, since in replay the agent writes it before the marker that it was given.
    scheme = None if secrecy is Secrecy.PASSWORD else _SCHEME.re.match(value)
    start = scheme.end() if scheme else 0
    if scheme and secrecy is Secrecy.AUTHORIZATION:
        secrecy = Secrecy.ALWAYS
    return [(start, len(value))] if _is_secret(value[start:], secrecy) else []


def _is_secret(value: str, secrecy: Secrecy) -> bool:
    if is_placeholder(value):
        return False
    match secrecy:
        case Secrecy.PASSWORD | Secrecy.ALWAYS | Secrecy.PARAMETER:
            return True
        case Secrecy.WORD:
            return not (_SPACE.re.search(value) or _PATH.re.fullmatch(value))
        case Secrecy.PIN:
            return value.isdigit() and 4 <= len(value) <= 8
        case Secrecy.CARD_CODE:
            return value.isdigit() and 3 <= len(value) <= 4
        case Secrecy.OPAQUE:
            return is_opaque(value)
        case _:
            return is_unusual(value, 7)
