"""Finds phone numbers by their format and the words before them, as they have no checksum."""

from collections.abc import Iterator

from playhead_exporter.redact.patterns import Pattern
from playhead_exporter.redact.personal import context_words
from playhead_exporter.redact.personal.context_words import DASHES, SPACES, has_cue

_GAP = rf"(?:[{SPACES}]?[{DASHES}/][{SPACES}]?|[{SPACES}.])"
_GROUP = r"(?:\(\+?\d{1,5}\)|\d{1,17}+)"
# Groups of digits that are not the tail of an id, a sum, a time or a price.
_RUN = Pattern(
    rf"(?=[+(\d])(?<![\w$€£¥])(?<!\d[.:{DASHES}])(?=[^A-Za-z]{{7}})"
    rf"\+?{_GROUP}(?:{_GAP}?{_GROUP}){{0,8}}"
)
_GROUP_END = Pattern(rf"\d(?![\d_%]|(?!x\d|ext)[A-Za-z]|[.:]\d|[{DASHES}]\d)")
_NOT_DIGITS = Pattern(r"\(0\)|\D")
_PLAIN = {
    **dict.fromkeys(map(ord, "\u00a0\u2009\u202f"), " "),
    **dict.fromkeys(range(0x2010, 0x2014), "-"),
}
# A country code and the rest of the number. Known lengths keep a following number out of it.
_INTERNATIONAL = Pattern(
    r"(?:1|7|52|57|90)\d{10}|(?:33|34|48|351|61|27|41|31|380|966)\d{9}|(?:45|47|65|852)\d{8}"
    r"|(?:44|81|91)\d{9,10}|(?:55|86)\d{10,11}|(?:44|33|61|31|41)0\d{9,10}|521\d{10}"
    r"|(?:24[67]|29[0789]|376|50[08]|597|67[2-8]|68[1-8]|690)\d{5,7}"
    r"|(?:20|2[1-69]\d|3[0269]|3[578]\d|4[0369]|42[013]|5[13468]|5[09]\d|6[02346]|6[789]\d"
    r"|8[24]|8[058]\d|9[23458]|9[679]\d)\d{7,12}"
)
_NATIONAL = Pattern(
    r"(?:1[ .-]?)?\(\d{3}\)[ -]?\d{3}[ .-]?\d{4}"  # North America
    r"|(?:1[ .-])?(?:\d{3}([.-])\d{3}\1|[2-9]\d\d \d{3}[ -])\d{4}"
    r"|\([1-9]{2}\) ?9?\d{4}-\d{4}"  # Brazil
    r"|1[3-9]\d([ -])\d{4}\2\d{4}"  # China
    r"|8 ?\(\d{3}\) ?\d{3}-\d\d-\d\d"  # Russia
)
# Most other countries dial a 0 before the area.
_TRUNK = Pattern(
    r"(?:\(0[1-9]\d{0,3}\) ?|0[1-9]\d{0,3}(?: ?[/-] ?| ))\d{2,8}(?:[ -]\d{2,6}){0,3}"
    r"|0[1-9](?:\.\d\d){4}"
)
_OTHER_NUMBER = Pattern(
    r"\+?(?:(?:19|20)\d\d([./-])[01]?\d\1[0-3]?\d(?!\d)"
    r"|[0-3]?\d([./-])[0-3]?\d\2(?:19|20)\d\d(?!\d)"
    r"|\d{1,3}(?:\.\d{1,3}){3}$|\d+\.\d+(?: |$)|\d{1,3}(?:[ .]\d{3})*(?:[ .]000){2}$"
    r"|0\d (?:0\d ){3})"
)
# Groups of four that are the rest of an account number.
_IN_FOURS = Pattern(r"(?<=(?<![\d./-])\w{4} )(?<=\d )\d{4} \d{4} ")
_WHOLE = Pattern(rf"\+?{_GROUP}(?:{_GAP}?{_GROUP}){{0,8}}")
_SHORTEST, _LONGEST = 7, 15


def find_phones(text: str) -> Iterator[tuple[int, int]]:
    position = 0
    while run := _RUN.re.search(text, position):
        start = run.start()
        position = start + 1
        if run.end() - start < _SHORTEST:
            continue
        is_cued = has_cue("phone", text, start)
        if not (is_cued or run[0][0] in "+(0" or _NATIONAL.re.match(run[0].translate(_PLAIN))):
            continue
        ends = [end.end() for end in _GROUP_END.re.finditer(text, start, run.end() + 3)]
        for end in reversed(ends):
            if start + _SHORTEST <= end <= run.end() and _is_phone(text, start, end, is_cued):
                yield start, end
                position = end
                break


def is_named_phone(value: str) -> bool:
    """Whether a value, whose key suggests a phone, is a phone number."""
    return bool(_WHOLE.re.fullmatch(value)) and _may_be_phone(value.translate(_PLAIN))


def _may_be_phone(number: str) -> bool:
    digits = _NOT_DIGITS.re.sub("", number).removeprefix("00")
    return _SHORTEST <= len(digits) <= _LONGEST and not _OTHER_NUMBER.re.match(number)


def _is_phone(text: str, start: int, end: int, is_cued: bool) -> bool:
    number = text[start:end].translate(_PLAIN)
    if not _may_be_phone(number):
        return False
    digits = _NOT_DIGITS.re.sub("", number)
    if "+" in number[:2]:
        if _INTERNATIONAL.re.fullmatch(digits):
            return True
        if " " in number and _has_shorter(number):
            return False
    elif _has_national_form(number, digits):
        if not _IN_FOURS.re.match(text, start) and not context_words.is_another_number(text, start):
            return True
    elif " " in number and _has_shorter(number):
        return False
    return is_cued


def _has_shorter(number: str) -> bool:
    """Whether this is a complete phone number followed by some other number."""
    head = number.rpartition(" ")[0]
    digits = _NOT_DIGITS.re.sub("", head)
    if "+" in head[:2]:
        return bool(_INTERNATIONAL.re.fullmatch(digits))
    return _has_national_form(head, digits)


def _has_national_form(number: str, digits: str) -> bool:
    if number.startswith("00"):
        is_grouped = " " in number[:6] or "-" in number[:6]
        return is_grouped and len(digits) > 11 and bool(_INTERNATIONAL.re.fullmatch(digits[2:]))
    if _NATIONAL.re.fullmatch(number):
        return True
    longest = 12 if number.count(" ") < 2 else 11
    return 10 <= len(digits) <= longest and bool(_TRUNK.re.fullmatch(number))
