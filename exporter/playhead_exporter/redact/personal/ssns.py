"""Finds US social security numbers. They have no checksum, so form and nearby words decide."""

from collections.abc import Iterator

from playhead_exporter.redact.patterns import Pattern
from playhead_exporter.redact.personal import context_words
from playhead_exporter.redact.personal.context_words import DASHES, SPACES, has_cue

_NUMBER = rf"\d\d(?P<gap>[{SPACES}{DASHES}.]?)\d\d(?P=gap)\d{{4}}"
# Not part of an id, a fraction or a longer row of groups.
_CANDIDATE = Pattern(rf"\d(?<!\w.)(?<!\d[.{DASHES}].){_NUMBER}(?!\w|[{DASHES}]\w|\.\d)")
# No number is issued with a group of zeros, or in the areas 666 and 900 to 999.
_ISSUED = Pattern(rf"(?!000|666|9)\d{{3}}[{DASHES}](?!00)\d\d[{DASHES}](?!0000)\d{{4}}")
# As an integer, a number loses its leading zeros.
_WHOLE = Pattern(rf"\d{_NUMBER}|\d{{7,8}}")


def find_ssns(text: str) -> Iterator[tuple[int, int]]:
    for found in _CANDIDATE.re.finditer(text):
        start = found.start()
        if has_cue("ssn", text, start) or (
            _ISSUED.re.fullmatch(found[0])
            and not context_words.is_another_number(text, start)
            and not has_cue("phone", text, start)
        ):
            yield found.span()


def is_named_ssn(value: str) -> bool:
    """Whether a value, whose key suggests a social security number, is one."""
    return bool(_WHOLE.re.fullmatch(value))
