"""Finds API keys, tokens and HTTP credentials by their format. `_KEYS` lists the known formats."""

from binascii import a2b_base64
from collections.abc import Iterator
from re import escape
from typing import NamedTuple

from playhead_exporter.redact.patterns import Pattern
from playhead_exporter.redact.secrets.blobs import long_words
from playhead_exporter.redact.secrets.values import is_opaque, is_placeholder, is_unusual


class _Token(NamedTuple):
    literal: str  # looked for first, which is far cheaper than the pattern
    pattern: Pattern  # its group, if it has one, is the secret


def _key(prefix: str, rest: str) -> _Token:
    """Build the pattern of an API key that starts a word, or follows an escape such as `%20`."""
    start = escape(prefix)
    # The prefix comes before the look-behinds so that the engine can skip ahead to it.
    boundary = (
        rf"(?:(?<![A-Za-z0-9]{start})|(?<=\\[nrt]{start})"
        rf"|(?<=%[0-9A-Fa-f]{{2}}{start})|(?<=\\u[0-9A-Fa-f]{{4}}{start}))"
    )
    return _Token(prefix, Pattern(f"{start}{boundary}(?:{rest})"))


def _within(literal: str, rest: str) -> _Token:
    return _Token(literal, Pattern(escape(literal) + rest))


_KEYS = (
    # OpenAI, Anthropic, OpenRouter, DeepSeek and others; not scikit-learn or a Slovak locale.
    _key(
        "sk-",
        r"(?!learn|SK-)(?=[\w-]{13})"
        r"(?=(?:proj|ant|test|live|fake|svcacct|admin|or|lf)-|[\w-]*?(?:\d|[A-Za-z]{16}|secret|key))"
        r"[\w-]+",
    ),
    _key("sk_", r"(?:live|test)_\w{8,}|[A-Za-z0-9]{32,}"),  # Stripe, ElevenLabs
    _key("rk_", r"(?:live|test)_\w{8,}"),
    _key("whsec_", r"[A-Za-z0-9+/=]{16,}"),
    _key("AIza", r"[\w-]{20,}"),  # Google
    _key("ya29.", r"(?:c\.)?[\w-]{16,}"),
    _key("GOCSPX-", r"[\w-]{16,}"),
    _key("1//0", r"[\w-]{30,}"),
    _key("AKIA", r"[A-Z0-9]{16}(?![A-Za-z0-9])"),  # AWS
    _key("ASIA", r"(?=[A-Z]{0,15}\d)[A-Z0-9]{16}(?![A-Za-z0-9])"),
    _key("ABSK", r"[A-Za-z0-9+/]{100,}=*"),
    _key("bedrock-api-key-", r"[A-Za-z0-9+/]{20,}=*"),
    _key("gh", r"[pousr]_[A-Za-z0-9]{16,}"),  # GitHub
    _key("github_pat_", r"\w{20,}"),
    _key("gl", r"(?:pat|dt|rt|ptt|cbt|oas)-[\w-]{16,}(?:\.\w\w\.\w{9})?"),  # GitLab
    _key("xox", r"[abcdeprs]-[A-Za-z0-9-]{10,}"),  # Slack
    _key("xapp-", r"\d-[A-Za-z0-9-]{10,}"),
    _key("hf_", r"[A-Za-z0-9]{20,}"),  # Hugging Face
    _key("gsk_", r"[A-Za-z0-9]{16,}"),  # Groq
    _key("xai-", r"[A-Za-z0-9]{20,}"),
    _key("pplx-", r"[A-Za-z0-9]{20,}"),  # Perplexity
    _key("csk-", r"[A-Za-z0-9]{30,}"),  # Cerebras
    _key("r8_", r"[A-Za-z0-9]{30,}"),  # Replicate
    _key("nvapi-", r"[\w-]{30,}"),
    _key("tvly-", r"(?:dev-|prod-)?[A-Za-z0-9]{20,}"),  # Tavily
    _key("pcsk_", r"\w{30,}"),  # Pinecone
    _key("lsv2_", r"(?:pt|sk)_\w{20,}"),  # LangSmith
    _key("npm_", r"[A-Za-z0-9]{30,}"),
    _key("pypi-", r"AgE[\w-]{30,}"),
    _key("SG.", r"[\w-]{16,}\.[\w-]{16,}"),  # SendGrid
    _key("dapi", r"[0-9a-f]{32}(?:-\d)?"),  # Databricks
    _key("dop_v1_", r"[0-9a-f]{40,}"),  # DigitalOcean
    _key("shp", r"(?:at|ss|ca|pa)_[0-9a-fA-F]{32}"),  # Shopify
    _key("hvs.", r"[\w-]{24,}"),  # Vault
    _key("AGE-SECRET-KEY-", r"1[A-Z0-9]{50,}"),
    _key("eyJ", r"[\w-]{8,}+\.[\w-]*+\.[\w-]++(?:\.[\w-]{16,}+\.[\w-]{16,})?"),  # JWT and JWE
    _Token("JQQJ99", Pattern(r"\b[A-Za-z0-9]{52}JQQJ99[A-Za-z0-9]{18,30}\b")),  # Azure
    _Token("Q~", Pattern(r"(?<![\w~.-])[\w~.]{3}\dQ~[\w~.-]{31,34}")),  # Microsoft Entra
    _Token(":AA", Pattern(r"(?<!\d)\d{6,12}:AA[\w-]{30,}")),  # Telegram
)

_IN_CONTEXT = (
    _within(
        "-----BEGIN ",
        r"[A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
        r"(?:(?:[^\"'-]|-(?!----)){4,}+-----END [A-Z0-9 ]{1,40}-----"
        # Cut short, or spread over string literals in source code.
        r"|(?:(?:[\s\"']|\\++[nr])*+[A-Za-z0-9+/=]{16,}+)+)",
    ),
    _within("hooks.slack.com/", r"(?:services|workflows|triggers)/(\w+/[\w/]+)"),
    _within("/api/webhooks/", r"\d{6,}/([\w-]{20,})"),  # Discord
    _within("/bot", r"(\d{5,12}(?::|%3[Aa])[\w-]{16,})"),  # Telegram
)

_HASH = r"[\w./+=$,-]"
_HASHES = (
    # As Django and Werkzeug write them, then as `crypt`, passlib and argon2 do.
    _key("pbkdf2_", rf"sha\d+\$\d+\${_HASH}{{20,}}"),
    _key("pbkdf2:", rf"sha\d+(?::\d+)?\${_HASH}{{20,}}"),
    _key("scrypt", rf"(?::\d+:\d+:\d+|\$\d+)\${_HASH}{{20,}}"),
    _key("bcrypt", rf"(?:_sha256)?\$\$2{_HASH}{{50,}}"),
    _key("argon2$", rf"argon2{_HASH}{{30,}}"),
    _key("md5$", r"\w{1,64}\$[0-9a-f]{32}"),
    _within("$2", r"[abxy]?\$\d\d\$[\w./]{53}"),
    *(
        _within(f"${name}", rf"[\w-]{{0,12}}\${_HASH}{{30,}}")
        for name in ("argon2", "scrypt", "pbkdf2", "bcrypt-")
    ),
    *(_within(f"${name}$", rf"{_HASH}{{1,80}}\$[\w./]{{43,}}") for name in "56y"),
    # Django's sessions, and what they hold of the user's password, in JSON or in a pickle.
    _key(".eJ", r"[\w-]++:[0-9A-Za-z]{6}:[\w-]{43}(?![\w-])")._replace(literal=":"),
    *(
        _key(opening, r"(?<![_-]...)[\w-]*+:[0-9A-Za-z]{6}:[\w-]{43}(?![\w-])")._replace(
            literal=":"
        )
        for opening in ("eyJ", "e30")
    ),
    _within("_auth_user_hash", r"(?s:.{1,24}?)([0-9a-f]{64})(?![0-9a-f])"),
)

TOKEN_CUES = tuple(literal for literal, _ in (*_KEYS, *_IN_CONTEXT, *_HASHES))

_SHORTEST_KEY = 12
_LONG_RUN = b"a" * _SHORTEST_KEY
_NO_SPACES = bytes(ord(" ") if chr(code).isspace() else ord("a") for code in range(256))
_KEY_CHARACTERS = bytes(
    ord("a") if chr(code).isalnum() or chr(code) in "_-~" else ord(" ") for code in range(256)
)
_BASE64 = Pattern(r"[\w+/-]*")
_SIGNED_AT = Pattern(r":[0-9A-Za-z]{6}:")

_BEARER = Pattern(r"(?:earer|EARER)(?<=[Bb].{5})(?: +|%20)([\w.~+/|-]{7,}[\w+/-]=*)")
_BASIC = Pattern(r"Basic +([A-Za-z0-9+/]{6,}={0,2})")
_HYPHENATED_PAIR = Pattern(r"[A-Za-z]+(?:[-/][a-z]+)?|[A-Z_]+")
_USERINFO = Pattern(r"://([^\s/:@\"'<>\\?#\[]*+)(?::(?!\d+[?#,])([^\s/\"'<>\\]*))?@")

SCHEME_CUES = ("earer", "EARER", "Basic ", "://")


def find_tokens(text: str) -> Iterator[tuple[int, int]]:
    """Yield the span of each API key, private key and webhook secret."""
    for literal, pattern in _IN_CONTEXT:
        if literal in text:
            for match in pattern.re.finditer(text):
                yield match.span(match.lastindex or 0)
    data = text.encode("ascii", "replace")
    if _LONG_RUN not in data.translate(_KEY_CHARACTERS):
        return
    # No key has a space in it, so only long words need be searched.
    spans = long_words(data.translate(_NO_SPACES), _LONG_RUN)
    words = " ".join(text[start:end] for start, end in spans)
    for literal, pattern in _KEYS:
        if literal in words:
            for match in pattern.re.finditer(text):
                if not _is_inside_base64(text, *match.span()):
                    yield match.span()


def find_hashes(text: str) -> Iterator[tuple[int, int]]:
    """Yield the span of each password hash, and of each of Django's signed sessions."""
    if "$" in text or "_auth_user_hash" in text or _SIGNED_AT.re.search(text):
        for literal, pattern in _HASHES:
            for match in pattern.re.finditer(text) if literal in text else ():
                yield match.span(match.lastindex or 0)


def _is_inside_base64(text: str, start: int, end: int) -> bool:
    """Whether a match is in the middle of base64, where a key's prefix can occur by chance."""
    if start == 0 or text[start - 1] not in "+/_-":
        return False
    before = _BASE64.re.findall(text[max(0, start - 64) : start][::-1])[0]
    after = _BASE64.re.findall(text[end : end + 64])[0]
    around = before + after
    rarer_case = min(sum(map(str.isupper, around)), sum(map(str.islower, around)))
    return len(around) >= 24 and rarer_case >= len(around) / 6


def find_schemes(text: str) -> Iterator[tuple[int, int]]:
    """Yield the span of each Bearer token, Basic credential, and password or token in a URL."""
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
            if match[2] and not is_placeholder(match[2]):
                yield match.span(2)


def basic_password(encoded: str) -> str | None:
    """Return the password in a Basic authentication value, or None if `encoded` is not one."""
    try:
        decoded = a2b_base64(encoded, strict_mode=True).decode()
    except ValueError:
        return None
    user, colon, password = decoded.partition(":")
    # Some services take their key as the user, with no password.
    return (password or user) if colon and decoded.isprintable() else None
