"""Finds international bank account numbers."""

from collections.abc import Iterator

from playhead_exporter.redact.cues import DASHES, SPACES
from playhead_exporter.redact.patterns import Pattern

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
_GAP = f"[{SPACES}{DASHES}]?"
_CHECK_DIGITS = Pattern(r"\d(?<=[A-Za-z]{2}\d)(?<![A-Za-z0-9]...)\d")
_ACCOUNTS = {
    length: Pattern(rf"(?:{_GAP}[A-Za-z0-9]){{{length - 4}}}(?![A-Za-z0-9])")
    for length in _COUNTRIES
}
# Of the countries whose codes are hexadecimal, only Andorra allows letters in an account.
_HASH = Pattern(r"(?!AD)[A-F]{2}\d+[A-F][\dA-F]*")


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
