"""Finds account numbers: payment cards, IBANs and US social security numbers."""

from collections.abc import Iterator

from playhead_exporter.redact.patterns import Pattern
from playhead_exporter.redact.personal import context_words
from playhead_exporter.redact.personal.context_words import DASHES, SPACES, has_cue

_GAP = f"[{SPACES}{DASHES}]"
# Not the tail of an id or a fraction. A lookahead, so that a miss hides no card that overlaps it.
_CANDIDATE = Pattern(
    rf"[2-6](?<!\w.)(?<!\d[.{DASHES}].)(?=(\d{{11,18}}"
    rf"|\d{{3}}({_GAP}|\.)(?:\d{{6}}\2\d{{4,5}}|\d{{4}}\2\d{{4}}\2\d{{1,4}}))"
    rf"(?!\w|[.{DASHES}]\d{{4}}|\.\d)(\2\d{{3}}(?!\w))?)"
)
_ISSUED = Pattern(
    r"4\d{15}"  # Visa
    r"|(?:5[1-5]\d\d|222[1-9]|22[3-9]\d|2[3-6]\d\d|27[01]\d|2720)\d{12}"  # Mastercard
    r"|3[47]\d{13}"  # American Express
    r"|3(?:0[0-5]|[689]\d)\d{11}(?:\d\d)?"  # Diners Club
    r"|35(?:2[89]|[3-8]\d)\d{12}"  # JCB
    r"|(?:60\d|62\d|64[4-9]|65\d)\d{13}"  # Discover, RuPay, UnionPay
    r"|220[0-4]\d{12}"  # Mir
    r"|(?:50(?:18|20|38|6[67]|90)|5893|63(?:04|6[23])|67(?:59|6[1-3]))\d{12}"  # Maestro, Elo
)
# Barcodes and 64-bit ids have these lengths far more often than cards do.
_RARE = Pattern(r"4\d{12}|4\d{18}|35\d{15,17}|(?:5[06-8]|6\d)\d{10,17}")
_SEPARATORS = Pattern(r"\D")

# The countries of the ISO 13616 registry, by the length of their numbers.
_COUNTRIES = {
    15: "NO",
    16: "BE",
    18: "DK FI FK FO GL NL SD",
    19: "MK SI",
    20: "AT BA EE KZ LT LU MN XK",
    21: "CH HR LI LV",
    22: "BG BH CR DE GB GE IE ME RS VA",
    23: "AE GI IL IQ OM SO TL",
    24: "AD CZ ES MD PK RO SA SE SK TN VG",
    25: "LY PT ST",
    26: "IS TR",
    27: "BI DJ FR GR IT MC MR SM",
    28: "AL AZ BY CY DO GT HN HU LB NI PL SV",
    29: "BR EG PS QA UA",
    30: "JO KW MU YE",
    31: "MT SC",
    32: "LC",
    33: "RU",
}
_LENGTHS = {code: length for length, codes in _COUNTRIES.items() for code in codes.split()}
_OPTIONAL_GAP = f"[{SPACES}{DASHES}]?"
_CHECK_DIGITS = Pattern(r"\d(?<=[A-Za-z]{2}\d)(?<![A-Za-z0-9]...)\d")
_ACCOUNTS = {
    length: Pattern(rf"(?:{_OPTIONAL_GAP}[A-Za-z0-9]){{{length - 4}}}(?![A-Za-z0-9])")
    for length in _COUNTRIES
}
# Of the countries whose codes are hexadecimal, only Andorra allows letters in an account.
_HASH = Pattern(r"(?!AD)[A-F]{2}\d+[A-F][\dA-F]*")

_SSN_REST = rf"\d\d(?P<gap>[{SPACES}{DASHES}.]?)\d\d(?P=gap)\d{{4}}"
# Not part of an id, a fraction or a longer row of groups.
_SSN = Pattern(rf"\d(?<!\w.)(?<!\d[.{DASHES}].){_SSN_REST}(?!\w|[{DASHES}]\w|\.\d)")
# No number is issued with a group of zeros, or in the areas 666 and 900 to 999.
_ISSUED_SSN = Pattern(rf"(?!000|666|9)\d{{3}}[{DASHES}](?!00)\d\d[{DASHES}](?!0000)\d{{4}}")
# As an integer, a number loses its leading zeros.
_WHOLE_SSN = Pattern(rf"\d{_SSN_REST}|\d{{7,8}}")


def find_cards(text: str) -> Iterator[tuple[int, int]]:
    done = 0
    for found in _CANDIDATE.re.finditer(text):
        start = found.start()
        # Three more digits may end a long number, or be the security code.
        for end in (found.end(1), found.end(3)) if start >= done else ():
            digits = _SEPARATORS.re.sub("", text[start:end]) if end > 0 else ""
            if _is_card(digits) and (
                _ISSUED.re.fullmatch(digits) or end == found.end(3) or has_cue("card", text, start)
            ):
                yield start, end
                done = end
                break


def is_named_card(value: str) -> bool:
    """Whether a value, whose key suggests a card, is a card number."""
    return value.isascii() and value.isdigit() and _is_card(value)


def _is_card(digits: str) -> bool:
    is_issued = _ISSUED.re.fullmatch(digits) or _RARE.re.fullmatch(digits)
    return bool(is_issued) and _passes_luhn(digits)


def _passes_luhn(digits: str) -> bool:
    doubled = (sum(divmod(2 * int(digit), 10)) for digit in digits[-2::-2])
    return (sum(map(int, digits[::-2])) + sum(doubled)) % 10 == 0


def find_ibans(text: str) -> Iterator[tuple[int, int]]:
    for check in _CHECK_DIGITS.re.finditer(text):
        start = check.start() - 2
        length = _LENGTHS.get(text[start : check.start()].upper())
        if length and (account := _ACCOUNTS[length].re.match(text, check.end())):
            iban = "".join(filter(str.isalnum, text[start : account.end()])).upper()
            if _passes_mod_97(iban) and not _HASH.re.fullmatch(iban):
                yield start, account.end()


def _passes_mod_97(iban: str) -> bool:
    return int("".join(str(int(character, 36)) for character in iban[4:] + iban[:4])) % 97 == 1


def find_ssns(text: str) -> Iterator[tuple[int, int]]:
    """Find US social security numbers by format and nearby words, as they have no checksum."""
    for found in _SSN.re.finditer(text):
        start = found.start()
        if has_cue("ssn", text, start) or (
            _ISSUED_SSN.re.fullmatch(found[0])
            and not context_words.is_another_number(text, start)
            and not has_cue("phone", text, start)
        ):
            yield found.span()


def is_named_ssn(value: str) -> bool:
    """Whether a value, whose key suggests a social security number, is one."""
    return bool(_WHOLE_SSN.re.fullmatch(value))
