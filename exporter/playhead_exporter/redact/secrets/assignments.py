"""Finds values assigned to secret names in text: `name=value`, `"name": "value"`, `--name value`.

The hard part is source code and prose, where the same names are followed by harmless things.
"""

from collections.abc import Iterator
from re import Match

from playhead_exporter.redact.markers import MARKER
from playhead_exporter.redact.patterns import Pattern
from playhead_exporter.redact.secrets.names import Secrecy, secrecy_in_query, secrecy_of
from playhead_exporter.redact.secrets.values import is_opaque, is_unusual, secret_parts

_Found = tuple[int, int, Secrecy]

_STEMS = (
    *("key", "token", "secret", "pass", "pwd", "pin", "auth", "cookie", "credential"),
    *("bearer", "jwt", "sig", "code", "sess"),
)
_REST_OF_NAME = (
    r"[\w-]{0,24}+(?P<quote>\\{0,15}[\"']\]?|\*\*)?"
    r"(?P<separator>[ \t]{0,40}+(?:=>|:=|=(?!=)|:(?!:)(?:\*\*(?= ))?)[ \t]{0,40}+"
    r"|>|(?<=[\"'])(?:, ?|\r\n\r\n)|(?P<space> )(?=[^\s-]))"
)
# The last alternative would match most prose, so it is tried only where the text has a flag.
_NAME_ENDS = {
    flags: [(stem, Pattern(stem + _REST_OF_NAME + ending)) for stem in _STEMS]
    for flags, ending in ((True, ""), (False, "(?(space)(?!))"))
}
_REVERSED_NAME = Pattern(r"(?:(?![nrt]\\)[\w.-])*(?: (?:ipa|terces|ssecca)\b)?")
_OPENING_QUOTE = Pattern(r"(?:(?:Secret)?[Ss]tr ?= ?|SecretStr\(|\[)?[bru]?(\\{0,15})([\"'`])")
_BARE_UNIT = rf"(?:{MARKER.pattern}|\$?\{{[\w.]*\}}|[^\s\"'`&;,<>()\[\]{{}}\\])"
# A value is judged by its start. Reading each to its end would take quadratic time on
# "pin:pin:pin:...", where every name is followed by the whole of the rest.
_JUDGED = 128
_BARE = Pattern(f"{_BARE_UNIT}{{1,{_JUDGED}}}+")
_BARE_REST = Pattern(f"{_BARE_UNIT}++")
_TO_SPACE = Pattern(r"[^\s\"'`\\]++")
_TO_LINE_END = Pattern(r"[^\r\n\"'\\]{0,8192}+")
_COOKIE_NAME = Pattern(r"[^\s=;]{1,100}+=")
_TO_TAG = Pattern(r"[^<>\r\n]*+(?=</)")
_SCHEME = Pattern(r"(?i:bearer|basic|token|negotiate|ntlm|api-?key|key|bot) +")
_IDENTIFIER = Pattern(r"[A-Za-z_][\w.]*")
_VARIABLE = Pattern(r"[A-Za-z_]+\d?|[A-Za-z_]\w*(?:\.[A-Za-z_]+\d?)+!?")
_SECRET_VARIABLE = Pattern(r"(?i)[a-z_]*(?:key|token|secret|pass(?:word)?|pwd?|auth)\d?")
_ATTRIBUTE = Pattern(r"(?:self|this|os|args|process|env|config|settings|request|req)\.[\w.]+")
_DESCRIPTION = Pattern(
    r"(?i)str|string|bytes|text|int|bool|boolean|any|secretstr|required|optional|missing|invalid"
    r"|incorrect|wrong|expired|hidden|redacted|unchanged|unknown|yes|no|ok|\w*(?:key|token|password)"
)
_LINE_END = Pattern(r"[ \t]*(?:[\r\n]|\\+[rn]|\Z)")
_LINE_START = Pattern(r"(?:\A|[\r\n]|\\n)[ \t]*(?:- |export )?\Z")
_LOOK_BACK = 80
_WRITTEN_FREELY = (Secrecy.PASSWORD, Secrecy.ALWAYS, Secrecy.WORD)

ASSIGNMENT_CUES = ("--", "=", ":", ">", "(")


def find_assignments(text: str, lower: str) -> Iterator[_Found]:
    """Yield (start, end, secrecy) for each secret. `lower` is `text` lower-cased, equally long."""
    if not any(map(text.__contains__, ASSIGNMENT_CUES)):
        return
    for stem, pattern in _NAME_ENDS["--" in text]:
        if stem not in lower:
            continue
        position = 0
        while match := pattern.re.search(lower, position):
            parts, position = _read_assignment(text, lower, match)
            yield from parts


def _read_assignment(text: str, lower: str, match: Match[str]) -> tuple[list[_Found], int]:
    """Return the secrets assigned to the name whose ending is `match`, and where to search next."""
    behind = lower[max(0, match.start() - _LOOK_BACK) : match.start()]
    name_start = match.start() - len(_REVERSED_NAME.re.findall(behind[::-1])[0])
    name = text[name_start : match.start("quote" if match["quote"] else "separator")]
    before = text[max(0, name_start - _LOOK_BACK) : name_start]
    in_query = match["separator"] == "=" and before.endswith(("?", "&", "&amp;"))
    secrecy = secrecy_in_query(name, certain=False) if in_query else secrecy_of(name)
    value = secrecy and _find_value(text, match, name, before, secrecy)
    if not secrecy or not value:
        return [], match.end()
    start, end = value
    parts = secret_parts(text[start:end], secrecy)
    found = [(start + left, start + right, secrecy) for left, right in parts]
    return found, end if found else match.end()


def _find_value(
    text: str, match: Match[str], name: str, before: str, secrecy: Secrecy
) -> tuple[int, int] | None:
    """Return the span of the value after a secret name, unless it looks like code or prose."""
    separator, start = match["separator"], match.end()
    if separator == ">":
        return _span(_TO_TAG.re.match(text, start)) if before.endswith("<") else None
    if separator == "\r\n\r\n":
        is_form_field = before.endswith('name="')
        return _span(_TO_LINE_END.re.match(text, start)) if is_form_field else None
    if separator == " " and not name.startswith("--"):
        return None
    if match["quote"] and before[:-1].endswith("? "):  # hidden ? "password" : "text"
        return None
    opening = _OPENING_QUOTE.re.match(text, start)
    quoted = _quoted(text, opening, "" if match["quote"] else before) if opening else None
    if separator.startswith(","):
        is_pair = before.rstrip("\\\"'").removesuffix("b").endswith(("(", "["))
        return quoted if is_pair and quoted and _is_generated(text[slice(*quoted)]) else None
    if opening:
        return quoted
    if match["quote"] and match["quote"] != "**":
        return None  # a number, a constant or a variable; a marker here would break JSON
    if secrecy in (Secrecy.COOKIE, Secrecy.SET_COOKIE) and separator.startswith(":"):
        pairs = _TO_LINE_END.re.match(text, start) if _COOKIE_NAME.re.match(text, start) else None
        return _span(pairs)
    bare = _bare(text, start, separator, name, before, secrecy)
    if bare and bare[1] - start >= _JUDGED and secret_parts(text[slice(*bare)], secrecy):
        rest = _BARE_REST.re.match(text, bare[1])
        return start, rest.end() if rest else bare[1]
    return bare


def _quoted(text: str, opening: Match[str], before: str) -> tuple[int, int] | None:
    """Return (start, end) of the value inside quotes, however many times the quotes are escaped."""
    escapes, quote, start = len(opening[1]), opening[2], opening.end()
    is_in_string = before.rpartition("\n")[2].count(quote) % 2 == 1
    if is_in_string and not escapes and text[start : start + 1] in " ),+;.%}]\r\n":
        return None  # the quote closes a string, as in input("Password: ")
    position = start
    while (position := text.find(quote, position)) >= 0:
        content = position
        while content > start and text[content - 1] == "\\":
            content -= 1
        # Each level of nesting doubles the backslashes of the value, and adds its own.
        if (position - content) % (2 * escapes + 2) == escapes:
            if text.find("\n", start, position) < 0:
                return start, position - escapes
            break
        if position - content < escapes:
            break
        position += 1
    return _span(_TO_SPACE.re.match(text, start))


def _bare(
    text: str, start: int, separator: str, name: str, before: str, secrecy: Secrecy
) -> tuple[int, int] | None:
    """Return the span of an unquoted value, unless it is a variable, a call or an ordinary word."""
    scheme = _SCHEME.re.match(text, start)
    match = _BARE.re.match(text, scheme.end() if scheme else start)
    if not match:
        return None
    value, end = match[0], match.end()
    if scheme:
        is_credential = is_unusual(value, 6) or _LINE_END.re.match(text, end)
        return (start, end) if is_credential else None
    callee = _VARIABLE if separator == "=" else _IDENTIFIER
    if text.startswith(("(", "["), end) and callee.re.fullmatch(value):
        return None
    if _ATTRIBUTE.re.fullmatch(value) or (value == name and "_" in name):
        return None
    starts_line = bool(_LINE_START.re.search(before))
    if separator == "=":
        if starts_line and name.isupper() and not text.startswith(("{", "<"), end):
            # A line of a .env file, where a password may hold any punctuation.
            whole = _TO_SPACE.re.match(text, start)
            if whole and not whole[0].endswith((",", ")", ";")):
                return whole.span()
        is_argument = before.endswith(("(", ", ")) or text.startswith((",", ")"), end)
        is_variable = _VARIABLE.re.fullmatch(value) and not _is_generated(value)
        if is_variable and (is_argument or name.endswith("." + value)):
            return None
        return start, end
    value = value.rstrip(".:?") if len(value) < _JUDGED else value
    end = start + len(value)
    if _is_generated(value) or secrecy is Secrecy.PIN:
        return start, end
    # A lone word counts where it fills a line of YAML or a header.
    fills_line = starts_line and separator.startswith(":") and _LINE_END.re.match(text, match.end())
    if (fills_line or separator == " ") and not _DESCRIPTION.re.fullmatch(value):
        is_plain_flag = separator == " " and (value.isupper() or not _LINE_END.re.match(text, end))
        return (start, end) if secrecy in _WRITTEN_FREELY and not is_plain_flag else None
    return None


def _is_generated(value: str) -> bool:
    """Whether a value looks random: neither a word nor the name of a variable."""
    if _SECRET_VARIABLE.re.fullmatch(value):
        return False
    if _VARIABLE.re.fullmatch(value) and not (value[-1].isdigit() and "." not in value):
        return is_opaque(value) and "." not in value
    return is_unusual(value, 7)


def _span(match: Match[str] | None) -> tuple[int, int] | None:
    return match.span() if match else None
