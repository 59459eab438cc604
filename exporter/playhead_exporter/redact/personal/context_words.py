"""Tells the kind of a number (phone, card, SSN or other) from the words before it, or its key."""

from functools import lru_cache

from playhead_exporter.redact.patterns import Pattern

# For character classes. Models and word processors write all of these between digits.
SPACES = r" \u00a0\u2009\u202f"
DASHES = r"\-\u2010-\u2013"

_LOOK_BACK = 48
_FILLER = r"(?:[\s_-]*(?:number|num|no|nr|is|was|me|us|him|her|them|back|at|on|to)){0,4}"
_GAP = r"[\s\"'*:=#.>(]{0,6}$"
_PHONE_WORDS = (
    r"(?:tele|cell|mobile|home|work)?phone|tel|mobile?|cell|fax|whatsapp|sms|msisdn"
    r"|t[eé]l[eé](?:fono?|phone)|telefone|handy"
)
_SSN_WORDS = r"ssn|ss(?= ?#)|itin|soc(?:ial)?[_. -]{0,2}sec(?:urity)?"
_CUES = {
    "phone": Pattern(
        rf"(?i)(?<![a-z])(?:(?:{_PHONE_WORDS}|dial){_FILLER}"
        rf"|(?:call|ring|text|reach(?:ed)?|contact) (?:me|us|him|her|them|at|on)\b{_FILLER}){_GAP}"
    ),
    "card": Pattern(rf"(?i)(?<![a-z])(?:(?:master)?card|visa|maestro|pan|cc){_FILLER}{_GAP}"),
    "ssn": Pattern(rf"(?i)(?<![a-z])(?:{_SSN_WORDS}){_FILLER}{_GAP}"),
    "other": Pattern(
        r"(?i)(?<![a-z])(?:order|invoice|flight|ticket|booking|reservation|tracking|confirmation"
        r"|ref|reference|id|sku|serial|part|model|version|build|isbn|case|account|transaction)"
        rf"(?:[\s_-]*(?:number|num|no|nr|code|is)){{0,2}}{_GAP}"
    ),
}
_ID_BEFORE = Pattern(rf"(?:\w[{DASHES}]|#)$")
_LETTER = Pattern("[A-Za-z]")
_HUMP = Pattern(r"(?<=[a-z])(?=[A-Z])")
_ENDING = r"(?:[_. -]?(?:number|num|no|nr))?s?[_. -]?\d?\]?$"
_NAMES = {
    "phone": Pattern(rf"(?<![a-z])(?:{_PHONE_WORDS}){_ENDING}"),
    "card": Pattern(rf"(?<![a-z])(?:(?:credit|debit)?card|pan|cc){_ENDING}"),
    "ssn": Pattern(rf"(?<![a-z])(?:{_SSN_WORDS}){_ENDING}"),
}


def has_cue(kind: str, text: str, start: int) -> bool:
    """Whether the words before `start` announce a number of `kind`: phone, card, ssn or other."""
    if not _LETTER.re.search(text, max(0, start - 7), start):  # a table of numbers has no words
        return False
    return bool(_CUES[kind].re.search(text, max(0, start - _LOOK_BACK), start))


def is_another_number(text: str, start: int) -> bool:
    """Whether what precedes `start` marks the number as an id, as in `A-`, `#` or "order"."""
    is_id = _ID_BEFORE.re.search(text, max(0, start - 2), start)
    return bool(is_id) or has_cue("other", text, start)


def kind_named(name: str) -> str | None:
    """Return the kind of personal data that a key such as `homePhone` or `card_number` suggests."""
    return _kind_named(name[-_LOOK_BACK:])


@lru_cache(maxsize=2048)
def _kind_named(name: str) -> str | None:
    words = _HUMP.re.sub("_", name).lower()
    return next((kind for kind, pattern in _NAMES.items() if pattern.re.search(words)), None)
