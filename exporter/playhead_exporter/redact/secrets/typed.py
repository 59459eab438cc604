"""Secrets that a person types at a prompt. They are kept process-wide, as they outlive a run."""

from playhead_exporter.redact.patterns import Pattern
from playhead_exporter.redact.secrets.names import secrecy_of
from playhead_exporter.redact.secrets.values import is_placeholder, is_unusual

_COLOUR = Pattern(r"\x1b\[[\d;]*m|[\x01\x02]")
_LETTER = Pattern(r"[A-Za-z]")
# The name ends the prompt, apart from what it is for: "Password for ann (hidden): ".
_ENDING = r"(?:\W*$| *[(\[]| (?:for|of|to|from|on|again|here|now|please|below|or)\b)"
_CERTAIN = Pattern(
    r"(?i)(?:pass ?(?:word|phrase|code)|passwd|passwort|secret|\b(?:pwd?|pin|otp|cvv|cvc)"
    r"|(?:api|access|secret|private|licen[sc]e|encryption)[ _-]?key"
    r"|(?:api|access|auth|bearer|bot|refresh|session|github|gitlab|slack|hf)[ _-]?token"
    rf"|(?:2fa|mfa|pin|one-time|security|verification|recovery) code){_ENDING}"
)
_DOUBTFUL = Pattern(rf"(?i)(?<![a-z])(?:key|token|credentials?){_ENDING}")
_ABOUT_A_SECRET = Pattern(
    r"(?i)\by(?:es)?/no?\b|^\W*\d+[.)]|\b(?:path|file|name|length|hint|how (?:many|long))\b"
    r".*(?:pass|key|token|secret)"
)
_CHOICES = ("y", "n", "yes", "no")

_SHORTEST, _MAX_VALUES = 4, 64
# Redacting these words would make a model's reply unreadable in a replay.
_PROTOCOL_WORDS = ("user", "system", "assistant", "tool", "role", "content", "text", "name", "type")


class _Typed:
    secrets: tuple[str, ...] = ()


def is_secret_answer(prompt: str, answer: str) -> bool:
    """Whether a prompt asked for a password or a key, and this answer is one."""
    lines = _COLOUR.re.sub("", prompt[-400:]).splitlines()
    question = next(filter(_LETTER.re.search, reversed(lines)), "")
    if _ABOUT_A_SECRET.re.search(question) or answer.strip().lower() in _CHOICES:
        return False
    if _CERTAIN.re.search(question):
        return True
    return bool(_DOUBTFUL.re.search(question)) and is_unusual(answer.strip(), 12)


def remember_typed(secret: str) -> None:
    """Make every redactor in this process remove `secret`, even if it is an ordinary word."""
    secret = secret.strip()
    if len(secret) < _SHORTEST or is_placeholder(secret) or secret in _Typed.secrets:
        return
    is_a_name = secret.isalpha() and secret.islower() and len(secret) <= 10 and secrecy_of(secret)
    if not is_a_name and secret not in _PROTOCOL_WORDS:
        _Typed.secrets = (*_Typed.secrets, secret)[-_MAX_VALUES:]


def typed_secrets() -> tuple[str, ...]:
    """Return the typed secrets, as the same tuple until another is typed."""
    return _Typed.secrets
