"""Decodes percent-encoding and backslash escapes, so that the rules can search plain text."""

from collections.abc import Callable
from urllib.parse import unquote

from playhead_exporter.redact.edits import position_map
from playhead_exporter.redact.patterns import Pattern

_PERCENT = "%(?:25)?"
_ESCAPE = Pattern(
    rf"(?i:{_PERCENT}[2-7][0-9a-f]|{_PERCENT}0[9ad]"
    rf"|{_PERCENT}[c-f][0-9a-f](?:{_PERCENT}[89ab][0-9a-f]){{1,3}})"
    r"|\\{1,8}+(?:u[0-9a-fA-F]{4}|[nrt\"'/])|&#(?:64|x40);"
)
# A leading plus belongs to a phone number, and one near an unencoded @ to an email address.
_FORM_VALUE = Pattern(r"(?<![^?&])([\w.%\[\]-]++=\(?+\+?+)([^&#\s\"<>@]*+)(?!@)")
_CONTROLS = {"n": "\n", "r": "\r", "t": "\t"}


def with_form_spaces(text: str) -> str:
    """Replace each plus with a space in the values of a URL-encoded form or query string."""
    if "+" not in text or "=" not in text:
        return text
    return _FORM_VALUE.re.sub(lambda pair: pair[1] + pair[2].replace("+", " "), text)


def unescaped(text: str) -> tuple[str, Callable[[int], int]]:
    """Return the decoded text, and a map from its positions to those of the original."""
    if "%" not in text and "\\" not in text and "&#" not in text:
        return text, int
    parts: list[str] = []
    cuts, removed = [0], [0]
    position = 0
    for escape in _ESCAPE.re.finditer(text):
        parts += text[position : escape.start()], _character(escape[0])
        position = escape.end()
        removed.append(removed[-1] + len(escape[0]) - 1)
        cuts.append(position - removed[-1])
    return "".join(parts) + text[position:], position_map(cuts, removed)


def _character(escape: str) -> str:
    if escape[0] == "%":
        return unquote(escape if escape == "%25" else escape.replace("%25", "%"))[0]
    if escape[0] == "&":
        return "@"
    code = escape.lstrip("\\")
    return chr(int(code[1:], 16)) if code[0] == "u" else _CONTROLS.get(code, code)
